"""Expanding the values of a command's options into configs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

from benchmarks.harness.benchmark import Benchmark, Method
from benchmarks.harness.config import Config
from benchmarks.harness.custom import FORMS, CustomMethod, is_custom_method, load_custom_method
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import Option, split_tokens
from benchmarks.harness.params import check_assignments, expand_params
from benchmarks.harness.records import compute_digest

MAX_CONFIG_COUNT = 10_000


class Choice(NamedTuple):
    """One value of an option: its command-line spelling, and the fields that it sets."""

    token: str | None
    fields: dict[str, Any]


def parse_option(name: str, option: Option, tokens: Any) -> list[Choice]:
    """Return the choices that `tokens` spell: several for a swept option, and otherwise one.

    A parser that returns a dict sets several fields of the config.

    Raises:
        UsageError: If a token is invalid.
    """
    flag = option.get_flag(name)
    if option.parse is None:
        return [Choice(None, {name: tokens})]
    try:
        spellings = split_tokens(tokens, flag) if option.is_swept or option.is_sequence else [tokens]
        values = [option.parse(token, flag) for token in spellings]
    except ValueError as error:
        raise UsageError(error) from None
    if option.length not in (None, len(values)):
        raise UsageError(f"{flag} takes {option.length} values, not {len(values)}")
    if option.is_sequence:
        return [Choice(None, {name: tuple(values)})]
    return [
        Choice(token, value if isinstance(value, dict) else {name: value})
        for token, value in zip(spellings, values, strict=True)
    ]


def list_preset_configs(benchmark: Benchmark) -> list[Config[Any]]:
    """Return a config for each preset of each built-in method. Those with the default options come first."""
    config_class = benchmark.config_class
    values = {
        name: dict.fromkeys([getattr(config_class, name), *option.preset_values])
        for name, option in config_class.get_options().items()
        if option.preset_values
    }
    method_names = dict.fromkeys([*benchmark.default_methods, *benchmark.method_names])
    configs = (
        benchmark.make_config(method_name, **dict(zip(values, combination, strict=True)))
        for combination in product(*values.values())
        for method_name in method_names
    )
    return [config for config in configs if config.default_hyperparameters]


def expand_configs(
    benchmark: Benchmark,
    method_tokens: Sequence[str],
    option_choices: Mapping[str, list[Choice]],
    override_values: Mapping[str, list[Any]],
    assignments: Mapping[str, list[str]],
    **fields: Any,
) -> list[Config[Any]]:
    """Return the distinct configs for every combination of the values, each after its dependency.

    Args:
        benchmark: The benchmark.
        method_tokens: The values of `--method`.
        option_choices: The choices for those of the benchmark's options that are set.
        override_values: The values of each hyperparameter that the user gave.
        assignments: The values of each `--param`.
        **fields: Fields that all the configs share.

    Raises:
        UsageError: If a value is invalid or would change nothing, or if there are too many combinations.
    """
    variants = _load_methods(benchmark, method_tokens, assignments)
    count = len(variants) * math.prod(map(len, option_choices.values())) * math.prod(map(len, override_values.values()))
    if count > MAX_CONFIG_COUNT:
        raise UsageError(f"the options give {count:,} combinations, and the limit is {MAX_CONFIG_COUNT:,}")
    configs: dict[str, Config[Any]] = {}
    for choices, (method, params), values in product(
        product(*option_choices.values()), variants, product(*override_values.values())
    ):
        config = benchmark.config_class(
            benchmark=benchmark,
            method=method,
            params=params,
            overrides=dict(zip(override_values, values, strict=True)),
            tokens={name: choice.token for name, choice in zip(option_choices, choices, strict=True) if choice.token},
            **{name: value for choice in choices for name, value in choice.fields.items()},
            **fields,
        )
        _check_preset_exists(config)
        for item in filter(None, (config.dependency, config)):
            configs.setdefault(compute_digest(item.settings), item)
    _check_overrides_are_used(list(configs.values()))
    return list(configs.values())


def _load_methods(
    benchmark: Benchmark, tokens: Sequence[str], assignments: Mapping[str, list[str]]
) -> list[tuple[Method, dict[str, Any]]]:
    """Return each method with each combination of its `--param` values."""
    variants: list[tuple[Method, dict[str, Any]]] = []
    custom_methods: list[CustomMethod] = []
    for token in split_tokens(tokens, "--method"):
        if is_custom_method(token):
            custom_methods.append(custom := load_custom_method(token, benchmark))
            variants.extend((custom.method, params) for params in expand_params(assignments, custom))
        elif token.lower() in benchmark.method_names:
            variants.append((benchmark.get_method(token.lower()), {}))
        else:
            choices = ", ".join(benchmark.method_names)
            raise UsageError(f"unknown --method {token!r}: choose from {choices}, or give your own as {FORMS}")
    check_assignments(assignments, custom_methods)
    snapshots = [custom.method.source for custom in custom_methods if custom.method.source]
    for first, second in combinations(snapshots, 2):
        if first.digest == second.digest and not first.path.samefile(second.path):
            raise UsageError(f"{first.path} and {second.path} have the same name and code: run them one at a time")
    return variants


def _check_preset_exists(config: Config[Any]) -> None:
    if config.default_hyperparameters is None:
        names = [method.name for method in config.benchmark.methods if method.get_preset(config.preset_key)]
        raise UsageError(
            f"--method {config.method.name} has no preset {config.preset_key}: choose from {', '.join(names)}"
        )


def _check_overrides_are_used(configs: Sequence[Config[Any]]) -> None:
    for name in configs[0].overrides:
        if not any(name in config.hyperparameters.definitions for config in configs):
            raise UsageError(_describe_unused_override(name, configs))


def _describe_unused_override(name: str, configs: Sequence[Config[Any]]) -> str:
    """Return a message that names the closest options under which the hyperparameter `name` is used."""
    config = replace(configs[-1], overrides={})
    users = [item for item in list_preset_configs(config.benchmark) if name in item.hyperparameters.definitions]
    flag = users[0].format_flags({name: ()})[0]
    if config.method.source:
        return f"{flag} applies only to built-in methods. For a custom one, use --param {name}=VALUE"
    requirements = []
    for label, value in config.labels.items():
        values = dict.fromkeys(user.labels.get(label) for user in users)
        option = config.get_options().get(label)
        if value not in values and (option is None or option.preset_values):
            requirements.append(f"--{label} {' or '.join(map(str, values))}")
    return f"{flag} would change nothing: it needs {', and '.join(requirements) or 'another --method'}"
