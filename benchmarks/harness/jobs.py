"""A job: the seeds of one config that a worker process trains and evaluates together."""

import inspect
import json
import platform
import random
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.harness.config import Config
from benchmarks.harness.context import MessageSender, RunContext
from benchmarks.harness.workspace import TrainedModel, Workspace

LIBRARIES = ("pse", "gymnasium", "numpy", "stable-baselines3", "torch")


@dataclass(frozen=True)
class RunResult:
    """The JSON fields of a finished run's record, and its model file."""

    fields: dict[str, Any]
    model: bytes | None = None


@dataclass(frozen=True)
class Failure:
    """Why a run has no result."""

    reason: str
    traceback: str = ""

    @classmethod
    def from_exception(cls, error: BaseException) -> Failure:
        """Return the failure that `error` caused."""
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


type JobResults = list[RunResult | Failure]


@dataclass(frozen=True)
class Job:
    """The arguments of `run_job`. Only an ensemble has more than one seed.

    Attributes:
        run_indices: The index of each seed's run among all the runs of the command.
        trained_model: A stored model to evaluate in place of training.
    """

    config: Config[Any]
    seeds: Sequence[int]
    run_indices: Sequence[int]
    records_curve: bool = False
    saves_model: bool = False
    dependency_model: bytes | None = None
    workspace: Workspace | None = None
    trained_model: TrainedModel | None = None

    def fail(self, failure: Failure) -> JobResults:
        """Return `failure` as the result of every seed."""
        return [failure] * len(self.seeds)


def run_job(job: Job, send_message: MessageSender, worker_index: int | None = None) -> JobResults:
    """Train and evaluate the seeds of `job` in this process. An exception becomes a `Failure`.

    Args:
        job: The seeds and their config.
        send_message: Receives the progress.
        worker_index: The index of this process among the local workers, which selects its GPU.
    """
    from benchmarks.harness.device import configure_torch  # Only a process that trains imports PyTorch.
    from benchmarks.harness.gpus import select_gpu

    contexts = [
        RunContext(job.config, seed, index, send_message, job.records_curve, job.saves_model, job.dependency_model)
        for seed, index in zip(job.seeds, job.run_indices, strict=True)
    ]
    try:
        with ExitStack() as resources:
            trained_model = job.trained_model
            if job.workspace and not trained_model:
                resources.enter_context(job.workspace.lock())
                contexts[0].workspace = job.workspace.path
                trained_model = job.workspace.find_trained_model()
            configure_torch()
            if job.config.device_type == "cuda" and worker_index is not None:
                select_gpu(job.config.device, worker_index)
            start_time = time.perf_counter()
            policies = [_load_policy(trained_model, contexts[0])] if trained_model else _train(contexts, resources)
            results = [_finish_run(policy, context) for policy, context in zip(policies, contexts, strict=True)]
    except (Exception, SystemExit) as error:
        return job.fail(Failure.from_exception(error))
    seconds = (time.perf_counter() - start_time) / len(contexts)
    if trained_model:
        seconds += trained_model.fields.get("training_seconds", 0)
    provenance = {"seconds": seconds, "versions": _get_versions()}
    return [
        RunResult(provenance | result.fields, result.model) if isinstance(result, RunResult) else result
        for result in results
    ]


def _load_policy(trained_model: TrainedModel, context: RunContext) -> Any:
    context.fields |= trained_model.fields
    context.model = trained_model.content
    return resolve_name(context.config.method.load)(trained_model.content, context)


def _train(contexts: Sequence[RunContext], resources: ExitStack) -> list[Any]:
    config = contexts[0].config
    method = config.method
    seeds = [context.seed for context in contexts]
    envs = [resources.enter_context(resolve_name(config.benchmark.make_env)(config, seed)) for seed in seeds]
    demonstrations = [_prepare_run(config, env, seed) for env, seed in zip(envs, seeds, strict=True)]
    if method.source:
        resources.enter_context(method.source.activate())
    module_name, _, function_name = method.train.rpartition(":")
    train = getattr(import_module(module_name), function_name)  # A custom module's name need not be an identifier.
    _seed_global_generators(seeds[-1])  # The module's top-level statements may have set a constant seed.
    start_time = time.perf_counter()
    if method.is_ensemble:
        policies = list(train(demonstrations, envs, seeds, **_get_kwargs(train, config, contexts)))
    else:
        policies = [train(demonstrations[0], envs[0], seeds[0], **_get_kwargs(train, config, contexts[0]))]
    seconds = time.perf_counter() - start_time - sum(context.evaluation_seconds for context in contexts)
    for context in contexts:
        context.fields["training_seconds"] = seconds / len(contexts)
    return policies


def _prepare_run(config: Config[Any], env: gym.Env, seed: int) -> Any:
    """Seed `env` and the global random number generators, and return the demonstrations."""
    demonstrations = None
    if config.benchmark.collect_demonstrations and config.method.uses_demonstrations:
        demonstrations = resolve_name(config.benchmark.collect_demonstrations)(env, config, seed)
    env.reset(seed=seed)
    env.action_space.seed(seed)
    _seed_global_generators(seed)
    return demonstrations


def _seed_global_generators(seed: int) -> None:
    import torch

    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)


def _get_kwargs(train: Callable[..., Any], config: Config[Any], run_context: Any) -> dict[str, Any]:
    requested_names = list(inspect.signature(train).parameters)[3:]
    provided = {"device": config.device, "run_context": run_context}
    return {name: value for name, value in provided.items() if name in requested_names} | dict(config.params)


def _finish_run(policy: Any, context: RunContext) -> RunResult | Failure:
    if isinstance(policy, Exception):
        return Failure.from_exception(policy)
    # A value that JSON cannot hold then fails this run, and not the command.
    return RunResult(json.loads(json.dumps(context.finish(policy))), context.model)


@cache
def _get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
