"""DrQ (Kostrikov et al. 2021) and its variations as Stable-Baselines3 algorithms, with the PSE loss on pairs."""

from pse_agents.drq.algorithm import DrQ
from pse_agents.drq.variants import RAD, SADA, SVEA, DrQV2

__all__ = ["RAD", "SADA", "SVEA", "DrQ", "DrQV2"]
