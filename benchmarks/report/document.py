"""The contents of the report, in order."""

from collections.abc import Sequence
from pkgutil import resolve_name

from benchmarks.harness.results import ResultSet, group_results
from benchmarks.registry import BENCHMARKS
from benchmarks.report.page import Page
from benchmarks.report.scores import SCORES_NAME, write_scores

SPLIT_TITLES = {"test": "Test scores", "validation": "Validation scores, from tuning runs"}

LEGEND = """\
- A cell is the mean (sample standard deviation) over n seeds, at the last checkpoint. Columns headed "the paper" are
  the figures of Agarwal et al. (2021), and were not measured here.
- IQM is the mean of the middle half of the seeds. Intervals are 95% percentile bootstrap intervals over seeds.
- A row's baseline is the same training without the auxiliary loss. The difference from it is taken seed by seed.
- "Minus the paper" has Welch's interval, from the paper's mean and spread over 100 seeds. A row agrees with the paper
  if that interval holds 0.
- The probability of improvement compares every run with every run of the baseline. A tie counts half, so 0.5 is no
  difference. Its average gives each of a row's columns equal weight.
- A performance profile is the fraction of runs that are better than each threshold. In it, and in the probability of
  improvement, a run with an infinite cost counts as the worst.
- Options after a method's name are the stored values that differ from its preset."""


def write_document(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add every benchmark's sections to `page`, and save the CSV of scores beside it."""
    run_count = _format_count(sum(len(results.runs) for results in result_sets), "run")
    page.add_text(
        f"# Results\n\n{run_count} of {_format_count(len(result_sets), 'configuration')}. "
        f"[{SCORES_NAME}]({page.format_link(SCORES_NAME)}) has every seed's scores, device, precision and time."
    )
    page.add_text(LEGEND)
    write_scores(page.directory / SCORES_NAME, result_sets)
    groups = group_results(result_sets, lambda config: (config.split, config.benchmark.name))
    for split, title in SPLIT_TITLES.items():
        benchmarks = [benchmark for name, benchmark in BENCHMARKS.items() if (split, name) in groups]
        if benchmarks:
            page.add_text(f"## {title}")
        for benchmark in benchmarks:
            resolve_name(benchmark.write_report)(page, groups[split, benchmark.name])


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
