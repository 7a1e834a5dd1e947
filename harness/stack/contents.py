"""Which files go into each tree of a kept stack.

A tree of libraries is laid out like a virtual environment, because native libraries find each other
by paths such as `$ORIGIN/../../..`. What differs between two installs of the same wheels is left
out, so that `harness fetch` can build the same tree again.
"""

import csv
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.shared.private_files import is_code, looks_private
from harness.stack.store import files_under
from harness.util import git

_NOT_KEPT = re.compile(
    # The installer's records, pip itself, and the harness, which is lent to every stack.
    r"[^/]+\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)"
    r"|(pip|pip-[^/]+-info|harness|jax_harness-[^/]+-info)/.*|_virtualenv\.(py|pth)"
    # What leads to the live folder of an editable install.
    r"|__editable__[^/]*|[^/]*editable[^/]*\.pth|[^/]+\.egg-link"
)


def site_path(version: str) -> str:
    """Where a tree's importable files are."""
    return f"lib/python{version}/site-packages"


def installed_files(folder: Path, version: str) -> dict[str, str]:
    """The tree of a folder that packages were installed into, with their files beside it."""
    site, editable = site_path(version), {info.name for info in editable_records(folder)}
    files = {
        f"{site}/{path}": file
        for path, file in files_under(folder)
        if not _NOT_KEPT.fullmatch(path)
        and path.partition("/")[0] not in editable
        and not _leads_outside(path, file)
    }
    for record in folder.glob("*.dist-info/RECORD"):
        lines = record.read_text(errors="surrogateescape").splitlines()
        for path, *_ in csv.reader(line for line in lines if line.startswith("../../../")):
            beside, inside = os.path.normpath(folder / path), os.path.normpath(f"{site}/{path}")
            wanted = not inside.startswith("..") and not inside.endswith(".pyc")
            if wanted and Path(beside).is_file() and not _leads_outside(inside, beside):
                files[inside] = beside
    return files


def _leads_outside(path: str, file: str) -> bool:
    """Whether it is a script, which names its interpreter, or a .pth file that names a folder."""
    if path.startswith("bin/"):
        with Path(file).open("rb") as stream:
            return stream.read(2) == b"#!"
    is_pth = path.endswith(".pth") and "/" not in path
    return is_pth and bool(re.search(rb"^(/|\.\.)", Path(file).read_bytes(), re.M))


def editable_records(folder: Path) -> Iterator[Path]:
    """The .dist-info folders of the editable installs, other than the harness's."""
    for file in sorted(folder.glob("*.dist-info/direct_url.json")):
        editable = json.loads(file.read_bytes()).get("dir_info", {}).get("editable")
        if editable and not _NOT_KEPT.fullmatch(f"{file.parent.name}/"):
            yield file.parent


def requirements_of(folder: Path) -> str:
    """The packages in the tree of this folder, as `name==version` with spaces between."""
    infos = set(folder.glob("*.dist-info")) - set(editable_records(folder))
    kept = [Distribution.at(i).metadata for i in infos if not _NOT_KEPT.fullmatch(f"{i.name}/")]
    pins = (f"{found['Name']}=={found['Version']}" for found in kept if "Version" in found)
    return " ".join(sorted(pin for pin in pins if re.fullmatch(r"\w[\w.-]*==\S+", pin)))


def copied_files(origins: Mapping[str, str], root: Path) -> dict[str, str]:
    """The tree of these files and folders, of which relative ones start at `root`."""
    files: dict[str, str] = {}
    for path, origin in origins.items():
        source = root / origin
        files |= dict(files_under(source, f"{path}/") if source.is_dir() else {path: str(source)})
    return {p: f for p, f in files.items() if not _NOT_KEPT.fullmatch(p.split("/", 3)[-1])}


def unfit_to_keep(files: Mapping[str, str]) -> set[str]:
    """The paths of a tree of copied files that git ignores, or that are data and look private."""
    ignored = git.ignored(files.values())
    return {
        path
        for path, file in files.items()
        if file in ignored or (not is_code(path) and looks_private(path))
    }


def import_path(module: str, file: str) -> str:
    """Where a module's file must lie, from a folder on sys.path, to be imported by that name."""
    name, parts = Path(file).name, module.split(".")
    return "/".join([*(parts if name.startswith("__init__.") else parts[:-1]), name])


def link_packages(
    folders: Sequence[Path], wanted: Callable[[str], bool], others: Sequence[Path], target: Path
) -> None:
    """Link the files of the wanted packages in `folders` into the site-packages folder `target`.

    Packages may share a folder, as all NVIDIA's do. It would hide the one that it stands in for, so
    it also gets the files that the unwanted packages have there in `others`.
    """
    for name, info in _installed(folders).items():
        for path in _files_of(info) if wanted(name) else ():
            _link(info.parent / path, target / path)
    shared = {entry.name for entry in target.glob("*") if not entry.is_symlink()}
    for name, info in _installed(others).items():
        for path in _files_of(info) if not wanted(name) else ():
            if path.partition("/")[0] in shared:
                _link(info.parent / path, target / path)


def _installed(folders: Sequence[Path]) -> dict[str, Path]:
    """The .dist-info folder of each package. The first of a name wins."""
    infos = [info for folder in folders for info in sorted(folder.glob("*.dist-info"))]
    return {canonicalize_name(info.name.partition("-")[0]): info for info in reversed(infos)}


def _files_of(info: Path) -> list[str]:
    """From its site-packages. A kept stack has no RECORD, so there its top folders must do."""
    read, stem = Distribution.at(info).read_text, info.name.partition("-")[0].lower()
    if record := read("RECORD"):
        paths = (row[0] for row in csv.reader(record.splitlines()) if row)
        return [p for p in paths if not (p.startswith(("/", "../../../../")) or "/bin/" in p[:13])]
    tops = {stem, *(read("top_level.txt") or "").split()} - {"nvidia"}
    if part := re.fullmatch(r"nvidia_(\w+?)(_cu\d+)?", stem):
        tops.add(f"nvidia/{part[1]}")
    return [*tops, *(f"{top}.py" for top in tops), f"{stem}.libs", info.name]


def _link(file: Path, link: Path) -> None:
    link = Path(os.path.normpath(link))
    if file.exists() and not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.normpath(file))
