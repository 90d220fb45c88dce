"""The command line, the result store, the executors and the tables that all benchmarks share."""
