from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from pse_agents import (
    Trajectories,
    contrastive_metric_loss,
    l2_embedding_loss,
    multi_positive_loss,
    policy_similarity_metric,
    rand_conv,
)
from pse_agents.auxiliary import EmbeddingLoss
from pse_agents.ensemble_generator import EnsembleGenerator
from pse_agents.imitation import EnsembleLoss, GreedyPolicy, ImitationTrainer
from pse_agents.imitation.ensemble import Ensemble
from pse_agents.metrics.table import DistanceTable
from pse_agents.networks import ConvPolicy

BATCH_SIZE = 24
COEFFICIENT = 3
# The seeds have different numbers of distinct action sequences, and so distance tables of different sizes.
ACTIONS_BY_SEED = [
    [[0, 1, 0, 0], [0, 0], [0, 0, 1, 0], [0, 0]],
    [[1, 0, 0, 0], [0, 1], [0, 0, 0, 1], [0, 0]],
]
LOSS_NAMES = {"batch": "multi-positive", "pooled": "multi-positive", "pair": "cme-weighted", "unprojected": "l2"}


def make_episodes(seed):
    rng = np.random.default_rng(seed)
    return [
        {
            "observations": rng.integers(256, size=(len(actions), 20, 20, 2), dtype=np.uint8),
            "actions": np.array(actions),
        }
        for actions in ACTIONS_BY_SEED[seed]
    ]


def make_augmentation(use_patches, generator):
    return partial(rand_conv, frames=2, per_sample=not use_patches, generator=generator)


def convert_frames(frames):
    return torch.tensor(frames).permute(0, 3, 1, 2) / 255


def compute_reference_loss(network, variant, use_patches, seed):
    """Compute one seed's loss with a separate forward pass for each set of states."""
    episodes = make_episodes(seed)
    trajectories = Trajectories(episodes)
    generator = EnsembleGenerator([seed])
    augment = make_augmentation(use_patches, generator)
    cumulative_probabilities = np.cumsum(0.5 / np.bincount(trajectories.actions)[trajectories.actions])
    batch = np.digitize(generator.sample_uniform(BATCH_SIZE)[0], cumulative_probabilities)
    pair_indices = 2 * generator.sample_uniform(2)[0].argsort() if variant == "pair" else None
    images = augment(convert_frames(trajectories.observations[batch]))
    representations = network.compute_representations(images)
    actions = ACTIONS_BY_SEED[seed]
    distances = np.block([[policy_similarity_metric(x, y) for y in actions] for x in actions])[batch][:, batch]
    auxiliary_loss = 0
    if variant == "batch":
        auxiliary_loss = multi_positive_loss(network.projection(representations), distances, temperature=0.1)
    if variant == "pooled":
        pooled_features = network.convolutions(images).amax((2, 3))
        auxiliary_loss = multi_positive_loss(network.projection(pooled_features), distances, temperature=0.1)
    if variant == "unprojected":
        auxiliary_loss = l2_embedding_loss(representations, representations, distances)
    if variant == "pair":
        x, y = (episodes[index] for index in pair_indices)
        embeddings = [
            network.projection(network.compute_representations(augment(convert_frames(episode["observations"]))))
            for episode in (x, y)
        ]
        auxiliary_loss = contrastive_metric_loss(*embeddings, policy_similarity_metric(x["actions"], y["actions"]))
    dropout_scales = (generator.sample_uniform(*representations.shape)[0] >= 0.25) / 0.75
    logits = network.action_head[-1](representations * dropout_scales)
    cross_entropy = F.cross_entropy(logits, torch.tensor(trajectories.actions[batch]))
    return cross_entropy + COEFFICIENT * auxiliary_loss


@pytest.mark.parametrize("variant", ["none", *LOSS_NAMES])
@pytest.mark.parametrize("use_patches", [False, True])
@pytest.mark.parametrize("seed_count", [1, 2])
def test_trainer_losses_and_gradients_match_separate_forward_passes(variant, use_patches, seed_count):
    torch.manual_seed(0)
    seeds = range(seed_count)
    networks = [
        ConvPolicy((2, 20, 20), 2, channels=(4, 4, 4), hidden_dim=16, dropout=0.25, pooled=variant == "pooled")
        for _ in seeds
    ]
    reference_networks = deepcopy(networks)
    trajectories = [Trajectories(make_episodes(seed)) for seed in seeds]
    generator = EnsembleGenerator(seeds)
    auxiliary_loss = None
    if variant != "none":
        auxiliary_loss = EnsembleLoss(
            EmbeddingLoss(LOSS_NAMES[variant]),
            COEFFICIENT,
            [DistanceTable(list(map(np.array, ACTIONS_BY_SEED[seed])), policy_similarity_metric) for seed in seeds],
            generator,
            pair_candidates=[each.states[::2] for each in trajectories] if variant == "pair" else None,
            use_projection=variant != "unprojected",
        )
    ensemble = Ensemble(networks, torch.float32)
    losses = ImitationTrainer(
        ensemble,
        trajectories,
        generator,
        BATCH_SIZE,
        rare_fraction=0.5,
        auxiliary_loss=auxiliary_loss,
        augment=make_augmentation(use_patches, generator),
        patch_kernel_size=5 if use_patches else None,
    ).compute_losses()
    losses.sum().backward()

    gradients = ensemble.parameters["convolutions.0.weight"].grad.reshape(seed_count, 4, 2, 8, 8)
    for seed, network in enumerate(reference_networks):
        expected = compute_reference_loss(network, variant, use_patches, seed)
        expected.backward()
        torch.testing.assert_close(losses[seed], expected)
        torch.testing.assert_close(gradients[seed], network.convolutions[0].weight.grad, atol=1e-4, rtol=1e-3)


def test_greedy_policy_disables_dropout_and_restores_training_mode():
    torch.manual_seed(0)
    network = ConvPolicy((1, 20, 20), 5, dropout=0.9)
    frames = np.random.default_rng(0).integers(256, size=(30, 20, 20, 1), dtype=np.uint8)
    actions = GreedyPolicy(network)(frames)
    assert network.training
    assert actions.tolist() == network.eval()(convert_frames(frames)).argmax(1).tolist()


def test_greedy_policy_representations_are_float32_and_unaugmented():
    network = ConvPolicy((1, 20, 20), 2, hidden_dim=8)
    frames = np.random.default_rng(0).integers(256, size=(3, 20, 20, 1), dtype=np.uint8)
    representations = GreedyPolicy(network, torch.bfloat16, torch.zeros_like).compute_representations(frames)
    expected = network.compute_representations(convert_frames(frames)).detach().numpy()
    np.testing.assert_allclose(representations, expected, atol=1e-6, strict=True)
