"""Timings on one core, each beside its baseline where there is one."""
