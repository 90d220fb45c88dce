"""`python -m benchmarks`: list the commands."""

import sys
from collections.abc import Sequence

from benchmarks.harness.tables import Table
from benchmarks.registry import BENCHMARKS

TOOLS = {
    "report": "Turn stored results into a Markdown page with figures, and a CSV of every seed's scores.",
    "speed": "Time each feature beside a baseline.",
}


def main(argv: Sequence[str]) -> int:
    """Print the commands, and return 2 if `argv` has an argument other than a request for help."""
    descriptions = {name: benchmark.description for name, benchmark in BENCHMARKS.items()} | TOOLS
    rows = [[f"python -m benchmarks.{name}", description] for name, description in descriptions.items()]
    text = f"{Table(['command', 'purpose'], rows).format_text()}\n\nEach command takes --help."
    if set(argv) - {"-h", "--help"}:
        print(f"error: python -m benchmarks takes no arguments. Run one of these:\n\n{text}", file=sys.stderr)
        return 2
    print(text)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
