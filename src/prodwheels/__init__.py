"""Build PyTorch and GPU runtime wheels, and prove them without a GPU."""

__version__ = "0.1.0"
JSON_SCHEMA = 1  # The version of what --json prints.
