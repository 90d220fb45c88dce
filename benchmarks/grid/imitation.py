"""Training the built-in grid methods: the network, loss and optimizer that their hyperparameters describe."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.grid.auxiliary import make_auxiliary_loss
from benchmarks.grid.config import FRAME_STACK
from benchmarks.grid.hyperparameters import Contrastive, Hyperparameters, Training
from benchmarks.harness.device import resolve_dtype
from pse_agents import Trajectories, rand_conv, random_shift
from pse_agents.augmentations import Augmentation, Generators
from pse_agents.ensemble_generator import EnsembleGenerator
from pse_agents.imitation import GreedyPolicy, ImitationTrainer
from pse_agents.imitation.ensemble import Ensemble
from pse_agents.networks import ConvPolicy
from pse_agents.schedules import compute_rate_factor
from pse_envs import Demonstration

COLOR_COUNT = 3
DIVERGENCE_CHECK_INTERVAL = 100  # Each check waits for the device.

type StepCallback = Callable[[int, Tensor, Sequence[ConvPolicy]], None]


class TrainingStep(NamedTuple):
    """The one-based index of a gradient step, each seed's detached loss, and the networks that are being trained."""

    step: int
    losses: Tensor
    networks: Sequence[ConvPolicy]


def train_networks(
    demonstrations_by_seed: Sequence[Sequence[Demonstration]],
    hyperparameters: Hyperparameters,
    seeds: Sequence[int],
    device: str,
    step_callback: StepCallback,
) -> list[ConvPolicy]:
    """Train a network for each seed, as one ensemble. Training stops early once every seed has diverged.

    Args:
        demonstrations_by_seed: The expert episodes of each seed.
        hyperparameters: The method's hyperparameters.
        seeds: The seeds of the ensemble.
        device: The PyTorch device.
        step_callback: Is called with the fields of each `TrainingStep`.

    Returns:
        Networks that share no memory. A seed whose loss was ever non-finite has non-finite weights.
    """
    has_diverged = torch.zeros(len(seeds), dtype=torch.bool, device=device)
    for step, losses, networks in iterate_training_steps(demonstrations_by_seed, hyperparameters, seeds, device):
        step_callback(step, losses, networks)
        has_diverged |= ~losses.isfinite()
        if step % DIVERGENCE_CHECK_INTERVAL == 0 and has_diverged.all():
            break
    trained_networks = [deepcopy(network) for network in networks]
    for seed_index in has_diverged.nonzero().flatten().tolist():
        for parameter in trained_networks[seed_index].parameters():
            parameter.detach().fill_(torch.nan)
    return trained_networks


def iterate_training_steps(
    demonstrations_by_seed: Sequence[Sequence[Demonstration]],
    hyperparameters: Hyperparameters,
    seeds: Sequence[int],
    device: str,
    use_patches: bool = True,
) -> Iterator[TrainingStep]:
    """Train an ensemble, and yield after each gradient step. AdamW is elementwise, so the seeds stay independent.

    Args:
        demonstrations_by_seed: The expert episodes of each seed.
        hyperparameters: The method's hyperparameters.
        seeds: The seeds of the ensemble.
        device: The PyTorch device.
        use_patches: Use the patch encoder where the augmentation allows it. If False, encode whole images.
    """
    training = hyperparameters.training
    trainer = make_trainer(demonstrations_by_seed, hyperparameters, seeds, device, use_patches)
    parameters = [
        parameter
        for name, parameter in trainer.ensemble.parameters.items()
        if hyperparameters.contrastive or not name.startswith("projection")
    ]
    optimizer = torch.optim.AdamW(
        parameters,
        betas=(0.9, training.adam_beta2),
        eps=training.adam_epsilon,
        weight_decay=training.weight_decay,
        fused=True,
    )
    steps_per_epoch = len(trainer.trajectories[0].actions) // training.batch_size + 1
    for step in range(training.steps):
        optimizer.param_groups[0]["lr"] = compute_learning_rate(training, step, steps_per_epoch)
        yield TrainingStep(step + 1, update_networks(trainer, optimizer, training.l2), trainer.ensemble.networks)


def update_networks(trainer: ImitationTrainer, optimizer: torch.optim.Optimizer, l2_coefficient: float) -> Tensor:
    """Take one gradient step of `optimizer` on a new batch of `trainer`, and return each seed's detached loss."""
    optimizer.zero_grad()
    losses = trainer.compute_losses()
    losses.backward(torch.ones_like(losses))
    if l2_coefficient:
        add_l2_gradient(optimizer.param_groups[0]["params"], l2_coefficient)
    optimizer.step()
    return losses.detach()


