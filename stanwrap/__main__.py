"""`python -m stanwrap`, the same as the `stanwrap` command."""

import sys

from stanwrap.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
