"""Reinforcement learning on 18 jumping tasks, with and without PSE, evaluated on the other 268."""
