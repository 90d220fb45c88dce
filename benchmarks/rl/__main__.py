import sys

from benchmarks.rl.command import main

if __name__ == "__main__":
    sys.exit(main())
