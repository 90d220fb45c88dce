"""What the grid and RL benchmarks share: the options, the protocol and the figures of the jumping task."""
