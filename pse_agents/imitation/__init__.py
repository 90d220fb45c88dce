"""Behavior cloning from images with an auxiliary loss, for an ensemble of one or more seeds."""

from pse_agents.imitation.auxiliary import EnsembleLoss
from pse_agents.imitation.policy import GreedyPolicy
from pse_agents.imitation.trainer import ImitationTrainer

__all__ = ["EnsembleLoss", "GreedyPolicy", "ImitationTrainer"]
