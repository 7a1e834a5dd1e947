"""Which files go into each tree of a kept stack.

A tree of libraries is laid out like a virtual environment, because native libraries find each other
by paths such as `$ORIGIN/../../..`. What differs between two installs of the same wheels is left
out, so that `harness fetch` can build the same tree again.
"""

import csv
import json
import os
import re
from collections.abc import Iterator, Mapping
from importlib.metadata import Distribution
from pathlib import Path

from harness.kept.store import files_under
from harness.shared.private_files import is_code, looks_private
from harness.stack.linking import site_path
from harness.util import git

_NOT_KEPT = re.compile(
    # The installer's records, pip itself, and the harness, which is lent to every stack.
    r"[^/]+\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)"
    r"|(pip|pip-[^/]+-info|harness|jax_harness-[^/]+-info)/.*|_virtualenv\.(py|pth)"
    # What leads to the live folder of an editable install.
    r"|__editable__[^/]*|[^/]*editable[^/]*\.pth|[^/]+\.egg-link"
)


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
        for path, *_ in csv.reader(line for line in lines if line.startswith("../")):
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
