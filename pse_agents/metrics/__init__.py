"""Behavioral distances between states: along trajectories, and exactly on finite MDPs."""

from pse_agents.metrics.mdp import MDP
from pse_agents.metrics.tabular import bisimulation, pi_bisimulation, tabular_psm
from pse_agents.metrics.trajectory import policy_similarity_metric
from pse_agents.metrics.transfer import transfer_bound, transfer_error, transfer_policy

__all__ = [
    "MDP",
    "bisimulation",
    "pi_bisimulation",
    "policy_similarity_metric",
    "tabular_psm",
    "transfer_bound",
    "transfer_error",
    "transfer_policy",
]
