"""`python -m pairdata.viz`, which is the same command as `pairdata viz`."""

import sys

from ..cli import main

if __name__ == "__main__":
    raise SystemExit(main(["viz", *sys.argv[1:]]))
