from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import pse_envs
from benchmarks.grid import imitation
from benchmarks.grid.auxiliary import make_auxiliary_loss, make_distance_table
from benchmarks.grid.hyperparameters import Suboptimality
from benchmarks.grid.imitation import (
    add_l2_gradient,
    compute_learning_rate,
    iterate_training_steps,
    make_network,
    make_policy,
    make_trainer,
    train_networks,
    update_networks,
)
from benchmarks.registry import GRID
from pse_agents.ensemble_generator import EnsembleGenerator

# A large epsilon keeps Adam from amplifying the rounding errors of tiny gradients into whole steps.
SMALL = {
    "steps": 3,
    "batch_size": 12,
    "channels": (4, 4, 4),
    "hidden": 16,
    "precision": "float32",
    "adam_epsilon": 1e-3,
}
each_kind_of_method = pytest.mark.parametrize(
    ("preset", "method", "augment", "colored"),
    [
        ("fast", "pse", "randconv", False),
        ("fast", "pse", "none", False),
        ("fast", "dropout-l2", "shift", False),
        ("paper", "pse", "randconv", True),
        ("paper", "psm-l2", "shift", False),
        ("paper", "imitation", "none", False),
    ],
)


def make_small_hyperparameters(preset="fast", method="pse", augment="randconv", colored=False, **overrides):
    return GRID.make_config(
        method, preset=preset, augment=augment, colored=colored, overrides=SMALL | overrides
    ).hyperparameters


@cache
def collect_episodes(seed=0, colored=False):
    """Return 3 tasks of the seed's random grid, in each color."""
    env_id = "PSE/ColoredJumping-Random-v0" if colored else "PSE/Jumping-Random-v0"
    episodes = pse_envs.collect_demonstrations(env_id, frame_stack=2, split_seed=seed)
    cells = sorted({episode["task"][:2] for episode in episodes})[::6]
    return [episode for episode in episodes if episode["task"][:2] in cells]


def run_training(hyperparameters, seeds, device="cpu", colored=False):
    """Return the networks, and the (steps, seeds) losses that the callback received."""
    losses = []

    def record_losses(step, step_losses, networks):
        assert step == len(losses) + 1
        losses.append(step_losses.cpu().numpy())

    demonstrations_by_seed = [collect_episodes(seed, colored) for seed in seeds]
    return train_networks(demonstrations_by_seed, hyperparameters, seeds, device, record_losses), np.array(losses)


def is_finite(network):
    return all(parameter.isfinite().all() for parameter in network.parameters())


def compute_wide_distances(method="pse", suboptimality=None, seed=0):
    """Return the distances from the states of the task at position 20 to those of the task at 45."""
    hyperparameters = replace(make_small_hyperparameters(method=method), suboptimality=suboptimality)
    demonstrations = pse_envs.collect_demonstrations("PSE/Jumping-Wide-v0", obs_type="state")
    table = make_distance_table(demonstrations, hyperparameters, seed)
    return table.distances[np.ix_(table.rows[:56], table.rows[-56:])]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@each_kind_of_method
def test_ensemble_matches_single_seeds(preset, method, augment, colored, device):
    hyperparameters = make_small_hyperparameters(preset, method, augment, colored)
    seeds = [5, 9]
    networks, losses = run_training(hyperparameters, seeds, device, colored)
    tolerance = 1e-5 if device == "cpu" else 1e-2  # CUDA convolutions round to TensorFloat-32.
    for seed_index, seed in enumerate(seeds):
        [expected_network], expected_losses = run_training(hyperparameters, [seed], "cpu", colored)
        np.testing.assert_allclose(losses[:, seed_index], expected_losses[:, 0], rtol=tolerance)
        torch.testing.assert_close(
            networks[seed_index].state_dict(), expected_network.state_dict(), rtol=0, atol=tolerance, check_device=False
        )


