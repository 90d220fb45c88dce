import sys

from benchmarks.dmc.command import main

if __name__ == "__main__":
    sys.exit(main())
