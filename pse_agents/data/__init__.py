"""Trajectories, frame stacks, the episode buffer and demonstration files."""