@pytest.mark.slow
@each_kind_of_method
def test_update_traces_to_one_static_graph(preset, method, augment, colored):
    """Fake tensors have no values, so tracing fails on any read by the host and on any data-dependent shape.

    Replaying the graph then shows that the next batches come from its tensors, and not from Python."""

    def make_update():
        hyperparameters = make_small_hyperparameters(preset, method, augment, colored)
        demonstrations = [collect_episodes(seed, colored) for seed in (5, 9)]
        trainer = make_trainer(demonstrations, hyperparameters, [5, 9], "cpu", use_patches=False)
        optimizer = torch.optim.AdamW(trainer.ensemble.parameters.values(), eps=1e-3, fused=True)
        update_networks(trainer, optimizer, 0)
        return lambda: update_networks(trainer, optimizer, 0)

    graph = make_fx(make_update(), tracing_mode="fake", _allow_non_fake_inputs=True)()
    update = make_update()
    for _ in range(3):
        torch.testing.assert_close(graph(), update())


@pytest.mark.gpu
@each_kind_of_method
def test_cuda_steps_do_not_synchronize(preset, method, augment, colored):
    hyperparameters = make_small_hyperparameters(preset, method, augment, colored)
    demonstrations = [collect_episodes(seed, colored) for seed in (5, 9)]
    steps = iterate_training_steps(demonstrations, hyperparameters, [5, 9], "cuda")
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert [step.step for step in steps] == [2, 3]
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("seeds", [[5], [5, 9]])
def test_bfloat16_losses_approximate_float32(preset, seeds, device):
    expected = run_training(make_small_hyperparameters(preset, steps=2), seeds)[1]
    actual = run_training(make_small_hyperparameters(preset, steps=2, precision="bfloat16"), seeds, device)[1]
    np.testing.assert_allclose(actual, expected, rtol=0.05)
    assert not np.array_equal(actual, expected)


def test_training_steps_match_without_patches():
    args = ([collect_episodes()], make_small_hyperparameters("paper"), [0], "cpu")
    expected = [step.losses.item() for step in iterate_training_steps(*args, use_patches=False)]
    assert [step.losses.item() for step in iterate_training_steps(*args)] == pytest.approx(expected, rel=1e-5)
    assert len(expected) == 3


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_diverged_seed_does_not_affect_other_seeds(preset, monkeypatch):
    def make_diverging_network(*args):
        network = make_network(*args)
        if torch.initial_seed() == 1:
            network.convolutions[0].weight.data.fill_(torch.nan)
        return network

    hyperparameters = make_small_hyperparameters(preset)
    expected_losses = run_training(hyperparameters, [0, 1, 2])[1]
    monkeypatch.setattr(imitation, "make_network", make_diverging_network)
    networks, losses = run_training(hyperparameters, [0, 1, 2])
    assert list(map(is_finite, networks)) == [True, False, True]
    np.testing.assert_array_equal(losses[:, ::2], expected_losses[:, ::2])


@pytest.mark.parametrize("seeds", [[0], [0, 1]])
def test_training_stops_when_all_losses_overflow(seeds, monkeypatch):
    monkeypatch.setattr(imitation, "DIVERGENCE_CHECK_INTERVAL", 2)
    networks, losses = run_training(make_small_hyperparameters(method="bisim-l2", alpha=1e38), seeds)
    assert len(losses) == 2
    assert not any(map(is_finite, networks))


def test_trained_networks_own_their_weights():
    networks = run_training(make_small_hyperparameters(steps=1), [0, 1])[0]
    assert all(weight.untyped_storage().nbytes() == weight.nbytes for weight in networks[0].parameters())


def test_baseline_differs_from_pse_only_by_auxiliary_loss():
    def train_dense_weight(method, **overrides):
        return run_training(make_small_hyperparameters(method=method, **overrides), [0])[0][0].dense[0].weight

    baseline_weight = train_dense_weight("imitation")
    assert torch.equal(train_dense_weight("pse", alpha=0.0), baseline_weight)
    assert not torch.equal(train_dense_weight("pse"), baseline_weight)


