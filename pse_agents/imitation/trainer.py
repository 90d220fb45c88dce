"""The loss of behavior cloning: cross-entropy plus an optional auxiliary loss, from one forward pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pse_agents.augmentations import Augmentation
from pse_agents.data.trajectories import Trajectories
from pse_agents.ensemble_generator import EnsembleGenerator
from pse_agents.imitation.auxiliary import EnsembleLoss
from pse_agents.imitation.ensemble import Ensemble, map_seeds, select_rows
from pse_agents.imitation.patches import PatchEncoder
from pse_agents.imitation.policy import convert_to_images
from pse_agents.networks import ConvPolicy


class ImitationTrainer:
    """Computes the training losses of an ensemble, in which a single seed is an ensemble of one.

    Each seed has its own weights, data and random numbers, and gets the loss that it would alone, up to rounding.
    Without `patch_kernel_size`, an update has fixed shapes and uses only tensors on the ensemble's device.

    Args:
        ensemble: The seeds' networks.
        trajectories: Each seed's demonstrations, with equal numbers of states.
        generator: The source of the batches and the dropout masks.
        batch_size: The number of states in a seed's batch.
        rare_fraction: The probability of sampling a state with the rarest action. If None, sampling is uniform.
        approach_weight: As in `Trajectories.sample`.
        auxiliary_loss: The loss to add to the cross-entropy.
        augment: Augments the images of all seeds, concatenated in seed order.
        patch_kernel_size: Enables `PatchEncoder`, which runs on a CPU. It requires that `augment` is one convolution
            for each seed and call, with this kernel size, or that there is no `augment` and this is 1.
    """

    def __init__(
        self,
        ensemble: Ensemble[ConvPolicy],
        trajectories: Sequence[Trajectories],
        generator: EnsembleGenerator,
        batch_size: int,
        *,
        rare_fraction: float | None = None,
        approach_weight: float = 1,
        auxiliary_loss: EnsembleLoss | None = None,
        augment: Augmentation | None = None,
        patch_kernel_size: int | None = None,
    ) -> None:
        self.ensemble = ensemble
        self.trajectories = trajectories
        self.generator = generator
        self.batch_size = batch_size
        self.auxiliary_loss = auxiliary_loss
        self.augment = augment
        actions = np.stack([each.actions for each in trajectories])
        self._actions = torch.as_tensor(actions, dtype=torch.long, device=ensemble.device)
        totals = np.cumsum([each.compute_probabilities(rare_fraction, approach_weight) for each in trajectories], 1)
        self._cumulative_probabilities = torch.as_tensor(totals / totals[:, -1:], device=ensemble.device).float()
        observations = [each.observations for each in trajectories]
        self._patch_encoder = None
        if patch_kernel_size:
            self._patch_encoder = PatchEncoder(ensemble, observations, patch_kernel_size)
        else:
            self._images = convert_to_images(np.stack(observations), ensemble.networks[0], ensemble.dtype).movedim(
                2, -1
            )

    def compute_losses(self) -> Tensor:
        """Return each seed's loss on a new batch. The gradient of their sum is each seed's own gradient."""
        states = self._sample_states()
        auxiliary_loss = self.auxiliary_loss
        pair = auxiliary_loss.sample_batch() if auxiliary_loss and auxiliary_loss.pair_candidates is not None else None
        inputs = self._encode_states([states, *(pair or ())])
        if self.ensemble.networks[0].dropout:
            inputs["dropout_scales"] = self._sample_dropout_scales()
        logits, embeddings = self.ensemble.apply(self._compute_outputs, inputs)
        losses = map_seeds(F.cross_entropy, logits.float(), self._actions.gather(1, states))
        if auxiliary_loss:
            losses = losses + auxiliary_loss.compute_loss(pair or (states, states), embeddings)
        return losses

    def _sample_states(self) -> Tensor:
        uniform = self.generator.sample_uniform(self.batch_size)
        return torch.searchsorted(self._cumulative_probabilities, uniform, right=True)

    def _sample_dropout_scales(self) -> Tensor:
        network = self.ensemble.networks[0]
        is_kept = self.generator.sample_uniform(self.batch_size, network.hidden_dim) >= network.dropout
        return is_kept.to(self.ensemble.dtype) / (1 - network.dropout)

    def _encode_states(self, state_groups: list[Tensor]) -> dict[str, Tensor]:
        """Return the inputs of `_compute_outputs` for `state_groups`, with one call of `augment` for each group."""
        if not self._patch_encoder:
            images = [self._augment_images(states) for states in state_groups]
            return {"inputs": torch.cat(images, 1).movedim(-1, 2) if len(images) > 1 else images[0].movedim(-1, 2)}
        if len(self.ensemble.networks) > 1:
            return {"inputs": self._patch_encoder(state_groups, self.augment)}
        # Seeds differ in their numbers of unique states, so only a single seed can skip the repeated ones.
        unique_states, inverse_indices = state_groups[0].unique(return_inverse=True)
        feature_maps = self._patch_encoder([unique_states[None], *state_groups[1:]], self.augment)
        pair_indices = torch.arange(len(unique_states), feature_maps.shape[1], device=feature_maps.device)
        return {"inputs": feature_maps, "input_indices": torch.cat([inverse_indices, pair_indices[None]], 1)}

    def _augment_images(self, states: Tensor) -> Tensor:
        """Return the augmented (seeds, n, height, width, channels) images of `states`."""
        images = select_rows(self._images, states)
        if not self.augment:
            return images
        return self.augment(images.flatten(0, 1).movedim(-1, 1)).movedim(1, -1).unflatten(0, states.shape)

    def _compute_outputs(
        self,
        network: ConvPolicy,
        inputs: Tensor,
        input_indices: Tensor | None = None,
        dropout_scales: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return one seed's logits for its batch, and its embeddings for the auxiliary loss.

        Args:
            network: The seed's network.
            inputs: The images, or the patch encoder's feature maps, of the batch and then of the pair, if any.
            input_indices: Each state's index in `inputs`, if repeated states share one.
            dropout_scales: The factors on the batch's representations.
        """

        def repeat_rows(features: Tensor) -> Tensor:
            return features if input_indices is None else features.index_select(0, input_indices)

        feature_maps = inputs if self._patch_encoder else network.compute_feature_maps(inputs)
        representations = repeat_rows(network.dense(feature_maps.flatten(1)))
        embeddings = repeat_rows(feature_maps.amax(1)) if network.pooled else representations
        if len(representations) > self.batch_size:
            representations = representations[: self.batch_size]
            embeddings = embeddings[self.batch_size :]
        logits = network.action_head[-1](
            representations if dropout_scales is None else representations * dropout_scales
        )
        if self.auxiliary_loss and self.auxiliary_loss.use_projection:
            embeddings = network.projection(embeddings)
        return logits, embeddings
