import sys

from benchmarks.lqr.command import main

if __name__ == "__main__":
    sys.exit(main())
