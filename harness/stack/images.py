"""A stack's container image: finds its digest, and puts it in the store and takes it out again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.util import processes
from harness.util.cache import cache_key
from harness.util.errors import InputError, StackError, UnavailableError
from harness.util.files import located, sha256_of, write_text

TRANSFER_SECONDS = 3600
ARCHIVE = "image.tar"
_ENGINES = ("docker", "podman", "podman-hpc", "nerdctl")


@dataclass(frozen=True)
class Image:
    name: str
    """As the user gave it."""
    reference: str
    """What the wrapper is given: a file's path, or an engine's id, so that a tag may move on."""
    digest: str = ""
    """Empty for a folder, or for a name that only the wrapper can look up."""
    engine: Sequence[str] = ()
    """The command of the Docker or Podman that holds it."""


def engine_of(wrapper: Sequence[str]) -> list[str]:
    """The words before `run` in a wrapper that starts Docker or Podman; otherwise none."""
    before = list(wrapper[: wrapper.index("run")]) if "run" in wrapper else []
    return before if any(Path(word).name in _ENGINES for word in before) else []


def find_image(
    name: str, wrapper: Sequence[str], env: Mapping[str, str], root: Path, cache: Path
) -> Image:
    """An engine pulls the image only if it lacks it, as its `run` would. Raises StackError."""
    if engine := engine_of(wrapper):
        if not (digest := _id_in(engine, name, env)):
            pulled = processes.run([*engine, "pull", "--", name], TRANSFER_SECONDS, env)
            if not (digest := _id_in(engine, name, env)):
                raise StackError(f"The image {name} cannot be had: {pulled.last_error}")
        return Image(name, digest, digest, engine)
    if (path := located(name, root)).is_file():
        return Image(name, str(path.resolve()), _file_digest(path.resolve(), cache))
    require_file(name, root)
    return Image(name, str(path) if path.is_dir() else name)


def require_file(name: str, root: Path) -> None:
    """Raise InputError if an image is named as a file is, and there is none."""
    is_file = name.endswith((".sif", ".simg", ".sqsh")) and "://" not in name
    if is_file and not located(name, root).exists():
        raise InputError(f"There is no image {located(name, root)}. Check its name.")


def files_of(image: Image, env: Mapping[str, str], scratch: Path, cache: Path) -> dict[str, str]:
    """What to store of it, as a tree of one file. Raises UnavailableError."""
    if not image.digest:
        raise UnavailableError(
            f"the image {image.name} is no file, and is in no Docker or Podman. Pull it to a file."
        )
    if not image.engine:
        if _file_digest(file := Path(image.reference), cache) != image.digest:
            raise UnavailableError(f"{image.name} changed during the run")
        return {f"image{file.suffix}": image.reference}
    save = [*image.engine, "save", "-o", str(scratch / ARCHIVE), image.digest]
    if (done := processes.run(save, TRANSFER_SECONDS, env)).code != 0:
        raise UnavailableError(f"the image {image.name} cannot be saved: {done.last_error}")
    return {ARCHIVE: str(scratch / ARCHIVE)}


def stored_image(today: Image, digest: str, tree: Path, env: Mapping[str, str]) -> Image:
    """A stored image, for the wrapper that runs `today`. Raises UnavailableError."""
    file = next(tree.iterdir())
    if bool(today.engine) != (file.name == ARCHIVE):
        raise UnavailableError("its image was kept from another container runtime")
    if today.engine and not _id_in(today.engine, digest, env):
        done = processes.run([*today.engine, "load", "-i", str(file)], TRANSFER_SECONDS, env)
        if not _id_in(today.engine, digest, env):
            raise UnavailableError(f"its image cannot be loaded: {done.last_error}")
    return replace(today, reference=digest if today.engine else str(file), digest=digest)


def _id_in(engine: Sequence[str], name: str, env: Mapping[str, str]) -> str:
    """The id of an image that the engine has, or ''."""
    ask = [*engine, "image", "inspect", "--format={{.Id}}", "--", name]
    found = re.search(r"\b[0-9a-f]{64}\b", processes.run(ask, TRANSFER_SECONDS, env).stdout)
    return f"sha256:{found[0]}" if found else ""


def _file_digest(file: Path, cache: Path) -> str:
    """An image has gigabytes, so it is read again only when it has changed."""
    status = file.stat()
    noted = cache / "images" / cache_key(file, status.st_ino, status.st_size, status.st_ctime_ns)
    if not noted.exists():
        write_text(noted, f"sha256:{sha256_of(str(file))}")
    return noted.read_text()
