"""Benchmarks that measure generalization. `python -m benchmarks` lists their commands."""
