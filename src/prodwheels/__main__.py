import sys

from prodwheels.cli import main

sys.exit(main())
