"""The source code of a custom method, as it was when the command started.

Workers import the method from the snapshot, so an edit during a sweep changes nothing. The modules are executed
again for each run, and not pickled by value, because pickling would skip their top-level statements (such as
`gym.register`) and would give their functions a private copy of the module's globals.
"""

import dis
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, find_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from benchmarks.harness.errors import UsageError
from benchmarks.harness.records import compute_digest
from pse_agents.atomic_files import open_atomically

MAX_SOURCE_BYTES = 50 * 10**6
PACKAGES = ("pse_envs", "pse_agents", "benchmarks")
PACKAGE_DIRECTORIES = [Path(__file__).parents[2] / name for name in PACKAGES]


class Source(NamedTuple):
    """A module's file, which for a package is its `__init__.py`, and its code."""

    path: str
    code: str


@dataclass(frozen=True)
class SourceSnapshot:
    """The user's modules, by name.

    Attributes:
        module_name: The module that defines the method.
        search_paths: Directories that precede `sys.path` while the snapshot is active.
    """

    module_name: str
    search_paths: Sequence[str]
    sources: dict[str, Source] = field(default_factory=dict)
    creation_time: float = field(default_factory=time.time)

    @property
    def path(self) -> Path:
        return Path(self.sources[self.module_name].path)

    @property
    def digest(self) -> str:
        return compute_digest({name: source.code for name, source in self.sources.items()})[:16]

    def add_file(self, module_name: str, path: Path) -> None:
        """Add the module in `path`, unless the snapshot has one of that name.

        Raises:
            UsageError: If the file is not Python source, or the snapshot exceeds `MAX_SOURCE_BYTES`.
        """
        try:
            self.sources.setdefault(module_name, Source(str(path), decode_source(path.read_bytes())))
        except (SyntaxError, UnicodeError) as error:
            raise UsageError(f"{path} is not Python source ({error})") from None
        if sum(len(source.code) for source in self.sources.values()) > MAX_SOURCE_BYTES:
            raise UsageError(f"{self.module_name} imports more than {MAX_SOURCE_BYTES:,} bytes of your own code")

    def add_package(self, spec: ModuleSpec) -> None:
        """Add the module of `spec` or, if it is a package, all of its modules."""
        if spec.origin and spec.origin.endswith(".py"):
            self.add_file(spec.name, Path(spec.origin))
        for root in map(Path, spec.submodule_search_locations or ()):
            for path in root.rglob("*.py"):
                parts = path.relative_to(root).with_suffix("").parts
                if all(map(str.isidentifier, parts)) and path.is_file():
                    self.add_file(".".join([spec.name, *parts]).removesuffix(".__init__"), path)
                    for depth in range(len(parts)):  # A directory is a package even with no __init__.py.
                        init_path = root.joinpath(*parts[:depth], "__init__.py")
                        if not init_path.exists():
                            self.sources.setdefault(".".join([spec.name, *parts[:depth]]), Source(str(init_path), ""))

    def add_imported_modules(self, module_names: Sequence[str]) -> None:
        """Add the user's code among the loaded `module_names`, and the code that import statements in it name."""
        specs = list(map(_find_module_spec, module_names))
        scanned_names: set[str] = set()
        while True:
            for spec in specs:
                if spec and spec.name not in self.sources and _is_user_module(spec):
                    self.add_package(spec)
            if not (unscanned_names := self.sources.keys() - scanned_names):
                return
            scanned_names |= unscanned_names
            imports = {name for module in unscanned_names for name in _list_imports(self.sources[module])}
            specs = list(map(_find_module_spec, imports - sys.stdlib_module_names - {"__main__"}))

    def save(self, path: Path) -> None:
        """Write the snapshot to `path` as a ZIP archive from which the modules can be imported."""
        with open_atomically(path) as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
            for name, source in self.sources.items():
                archive.writestr(_get_relative_path(name, source), source.code)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make imports execute the snapshot's modules afresh, and send what they print to standard error.

        Raises:
            RuntimeError: If the block imported a module that the snapshot lacks and that was edited after it was taken.
        """
        hidden_modules = {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}
        previous_names = set(sys.modules)
        previous_path = list(sys.path)
        previous_argv = sys.argv
        stub_directory = TemporaryDirectory(ignore_cleanup_errors=True)
        search_paths = [stub_directory.name, *self.search_paths]
        self._write_stubs(Path(stub_directory.name))
        finder = _SnapshotFinder(self.sources, previous_path, search_paths)
        sys.meta_path.insert(0, finder)
        sys.path[:0] = search_paths
        sys.argv = [str(self.path)]
        invalidate_caches()
        try:
            with redirect_stdout(sys.stderr), chdir(Path.cwd()):
                yield
        finally:
            other_modules = self._find_other_modules(sys.modules.keys() - previous_names)
            for name in [*self.sources, *other_modules]:
                sys.modules.pop(name, None)
            sys.modules.update(hidden_modules)
            sys.meta_path.remove(finder)
            library_paths = [path for path in sys.path if path not in previous_path and _is_library(Path(path))]
            sys.path[:] = previous_path + library_paths
            sys.argv = previous_argv
            stub_directory.cleanup()
        for name, path in other_modules.items():
            if self.creation_time < path.stat().st_mtime <= time.time():
                raise RuntimeError(
                    f"{path} was edited during the sweep: put `import {name}` at the top of {self.module_name}, "
                    "so that it is part of the snapshot"
                )

    def _write_stubs(self, directory: Path) -> None:
        """Write a file for each module that executes its snapshot. Child processes inherit only `sys.path`."""
        for name, source in self.sources.items():
            path = directory / _get_relative_path(name, source)
            path.parent.mkdir(parents=True, exist_ok=True)
            lines = [f"__file__ = __spec__.origin = __spec__.loader.path = {source.path!r}"]
            if path.name == "__init__.py":
                lines.append(f"__path__.append({str(Path(source.path).parent)!r})")
            path.write_text("\n".join([*lines, f"exec(compile({source.code!r}, __file__, 'exec'))"]), encoding="utf-8")

    def _find_other_modules(self, module_names: set[str]) -> dict[str, Path]:
        """Return the files of those modules that are in `search_paths` and not in the snapshot."""
        specs = {name: _find_module_spec(name) for name in module_names - self.sources.keys()}
        paths = {name: Path(spec.origin) for name, spec in specs.items() if spec and spec.origin}
        return {
            name: path
            for name, path in paths.items()
            if any(map(path.is_relative_to, self.search_paths)) and path.suffix == ".py" and not _is_library(path)
        }


class _SnapshotLoader(SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self._code = source.code

    def get_source(self, fullname: str) -> str:
        return self._code

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._code, self.path, "exec")


@dataclass
class _SnapshotFinder:
    sources: dict[str, Source]
    library_paths: Sequence[str]
    search_paths: Sequence[str]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in sys.stdlib_module_names:  # A file beside the method must not hide it from the libraries.
            return PathFinder.find_spec(name, self.library_paths)
        if name not in self.sources:
            return None
        source = self.sources[name]
        added_paths = [entry for entry in sys.path if entry not in (*self.library_paths, *self.search_paths)]
        spec = None if path else PathFinder.find_spec(name, added_paths)
        if spec and spec.origin and Path(spec.origin).resolve() != Path(source.path).resolve():
            raise ImportError(f"{name} is both {source.path} and {spec.origin}: rename one of them")
        return spec_from_file_location(name, source.path, loader=_SnapshotLoader(name, source))


def _get_relative_path(module_name: str, source: Source) -> str:
    return module_name.replace(".", "/") + ("/__init__.py" if Path(source.path).name == "__init__.py" else ".py")


def _is_library(path: Path) -> bool:
    """Return whether `path` belongs to an installed library, to Python or to pse."""
    directories = [Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("platstdlib")), *PACKAGE_DIRECTORIES]
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, directories))


def _find_module_spec(name: str) -> ModuleSpec | None:
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    return spec if isinstance(spec, ModuleSpec) else None


def _is_user_module(spec: ModuleSpec) -> bool:
    paths = map(Path, spec.submodule_search_locations or [spec.origin or "built-in"])
    return any(path.exists() and not _is_library(path) for path in paths)


def _list_imports(source: Source) -> set[str]:
    """Return the top-level names in the import statements of `source`, including those inside functions."""
    names = set()
    code_objects = []
    with suppress(SyntaxError, ValueError):  # Importing the module reports the error, if anything imports it.
        code_objects.append(compile(source.code, source.path, "exec"))
    for code in code_objects:
        code_objects.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        names |= {item.argval.partition(".")[0] for item in dis.get_instructions(code) if item.opname == "IMPORT_NAME"}
    return names - {""}
