"""`python -m benchmarks.speed`."""

import json
import resource
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from multiprocessing import get_context
from pkgutil import resolve_name
from typing import Annotated

import tyro

from benchmarks.harness.cli import run_command
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import format_choices, make_choice_option
from benchmarks.harness.parser import TYRO_CONFIG
from benchmarks.harness.sweep import parse_option
from benchmarks.harness.tables import Table
from benchmarks.speed.timing import Timing, measure_case

SECTIONS = ("envs", "rollouts", "metrics", "tensors", "training", "dmc", "commands")
MISSING_ORACLE_MESSAGE = (
    "the dmc section needs the oracle. In a clone of pse, run "
    'pip install ".[oracle]" && pip install --no-deps dm_control distracting-control==0.1.1rc3'
)


@dataclass(frozen=True)
class SpeedOptions:
    """Time each feature on one core, beside a baseline in the same run. Run nothing else meanwhile."""

    only: Annotated[tuple[str, ...], tyro.conf.arg(metavar=f"{format_choices(SECTIONS)} ...")] = SECTIONS
    """The sections to run."""
    json: bool = False
    """Print one JSON object for each timing."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = tyro.cli(SpeedOptions, prog="python -m benchmarks.speed", args=argv, config=TYRO_CONFIG)
    return run_command(lambda: _run_sections(options))


def time_section(section: str) -> tuple[list[Timing], float]:
    """Return the timings of `section`, and the peak memory of this process in megabytes, baselines included."""
    from benchmarks.harness.device import configure_torch

    cases = resolve_name(f"benchmarks.speed.{section}:iterate_cases")()
    configure_torch()
    timings = list(map(measure_case, cases))
    return timings, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def _run_sections(options: SpeedOptions) -> int:
    choices = parse_option("only", make_choice_option(SECTIONS, "", is_swept=True), options.only)
    sections = dict.fromkeys(choice.fields["only"] for choice in choices)
    for section in sections:
        if section == "dmc" and not find_spec("distracting_control"):
            if len(sections) == 1:
                raise UsageError(MISSING_ORACLE_MESSAGE)
            print(f"Left out: {MISSING_ORACLE_MESSAGE}\n", file=sys.stderr)
            continue
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            timings, peak_megabytes = executor.submit(time_section, section).result()
        if options.json:
            for timing in timings:
                extra_fields = {"ratio": timing.ratio, "process_megabytes": peak_megabytes}
                print(json.dumps({"section": section} | asdict(timing) | extra_fields), flush=True)
        else:
            table = Table.from_mappings([_format_row(section, timing) for timing in timings])
            print(f"{table.format_text()}\nThe process peaked at {peak_megabytes:,.0f} MB.\n", flush=True)
    return 0


def _format_row(section: str, timing: Timing) -> dict[str, str]:
    return {
        section: timing.name,
        "time": _format_duration(timing.seconds),
        "array MB": "" if timing.megabytes is None else f"{timing.megabytes:,.0f}",
        "baseline": timing.baseline or "",
        "its time": _format_duration(timing.baseline_seconds) if timing.baseline_seconds else "",
        "speed-up": f"{_round_significant(timing.ratio):,g}x" if timing.ratio else "",
        "note": timing.note,
    }


def _format_duration(seconds: float) -> str:
    unit, length = next((item for item in (("s", 1), ("ms", 1e-3)) if seconds >= item[1]), ("us", 1e-6))
    return f"{_round_significant(seconds / length):g} {unit}"


def _round_significant(value: float) -> float:
    return float(format(value, ".3g"))
