"""Reinforcement learning on third-party environments with two training tasks, evaluated on held-out ones."""
