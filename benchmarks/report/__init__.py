"""Any results directory as a Markdown page with figures, as LaTeX tables, or as a table of every seed's scores."""

from benchmarks.harness.statistics import estimate_improvement_probability
from benchmarks.report.scores import load_scores

__all__ = ["estimate_improvement_probability", "load_scores"]
