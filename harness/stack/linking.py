"""Finds a stack's installed packages, and links some of them into a folder of their own."""

import csv
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.shared.messages import Layout
from harness.stack.decoding import decode
from harness.stack.opening import boot_command
from harness.util import processes
from harness.util.errors import UnavailableError

LAYOUT_SECONDS = 120


def layout_of(python: str, env: Mapping[str, str], cwd: Path | None = None) -> Layout:
    """Where a Python imports from. Raises UnavailableError."""
    with tempfile.NamedTemporaryFile("r") as output:
        command = boot_command(python, "harness.worker.layout", output.name)
        done = processes.run(command, LAYOUT_SECONDS, env, cwd)
        if done.code != 0:
            raise UnavailableError(f"its Python did not say where it is: {done.last_error}")
        layout: Layout = decode(output.read())
    return layout


def site_path(version: str) -> str:
    """Where a tree's importable files are."""
    return f"lib/python{version}/site-packages"


def link_packages(
    folders: Sequence[Path], wanted: Callable[[str], bool], others: Sequence[Path], target: Path
) -> None:
    """Link the files of the wanted packages in `folders` into the site-packages folder `target`.

    Packages may share a folder, as all NVIDIA's do. It would hide the one that it stands in for, so
    it also gets the files that the unwanted packages have there in `others`.
    """
    for name, info in _installed(folders).items():
        if wanted(name):
            for path in _files_of(info):
                _link(info.parent / path, target / path)
    shared = {entry.name for entry in target.glob("*") if not entry.is_symlink()}
    for name, info in _installed(others).items():
        if not wanted(name):
            for path in _files_of(info):
                if path.partition("/")[0] in shared:
                    _link(info.parent / path, target / path)


def _installed(folders: Sequence[Path]) -> dict[str, Path]:
    """The .dist-info folder of each package. The first of a name wins."""
    infos = [info for folder in folders for info in sorted(folder.glob("*.dist-info"))]
    return {canonicalize_name(info.name.partition("-")[0]): info for info in reversed(infos)}


def _files_of(info: Path) -> list[str]:
    """A package's files, from site-packages; or its top folders, if it has no RECORD."""
    read, stem = Distribution.at(info).read_text, info.name.partition("-")[0].lower()
    if record := read("RECORD"):
        paths = (row[0] for row in csv.reader(record.splitlines()) if row)
        # Scripts, and whatever lies outside the environment, are left out.
        return [p for p in paths if not re.match(r"/|(\.\./){4}|(\.\./)+bin/", p)]
    tops = {stem, *(read("top_level.txt") or "").split()} - {"nvidia"}
    if part := re.fullmatch(r"nvidia_(\w+?)(_cu\d+)?", stem):
        tops.add(f"nvidia/{part[1]}")
    return [*tops, *(f"{top}.py" for top in tops), f"{stem}.libs", info.name]


def _link(file: Path, link: Path) -> None:
    link = Path(os.path.normpath(link))
    if file.exists() and not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.normpath(file))
