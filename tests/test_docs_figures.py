"""The tables of the README and of the reproduction page equal the stored records and the paper's figures."""

from itertools import product, takewhile
from pathlib import Path
from statistics import fmean, stdev

import pytest

from benchmarks.grid import published
from benchmarks.harness.statistics import compare_with_summary
from benchmarks.lqr import published as lqr_published
from benchmarks.registry import BENCHMARKS
from benchmarks.report.loading import load_result_sets
from pse_envs.jumping.grids import GRIDS

ROOT = Path(__file__).parents[1]
REPRODUCTION_PAGE = "docs/reproduction.md"


@pytest.fixture(scope="module")
def find_scores():
    """Returns a function that gives one score of each seed of a config, or an empty list if it has no records."""
    result_sets = load_result_sets([ROOT / "docs/results"])

    def find(benchmark_name, score_name, variant="", **labels):
        matches = [
            list(results.get_scores(score_name).values())
            for results in result_sets
            if (results.config.benchmark.name, results.variant, results.config.split)
            == (benchmark_name, variant, "test")
            and all(labels.get(name) == value for name, value in results.config.labels.items() if value)
            and all(results.config.labels.get(name, value) == value for name, value in labels.items())
        ]
        assert len(matches) <= 1
        return matches[0] if matches else []

    return find


def read_table(page, column_name):
    """Return the rows of the first table of `page` that has `column_name`, as dicts without Markdown emphasis."""
    lines = (ROOT / page).read_text(encoding="utf-8").splitlines()
    start = next(index for index, line in enumerate(lines) if f"| {column_name} |" in line)
    header, _, *rows = (
        [cell.strip(" `*") for cell in line.split("|")[1:-1]]
        for line in takewhile(lambda line: line.startswith("|"), lines[start:])
    )
    assert rows
    return [dict(zip(header, row, strict=True)) for row in rows]


def format_summary(mean, standard_deviation):
    return f"{mean:.1f} ({standard_deviation:.1f})"


def test_readme_table_matches_records(find_scores):
    for row, grid in product(read_table("README.md", "Wide"), GRIDS):
        method = {"PSE": "pse", "without PSE": "imitation"}[row["Method"]]
        augment = row["Augmentation"].lower()
        if row["Source"] == "the paper":
            summary = published.get_summary(method, augment, grid)
            seed_count = published.SEED_COUNT
        else:
            scores = find_scores(
                "grid", "test_solved_percent", method=method, augment=augment, grid=grid, preset="fast"
            )
            summary = fmean(scores), stdev(scores)
            seed_count = len(scores)
        assert (row[grid.title()], row["Seeds"]) == (format_summary(*summary), str(seed_count)), row


def test_reproduction_table_has_every_published_cell():
    rows = read_table(REPRODUCTION_PAGE, "Grid")
    actual = {(row["Method"].split()[0], row["Augmentation"].lower(), row["Grid"]) for row in rows}
    cells = product(BENCHMARKS["grid"].method_names, ("none", "randconv"), GRIDS)
    assert actual == {cell for cell in cells if published.get_summary(*cell)}


def test_reproduction_table_matches_records(find_scores):
    for row in read_table(REPRODUCTION_PAGE, "Grid"):
        method, _, variant = row["Method"].partition(" ")
        labels = {"method": method, "augment": row["Augmentation"].lower(), "grid": row["Grid"]}
        paper_summary = published.get_summary(**labels)
        scores = find_scores("grid", "test_solved_percent", variant, preset="paper", **labels)
        expected = {"The paper": format_summary(*paper_summary), "Ours": "", "Seeds": "", "Verdict": "not rerun"}
        if scores:
            expected |= {"Ours": format_summary(fmean(scores), stdev(scores)), "Seeds": str(len(scores))}
            if expected["Ours"] == expected["The paper"]:  # Welch's interval is undefined without variance.
                expected["Verdict"] = "agrees"
            else:
                low, high = compare_with_summary(scores, *paper_summary, published.SEED_COUNT).interval
                expected["Verdict"] = "higher" if low > 0 else "lower" if high < 0 else "agrees"
        assert row == row | expected


def test_lqr_table_matches_records(find_scores):
    rows = read_table(REPRODUCTION_PAGE, "The paper's errors")
    assert {row["Method"] for row in rows} == lqr_published.ERRORS.keys()
    for row in rows:
        assert row["The paper's errors"] == ", ".join(map(str, lqr_published.ERRORS[row["Method"]]))
        for text, count in zip(row["Ours"].split(", "), lqr_published.DISTRACTOR_COUNTS, strict=True):
            scores = find_scores("lqr", "test_error", method=row["Method"], distractors=count, sampler="uniform")
            assert text == f"{fmean(scores):.{len(text.partition('.')[2])}f}"
