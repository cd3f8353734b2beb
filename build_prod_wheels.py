#!/usr/bin/env python3
"""Run prodwheels from a checkout: the same program as the `prodwheels` script."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    from prodwheels.cli import main

    sys.exit(main())
