"""`python -m potato_core`, the same as `potato`."""

import sys

from potato_core.cli import main

if __name__ == "__main__":
    sys.exit(main())
