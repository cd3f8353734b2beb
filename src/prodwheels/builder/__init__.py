"""A whole build from its options: the request, the plan, the pipeline and the lock file.

Nothing is imported here, so that `plan` does not wait for the pipeline's imports.
"""
