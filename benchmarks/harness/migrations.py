"""The differences between the settings that earlier releases stored and today's."""

from collections.abc import Sequence
from typing import Any

RELEASED_CHECKPOINT_EPISODES = 25
IMPLICIT_COLOR_MIXING = {"colors": "mixed"}

type Settings = dict[str, Any]


def upgrade_settings(benchmark_name: str, settings: Settings) -> Settings:
    """Return stored `settings` in today's form. Settings that are already in that form are returned unchanged."""
    values = dict(settings.get("recipe", {}))
    if benchmark_name == "grid" and values:
        for name, value in _get_implicit_grid_values(settings).items():
            values.setdefault(name, value)
    elif benchmark_name == "dmc":
        values.pop("checkpoint_episodes", None)
        for name, value in _get_implicit_dmc_values(settings).items():
            values.setdefault(name, value)
    return settings | {"recipe": values}


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with its settings in today's form.

    In release 0.2.0 the checkpoint interval changed DrQ's random numbers, so another interval marks a separate run.
    """
    interval = record["settings"].get("recipe", {}).get("checkpoint_episodes", RELEASED_CHECKPOINT_EPISODES)
    if interval != RELEASED_CHECKPOINT_EPISODES:
        record = record | {"run_id": f"checkpoint-episodes-{interval}"}
    return record | {"settings": upgrade_settings(record["study"], record["settings"])}


def list_released_settings(benchmark_name: str, settings: Settings, hyperparameters: dict[str, Any]) -> list[Settings]:
    """Return the other settings under which an earlier version may have stored the same config.

    Args:
        benchmark_name: The name of the benchmark.
        settings: Today's settings.
        hyperparameters: All values of the config, including those that are not part of `settings`.
    """
    if benchmark_name == "grid":
        omissions = [IMPLICIT_COLOR_MIXING] if "colors" in hyperparameters else []
        if settings.get("preset") == "paper":
            omissions.append(_get_implicit_grid_values(settings))
        recipes = [dict(item for item in hyperparameters.items() if item not in each.items()) for each in omissions]
        return [settings | {"recipe": recipe} for recipe in recipes]
    if benchmark_name == "dmc" and "checkpoint_episodes" in hyperparameters:
        implicit_items = _get_implicit_dmc_values(settings).items()
        values = dict(item for item in settings["recipe"].items() if item not in implicit_items)
        intervals = (hyperparameters["checkpoint_episodes"], RELEASED_CHECKPOINT_EPISODES)
        recipes = [values, *(values | {"checkpoint_episodes": count} for count in intervals)]
        return [settings | {"recipe": recipe} for recipe in recipes]
    return []


def _get_implicit_grid_values(settings: Settings) -> dict[str, Any]:
    """Return the values that earlier versions used for the method of `settings` without storing them."""
    values: dict[str, Any] = {"approach_weight": 1.0}
    if "loss" in settings["recipe"]:
        values["reads"] = "representation"
    if "kernels" in settings["recipe"] and settings.get("colored"):
        values |= IMPLICIT_COLOR_MIXING
    return values


def _get_implicit_dmc_values(settings: Settings) -> dict[str, Any]:
    """Return the values that earlier versions used for the method of `settings` without storing them."""
    recipe = settings.get("recipe", {})
    if "control_steps" not in recipe:
        return {"quality": "fast"} if settings.get("preset") == "paper" else {}
    values = {
        "quality": "fast",
        "encoder": "flatten",
        "target_encoder": "average",
        "bottleneck": "shared",
        "padding": "zeros",
        "action_repeat": 0,
        "discount": 0.99,
        "n_steps": 1,
        "views": 2,
        "update_interval": 1,
        "policy_delay": 2,
        "tau": 0.01,
        "reward_coef": 0.0,
    }
    if "anchors" in recipe:
        values |= {"pse_shift": "image", "pse_interval": 1, "pair_videos": "different"}
    if settings["method"].endswith("-pretrained"):
        values |= {"pretrained_weights": "all", "initial_actions": "random", "warmup_batches": 0}
    return values


def upgrade_custom_settings(settings: Settings, files_read: Sequence[tuple[str, str | None]]) -> Settings:
    """Return the settings of a custom method from release 0.2.0, which told runs apart by the files that they read.

    Args:
        settings: The stored settings of one directory.
        files_read: The name and digest of each file in the `files_read` of that directory's records.
    """
    settings = {name: value for name, value in settings.items() if name != "edits"}
    files = sorted({(name, digest) for name, digest in files_read if digest})
    if files:
        settings["files"] = [list(file) for file in files]
    return settings