def test_randconv_policy_depends_only_on_its_seed():
    hyperparameters = make_small_hyperparameters("paper", eval_samples=1)
    observations = collect_episodes()[0]["observations"]
    torch.manual_seed(0)
    network = make_network(hyperparameters, observations.shape[1:])
    global_state = torch.get_rng_state()

    def predict_actions(seed):
        policy = make_policy(network, hyperparameters, seed, "cpu")
        return [policy(observations).tolist() for _ in range(5)]

    assert predict_actions(0) == predict_actions(0)
    assert predict_actions(0) != predict_actions(1)
    assert torch.equal(torch.get_rng_state(), global_state)


@pytest.mark.parametrize(("colors", "expected"), [("mixed", [True] * 3), ("per-channel", [True, False, False])])
def test_per_channel_randconv_keeps_red_out_of_other_channels(colors, expected):
    hyperparameters = make_small_hyperparameters(colored=True, colors=colors, skip=0.0)
    trainer = make_trainer([collect_episodes(colored=True)], hyperparameters, [0], "cpu", use_patches=False)
    red_images = torch.tensor([1.0, 0, 0, 1, 0, 0]).view(1, 6, 1, 1).expand(1, 6, 9, 9)
    assert trainer.augment(red_images).any((0, 2, 3)).tolist() == expected * 2


def test_cme_pairs_exclude_green_trajectories():
    demonstrations = pse_envs.collect_demonstrations("PSE/ColoredJumping-Wide-v0", obs_type="state")
    hyperparameters = make_small_hyperparameters("paper", colored=True)
    auxiliary_loss = make_auxiliary_loss([demonstrations], hyperparameters, [0], EnsembleGenerator([0]))
    colors = np.concatenate([[episode["task"].color] * len(episode["actions"]) for episode in demonstrations])
    np.testing.assert_array_equal(auxiliary_loss.pair_candidates.flatten(), np.flatnonzero(colors == "red"))


def test_psm_matches_jump_states_and_bisimulation_matches_time_steps():
    assert not compute_wide_distances("bisim-cme").diagonal().any()
    assert compute_wide_distances("psm-l2")[6, 6] > 1
    assert compute_wide_distances("psm-l2")[6, 31] == 0


@pytest.mark.parametrize("epsilon", [0.1, 0.5])
def test_expected_mistakes_scale_distances(epsilon):
    actual = compute_wide_distances(suboptimality=Suboptimality(epsilon, "expected"))
    np.testing.assert_allclose(actual, (1 - 2 * epsilon) * compute_wide_distances(), atol=1e-6)


def test_sampled_mistakes_depend_on_seed_and_epsilon():
    suboptimality = Suboptimality(0.1, "sampled")
    first, repeated, other = (compute_wide_distances("pse", suboptimality, seed) for seed in (0, 0, 1))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    hyperparameters = replace(make_small_hyperparameters(gamma=0.0), suboptimality=suboptimality)
    table = make_distance_table([{"actions": np.zeros(2000, int)}], hyperparameters, 0)
    assert table.distances.mean() == pytest.approx(2 * 0.1 * 0.9, abs=0.03)


def test_learning_rate_follows_preset_schedules():
    paper = make_small_hyperparameters("paper", steps=8000, learning_rate=1.0).training
    rates = [compute_learning_rate(paper, step, 4) for step in (0, 3, 4, 7999)]
    assert rates == pytest.approx([1, 1, 0.999, 0.999**1999])
    fast = make_small_hyperparameters(steps=1000, learning_rate=1.0).training
    assert [compute_learning_rate(fast, step, 16) for step in (14, 29, 600, 800)] == pytest.approx([0.5, 1, 1, 0.5])


def test_l2_gradient_matches_autograd():
    parameters = [torch.rand(3, 2, requires_grad=True), torch.rand(4, requires_grad=True)]
    (-0.3 * torch.stack([parameter.square().sum() / 2 for parameter in parameters]).mean()).backward()
    add_l2_gradient(parameters, 0.3)
    assert all(parameter.grad.abs().max() < 1e-7 for parameter in parameters)