def make_network(hyperparameters: Hyperparameters, observation_shape: Sequence[int]) -> ConvPolicy:
    """Return a new network. Every method gets a projection, so that its baseline uses the same random numbers.

    Args:
        hyperparameters: The method's hyperparameters.
        observation_shape: The (height, width, channels) of a stack of frames.
    """
    height, width, channels = observation_shape
    contrastive = hyperparameters.contrastive or Contrastive()
    return ConvPolicy(
        (channels, height, width),
        num_actions=2,
        channels=hyperparameters.network.channels,
        hidden_dim=hyperparameters.network.hidden,
        same_padding=hyperparameters.network.padding == "same",
        dropout=hyperparameters.network.dropout,
        embedding_dim=contrastive.embedding,
        embedding_relu=contrastive.projection == "relu",
        pooled=contrastive.reads == "pooled",
    )


def make_policy(network: ConvPolicy, hyperparameters: Hyperparameters, seed: int, device: str) -> GreedyPolicy:
    """Return the policy to evaluate. It has its own generator, so evaluation does not affect training.

    Args:
        network: A network from `make_network` or `train_networks`.
        hyperparameters: The method's hyperparameters.
        seed: Seeds the RandConv kernels, if the method evaluates with them.
        device: The device of `network`.
    """
    dtype = resolve_dtype(hyperparameters.training.precision, device)
    if hyperparameters.randconv and hyperparameters.randconv.eval_samples:
        augment = _make_augmentation(hyperparameters, torch.Generator().manual_seed(seed))
        return GreedyPolicy(network, dtype, augment, hyperparameters.randconv.eval_samples)
    return GreedyPolicy(network, dtype)


def compute_learning_rate(training: Training, step: int, steps_per_epoch: int) -> float:
    """Return the learning rate of the zero-based `step`, with one `epoch_decay` for each `steps_per_epoch` steps."""
    factor = compute_rate_factor(1 - step / training.steps, training.cooldown, step, training.warmup_steps)
    return training.learning_rate * factor * training.epoch_decay ** (step // steps_per_epoch)


@torch.no_grad()
def add_l2_gradient(parameters: Sequence[Tensor], coefficient: float) -> None:
    """Add the gradient of `coefficient` times the mean over `parameters` of half their squared norm."""
    for parameter in parameters:
        assert parameter.grad is not None
        parameter.grad.add_(parameter, alpha=coefficient / len(parameters))


def make_trainer(
    demonstrations_by_seed: Sequence[Sequence[Demonstration]],
    hyperparameters: Hyperparameters,
    seeds: Sequence[int],
    device: str,
    use_patches: bool,
) -> ImitationTrainer:
    """Return the trainer of a new ensemble. The parameters are those of `iterate_training_steps`."""
    networks = []
    for demonstrations, seed in zip(demonstrations_by_seed, seeds, strict=True):
        torch.manual_seed(seed)
        networks.append(make_network(hyperparameters, demonstrations[0]["observations"].shape[1:]).to(device))
    generator = EnsembleGenerator(seeds, device)
    # The patch encoder's shapes depend on the batch, so a GPU would wait for the host at every layer.
    use_patches = use_patches and device == "cpu"
    return ImitationTrainer(
        Ensemble(networks, resolve_dtype(hyperparameters.training.precision, device)),
        [Trajectories(demonstrations) for demonstrations in demonstrations_by_seed],
        generator,
        hyperparameters.training.batch_size,
        rare_fraction=hyperparameters.training.jump_share,
        approach_weight=hyperparameters.training.approach_weight,
        auxiliary_loss=make_auxiliary_loss(demonstrations_by_seed, hyperparameters, seeds, generator),
        augment=_make_augmentation(hyperparameters, generator),
        patch_kernel_size=_get_patch_kernel_size(hyperparameters) if use_patches else None,
    )


def _make_augmentation(hyperparameters: Hyperparameters, generator: Generators) -> Augmentation | None:
    if hyperparameters.randconv:
        is_per_channel = hyperparameters.color_mixing and hyperparameters.color_mixing.colors == "per-channel"
        return partial(
            rand_conv,
            kernel_size=hyperparameters.randconv.kernel_size,
            frames=FRAME_STACK * COLOR_COUNT if is_per_channel else FRAME_STACK,
            skip=hyperparameters.randconv.skip,
            per_sample=hyperparameters.randconv.kernels == "per-sample",
            generator=generator,
        )
    if hyperparameters.shift:
        return partial(random_shift, pad=hyperparameters.shift.pad, generator=generator)
    return None


def _get_patch_kernel_size(hyperparameters: Hyperparameters) -> int | None:
    """Return the augmentation's kernel size, or None if it treats equal patches of different images differently."""
    if hyperparameters.randconv:
        return hyperparameters.randconv.kernel_size if hyperparameters.randconv.kernels == "shared" else None
    return None if hyperparameters.shift else 1
