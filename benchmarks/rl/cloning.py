"""The behavior cloning controls of the RL benchmark."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pse_agents import PSEDQN, PSEPPO, Trajectories
from pse_agents.sb3.auxiliary import sample_states
from pse_agents.sb3.mixin import PSEMixin
from pse_agents.sb3.options import PSEOptions


class CloningMixin(PSEMixin):
    """A control: behavior cloning on the same augmented batches, in place of the PSE loss."""

    def auxiliary_loss(self, trajectories: Trajectories, options: PSEOptions) -> tuple[Tensor, dict[str, float]]:
        """Return the cross-entropy of the stored actions in a new batch of states, and no further values to log."""
        states = sample_states(trajectories, options.batch_size, options.rare_share, self._pse_rng)
        logits = self.get_actor().head(self.encode_states(trajectories, states))
        return F.cross_entropy(logits, torch.as_tensor(trajectories.actions[states], device=logits.device)), {}


class CloningPPO(CloningMixin, PSEPPO):
    """PPO with behavior cloning."""


class CloningDQN(CloningMixin, PSEDQN):
    """DQN with behavior cloning, which reads the Q-values as logits."""
