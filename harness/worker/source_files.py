"""Notes which source files a worker has read, so that the controller can tell when one changes."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.programs.places import file_of_module, mapped_code, module_files
from harness.shared.digests import file_digest
from harness.shared.messages import Loaded
from harness.shared.private_files import looks_private

_HARNESS = Path(__file__).parents[1]
MAX_DATA_BYTES = 256 << 20
LINK_DEPTH = 3
"""How many folders below the root are searched for links, such as Bazel's `bazel-bin`."""


class SourceFiles:
    """Installed packages are left out, since the stack's fingerprint has their versions."""

    def __init__(self, root: str, run_folder: str) -> None:
        self._root = os.path.join(root, "")  # noqa: PTH118 (it adds the last slash)
        libraries = [
            sysconfig.get_path("stdlib"),
            site.getusersitepackages(),
            *site.getsitepackages(),
            *(entry for entry in sys.path if entry.endswith("/site-packages")),
        ]
        self._installed = tuple(
            f"{resolve(path)}/"
            for path in (*libraries, str(_HARNESS))
            for resolve in (os.fspath, os.path.realpath)
        )
        others = [f"{folder}/" for folder in (*libraries, _HARNESS, f"{run_folder}/installed")]
        # The bundled suites lie inside an installed harness, and a .venv inside a project.
        self._folders = sorted([*others, self._root], key=len, reverse=True)
        self._run_folder = f"{run_folder}/"
        self._opened: dict[str, bool] = {}
        """Whether each file has only been read."""
        self._modules: set[str] = set()
        self._others_modules: dict[str, str] = {}
        self._others_libraries: set[str] = set()
        self._digests: dict[str, str] = {}
        self._unsent: dict[str, str] = {}

    def add(self, file: str) -> None:
        nearest = next((folder for folder in self._folders if file.startswith(folder)), self._root)
        if nearest == self._root and file not in self._digests and (digest := file_digest(file)):
            self._digests[file] = self._unsent[file] = digest

    def watch_opened(self) -> None:
        """From now on, note each file that Python opens. That slows it a little, for good."""

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and isinstance(arguments[0], str | os.PathLike):
                file = os.path.abspath(arguments[0])  # noqa: PTH100
                read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
                self._opened[file] = read and self._opened.get(file, True)
            elif event == "ctypes.dlopen" and os.sep in str(arguments[0]):
                self._opened[os.path.abspath(arguments[0])] = True  # noqa: PTH100

        sys.addaudithook(hook)

    def add_opened(self) -> None:
        """Add the data files and native libraries under the root, but no private or huge data."""
        mapped = mapped_code()
        libraries = set(mapped)
        for link in _links_under(self._root, LINK_DEPTH):
            target = os.path.realpath(link)
            behind = (
                file
                for file in filter(self._is_uninstalled, mapped)
                if f"{file}/".startswith(f"{target}/")
            )
            libraries.update(link + file.removeprefix(target) for file in behind)
        read = [file for file, only_read in list(self._opened.items()) if only_read]
        data = [file for file in read if not looks_private(file.removeprefix(self._root))]
        for file in [*data, *libraries]:
            ours = file.startswith(self._root) and not file.startswith(self._run_folder)
            if not (ours and Path(file).is_file()) or "/__pycache__/" in file:
                continue
            if file in libraries or Path(file).stat().st_size <= MAX_DATA_BYTES:
                self.add(file)

    def add_loaded(self, modules: Mapping[str, str], libraries: Iterable[str]) -> None:
        """Count what another process has loaded as this one's: that of an application."""
        self._others_modules |= modules
        self._others_libraries.update(libraries)
        for file in [*modules.values(), *libraries]:
            self.add(file)

    def take_new(self) -> dict[str, str]:
        """The digest of each file that was added or imported since the last call."""
        self._add_imported()
        new, self._unsent = self._unsent, {}
        return new

    def under_root(self) -> dict[str, str]:
        """The digest of each file under the suite's root, by its path from there."""
        self._add_imported()
        inside = sorted(file for file in self._digests if file.startswith(self._root))
        return {file.removeprefix(self._root): self._digests[file] for file in inside}

    def loaded(self, settings: Path | None) -> Loaded:
        """The modules and native libraries that are not an installed package's."""
        files = self._others_modules or module_files()
        return Loaded(
            {name: file for name, file in files.items() if self._is_uninstalled(file)},
            sorted(filter(self._is_uninstalled, self._others_libraries or mapped_code())),
            str(settings or ""),
        )

    def _is_uninstalled(self, file: str) -> bool:
        if file.startswith(self._root) and file in self._digests:
            return True
        if not file.startswith("/") or file.startswith(self._installed):
            return False
        return not os.path.realpath(file).startswith(self._installed)

    def _add_imported(self) -> None:
        if len(sys.modules) != len(self._modules):
            names = set(sys.modules)
            for name in names - self._modules:
                if file := file_of_module(sys.modules.get(name)):
                    self.add(os.path.abspath(file))  # noqa: PTH100 (links stay as they are)
            self._modules = names


def _links_under(folder: str, depth: int) -> Iterator[str]:
    """The symbolic links in a folder, outside hidden folders, Python environments and runs."""
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError:
        return
    if any(entry.name in ("pyvenv.cfg", "journal.jsonl") for entry in entries):
        return
    for entry in entries:
        if entry.is_symlink():
            yield entry.path
        elif depth and entry.is_dir():
            yield from _links_under(entry.path, depth - 1)
