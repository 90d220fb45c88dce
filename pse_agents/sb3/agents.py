"""PPO, DQN and SAC with `PSEMixin`, which declares the parameters that they add."""

from stable_baselines3 import DQN, PPO, SAC

from pse_agents.sb3.mixin import PSEMixin


class PSEPPO(PSEMixin, PPO):
    """PPO, with the PSE loss on the last hidden layer of its policy network. `PSEMixin` has its parameters."""


class PSEDQN(PSEMixin, DQN):
    """DQN, with the PSE loss on the last hidden layer of its online Q-network. `PSEMixin` has its parameters."""


class PSESAC(PSEMixin, SAC):
    """SAC, with the PSE loss on the last hidden layer of its actor. `PSEMixin` has its parameters."""
