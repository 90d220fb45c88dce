"""The auxiliary loss of the built-in grid methods: a metric between demonstrated states, and an embedding loss."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.grid.hyperparameters import Hyperparameters
from pse_agents import policy_similarity_metric
from pse_agents.auxiliary import EmbeddingLoss
from pse_agents.data.trajectories import Indices
from pse_agents.ensemble_generator import EnsembleGenerator
from pse_agents.imitation import EnsembleLoss
from pse_agents.metrics.table import DistanceTable
from pse_envs import Demonstration


def make_auxiliary_loss(
    demonstrations_by_seed: Sequence[Sequence[Demonstration]],
    hyperparameters: Hyperparameters,
    seeds: Sequence[int],
    generator: EnsembleGenerator,
) -> EnsembleLoss | None:
    """Return the auxiliary loss of `hyperparameters`, or None for a baseline.

    Args:
        demonstrations_by_seed: The expert episodes of each seed.
        hyperparameters: The method's hyperparameters.
        seeds: The seeds of the ensemble.
        generator: The source of the pairs, on the device of the networks.
    """
    if not hyperparameters.auxiliary:
        return None
    if hyperparameters.regression:
        embedding_loss = EmbeddingLoss("l2")
        samples_pairs = hyperparameters.regression.regress == "pair"
    else:
        contrastive = hyperparameters.contrastive
        assert contrastive
        embedding_loss = EmbeddingLoss(contrastive.loss, contrastive.temperature, contrastive.beta)
        samples_pairs = contrastive.loss != "multi-positive"
    distance_tables = [
        make_distance_table(demonstrations, hyperparameters, seed)
        for demonstrations, seed in zip(demonstrations_by_seed, seeds, strict=True)
    ]
    return EnsembleLoss(
        embedding_loss,
        hyperparameters.auxiliary.alpha,
        distance_tables,
        generator,
        pair_candidates=list(map(_list_pair_candidates, demonstrations_by_seed)) if samples_pairs else None,
        use_projection=not hyperparameters.regression,
    )


def make_distance_table(
    demonstrations: Sequence[Demonstration], hyperparameters: Hyperparameters, seed: int
) -> DistanceTable:
    """Return the method's metric between all states of `demonstrations`.

    Args:
        demonstrations: The expert episodes of one seed.
        hyperparameters: The hyperparameters of a method with an auxiliary loss.
        seed: Seeds the mistakes of a suboptimal policy.
    """
    assert hyperparameters.auxiliary
    metric = partial(policy_similarity_metric, gamma=hyperparameters.auxiliary.gamma)
    if hyperparameters.bisimulation:  # The same recursion, on the difference of rewards.
        return DistanceTable([episode["rewards"] for episode in demonstrations], metric)
    actions_by_episode = [episode["actions"] for episode in demonstrations]
    if not hyperparameters.suboptimality:
        return DistanceTable(actions_by_episode, metric)
    epsilon = hyperparameters.suboptimality.epsilon
    if hyperparameters.suboptimality.mistakes == "expected":
        policy = np.array([[1 - epsilon, epsilon], [epsilon, 1 - epsilon]])
        return DistanceTable([policy[actions] for actions in actions_by_episode], partial(metric, probabilities=True))
    rng = np.random.default_rng([seed, 1])
    return DistanceTable([actions ^ (rng.random(len(actions)) < epsilon) for actions in actions_by_episode], metric)


def _list_pair_candidates(demonstrations: Sequence[Demonstration]) -> list[Indices]:
    """Return the state indices of each episode in which the expert jumps, which excludes green obstacles."""
    candidates = []
    first_state = 0
    for episode in demonstrations:
        if episode["task"].color != "green":
            candidates.append(first_state + np.arange(len(episode["actions"])))
        first_state += len(episode["actions"])
    return candidates
