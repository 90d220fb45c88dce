"""A custom method: a user's function, named on the command line by its file or module."""

import inspect
import sys
import traceback
from annotationlib import Format
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness.benchmark import Benchmark, Method
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import expand_path
from benchmarks.harness.snapshot import PACKAGES, SourceSnapshot

FORMS = "MODULE:FUNCTION or FILE.py[:FUNCTION]"


@dataclass(frozen=True)
class CustomMethod:
    """A method, and the parameters of its function after `(demonstrations, env, seed)`."""

    method: Method
    parameters: list[inspect.Parameter]


def is_custom_method(token: str) -> bool:
    """Return whether a value of `--method` names a file or a module."""
    return ":" in token or _is_path(token)


def load_custom_method(token: str, benchmark: Benchmark) -> CustomMethod:
    """Import the function that `token` names, and take a snapshot of its source code.

    Raises:
        UsageError: If the function is missing, cannot be imported, or has the wrong signature.
    """
    location, _, function_name = token.rpartition(":")
    function_name = function_name.strip()
    if not (location and function_name.isidentifier()):
        location = token.removesuffix(":")
        function_name = "train"
    location = location.strip()
    snapshot = _locate_file(location) if _is_path(location) else _locate_module(location)
    name = f"{snapshot.module_name}:{function_name}"
    signature = _import_signature(snapshot, function_name)
    try:
        positional_names = signature.bind_partial("demonstrations", "env", "seed").arguments
    except TypeError:
        raise UsageError(f"{name} must take (demonstrations, env, seed), not {signature}") from None
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in positional_names]
    method = Method(
        name,
        train=name,
        hyperparameters=benchmark.custom_hyperparameters,
        uses_device=any(parameter.name == "device" for parameter in parameters),
        source=snapshot,
    )
    return CustomMethod(method, parameters)


def _is_path(location: str) -> bool:
    return location.lower().endswith(".py") or Path(location).name != location


def _locate_file(location: str) -> SourceSnapshot:
    path = expand_path(location).absolute()
    if not path.is_file():
        raise UsageError(f"--method {location}: there is no file {path}. Give {FORMS}")
    root = path.parent
    module_name = path.stem.replace(".", "_")
    while (root / "__init__.py").exists():
        module_name = f"{root.name}.{module_name}"
        root = root.parent
    if module_name in sys.stdlib_module_names or module_name in PACKAGES:
        raise UsageError(f"--method {location}: rename the file, since it would hide the module {module_name}")
    snapshot = SourceSnapshot(module_name, [str(path.parent), str(root)])
    snapshot.add_file(module_name, path)
    if "." in module_name:
        _add_top_level_package(snapshot, root)
    return snapshot


def _locate_module(module_name: str) -> SourceSnapshot:
    snapshot = SourceSnapshot(module_name, [str(Path.cwd())])
    _add_top_level_package(snapshot, Path.cwd())
    if module_name not in snapshot.sources:
        raise UsageError(f"--method: there is no module {module_name!r} here or installed. Give {FORMS}")
    return snapshot


def _add_top_level_package(snapshot: SourceSnapshot, directory: Path) -> None:
    name = snapshot.module_name.partition(".")[0]
    if not name or name in sys.stdlib_module_names or name in (*PACKAGES, "__main__"):
        return
    invalidate_caches()
    if spec := PathFinder.find_spec(name, [str(directory), *sys.path]) or find_spec(name):
        snapshot.add_package(spec)


def _import_signature(snapshot: SourceSnapshot, function_name: str) -> inspect.Signature:
    """Import the module, add the user's code that it imports to `snapshot`, and return the function's signature."""
    module_name = snapshot.module_name
    try:
        with snapshot.activate():
            previous_names = set(sys.modules)
            module = import_module(module_name)
            snapshot.add_imported_modules(sorted(sys.modules.keys() - previous_names))
            if callable(function := getattr(module, function_name, None)):
                return inspect.signature(function, annotation_format=Format.STRING)
            functions = inspect.getmembers(module, inspect.isfunction)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        paths = {source.path for source in snapshot.sources.values()}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        position = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise UsageError(f"cannot import {module_name}: {type(error).__name__}: {error}{position}") from None
    names = [name for name, function in functions if function.__module__ == module_name]
    raise UsageError(f"{module_name} has no function {function_name}: it has {', '.join(names) or 'none'}")
