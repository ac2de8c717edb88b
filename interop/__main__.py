"""`python -m interop` is the `tfmirror` command."""

import sys

from interop.cli import main

if __name__ == "__main__":
    sys.exit(main())
