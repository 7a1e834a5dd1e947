"""Proves that a worker is in the stack that the run names, which a launcher script can undo."""

import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path

from harness.programs.places import file_of_module
from harness.shared.digests import variable_digests


def missing_variables(expected: Mapping[str, list[str]]) -> str:
    """A sentence that names the variables which are absent or changed in this process, or ''."""
    wrong = [
        name
        for name, digests in expected.items()
        if name not in os.environ or not set(digests) <= {*variable_digests(name, os.environ[name])}
    ]
    if not wrong:
        return ""
    return f"These variables are missing or changed in its workers: {', '.join(wrong)}."


class Wheels:
    """The modules of the wheels under test, which lie in `folder` ('' if there are none)."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder).resolve()
        self._modules = list(_modules_in(self._folder, "")) if folder else []

    def unreachable(self) -> str:
        """A sentence if an import of one of them would find another file or none; else ''."""
        return self._first_astray((name, _origin(name)) for name in self._modules)

    def shadowed(self) -> str:
        """A sentence if one of them has been imported from another file; else ''."""
        loaded = ((name, file_of_module(sys.modules.get(name))) for name in self._modules)
        return self._first_astray((name, file) for name, file in loaded if file)

    def _first_astray(self, origins: Iterable[tuple[str, str]]) -> str:
        for name, file in origins:
            if not (file and Path(file).resolve().is_relative_to(self._folder)):
                found = f"import it from {file}" if file else "cannot import it"
                return f"The wheel's {name} is not under test: the workers {found}."
        return ""


def _modules_in(folder: Path, package: str) -> Iterator[str]:
    """The packages and modules in a folder, looking into namespace packages such as jax_plugins."""
    for path in sorted(folder.iterdir()):
        name = path.name if path.is_dir() else inspect.getmodulename(path) or ""
        # A project's own tests may rightly hide those that a wheel ships by accident.
        if not name.isidentifier() or name in ("__pycache__", "tests", "conftest"):
            continue
        if path.is_file() or (path / "__init__.py").is_file():
            yield package + name
        else:
            yield from _modules_in(path, f"{package}{name}.")


def _origin(name: str) -> str:
    """The file that an import would load, or ''. Nothing is imported, which might start JAX."""
    search, spec = sys.path, None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, search)
        search = list(spec.submodule_search_locations or []) if spec else []
    return (spec and spec.origin) or ""
