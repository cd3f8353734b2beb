name: Install prodwheels
description: Put this checkout's prodwheels on PATH.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/prodwheels"
        "$RUNNER_TEMP/prodwheels/bin/pip" install --quiet ".[cuda]"
        echo "$RUNNER_TEMP/prodwheels/bin" >>"$GITHUB_PATH"
