"""Finds the plugins that JAX would find in this stack, and the libraries behind them."""

import ctypes
import hashlib
import importlib.metadata
import importlib.util
import os
import pkgutil
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.backends import BACKENDS
from harness.backends.base import Backend
from harness.backends.plugin import Plugin, registered_libraries
from harness.shared.fingerprint import BackendDefinition

LISTING_SECONDS = 120

# Some releases of JAX list these whether or not their plugins are installed.
_ALWAYS_LISTED = ("cpu", "cuda", "rocm", "tpu", "interpreter")


def candidates(
    asked: str, defined: Sequence[BackendDefinition], packages: Mapping[str, str]
) -> list[Backend]:
    """The backends that `asked` may mean. For a name that nothing has, all that there are.

    `auto` goes by what is installed, not by what starts, or a broken GPU stack would be tested as
    a CPU. So it means the CPU only if there is no plugin at all.
    """
    known = [*(Plugin(_located(d, packages)) for d in defined), *BACKENDS.values()]
    if named := [backend for backend in known if backend.name == asked]:
        return named
    found = {backend.name: backend for backend in _installed(known, packages)}
    chosen = [_of_platform(name, known, packages) for name in _platforms_chosen()[:1]]
    if asked != "auto":
        found = {backend.name: backend for backend in chosen} | found
        return [found[asked]] if asked in found else list(found.values())
    if chosen and (chosen[0].name in found or not found or isinstance(chosen[0], Plugin)):
        return chosen
    if not found and "gpu" in _platform_variables():
        return [BACKENDS["cuda"]]
    return list(found.values()) or [BACKENDS["cpu"]]


def _platform_variables() -> list[str]:
    given = ",".join(os.environ.get(name, "") for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"))
    return given.replace(",", " ").split()


def _platforms_chosen() -> list[str]:
    return [name for name in _platform_variables() if name.lower() not in ("cpu", "gpu")]


def _installed(known: Sequence[Backend], packages: Mapping[str, str]) -> list[Backend]:
    modules = plugin_modules()
    found = [
        backend
        for backend in known
        if backend.plugins(packages)
        or any(re.fullmatch(backend.plugin_modules, module) for module in modules)
        or (isinstance(backend, Plugin) and Path(backend.definition.library).is_file())
    ]
    platforms = [*registered_libraries(os.environ)]
    if any(name.startswith("libtpu") for name in packages):
        platforms.append("tpu")
    others = [m for m in modules if not any(re.fullmatch(b.plugin_modules, m) for b in known)]
    said = _registering() if others else ""
    for listed in re.findall(r"known backends: \[(.*?)\]", said)[-1:]:
        platforms += [name for name in re.findall(r"'(.+?)'", listed) if name not in _ALWAYS_LISTED]
    if not (found or platforms) and "plugin configuration error" in said:
        platforms = others  # one failed to load, so it will not start either
    return [*found, *(_of_platform(name, known, packages) for name in platforms)]


def _of_platform(name: str, known: Sequence[Backend], packages: Mapping[str, str]) -> Backend:
    for backend in known:
        if name in backend.platforms:
            return backend
    own = re.sub(r"[^\w-]+", "-", name.lower())
    return Plugin(_located(BackendDefinition(own, name), packages))


def plugin_modules() -> list[str]:
    """The last name of each module under `jax_plugins`, and of each entry point of that group."""
    spec = importlib.util.find_spec("jax_plugins")
    folders = list(spec.submodule_search_locations or []) if spec else []
    names = [module.name for module in pkgutil.iter_modules(folders)]
    names += [point.value for point in importlib.metadata.entry_points(group="jax_plugins")]
    return sorted({name.rpartition(".")[2] for name in names})


def _registering() -> str:
    """What JAX says as it loads its plugins. Asked for a platform that it lacks, it lists them."""
    command = [sys.executable, "-c", "import jax; jax.local_devices()"]
    env = {**os.environ, "JAX_PLATFORMS": "-", "JAX_PLATFORM_NAME": ""}
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(command, env=env, capture_output=True, timeout=LISTING_SECONDS)
        return os.fsdecode(done.stderr)
    return ""


def _located(definition: BackendDefinition, packages: Mapping[str, str]) -> BackendDefinition:
    """The definition with its library's full path, and the package that holds that."""
    given = definition.library or registered_libraries(os.environ).get(definition.platform, "")
    if not given:
        return definition
    places = (Path(folder, given).absolute() for folder in [*sys.path, "."])
    library = next(filter(Path.is_file, places), Path(given))
    owners = [
        re.sub(r"[-_.]+", "-", record.parent.name.partition("-")[0]).lower()
        for site in map(Path, sys.path)
        if library.is_relative_to(site) and not definition.packages
        for record in site.glob("*.dist-info/RECORD")
        if f"{library.relative_to(site)}," in record.read_text()
    ]
    owners = [name for name in owners if name in packages]
    return replace(definition, library=str(library), packages=definition.packages or owners)


def loaded_libraries() -> set[str]:
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return {line.split(None, 5)[5] for line in lines if " r-xp " in line and "/" in line}


def plugin_digest(library: str, loaded: Iterable[str]) -> str:
    """A digest of `library`; or if that is none or only settings, of the plugins in `loaded`."""
    files = [library] if library else []
    if not library or library.endswith(".json"):
        files += sorted(filter(_is_plugin, loaded))
    digest = hashlib.sha256()
    for file in files:
        with Path(file).open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:16] if files else ""


def _is_plugin(file: str) -> bool:
    try:
        return hasattr(ctypes.CDLL(file, os.RTLD_NOLOAD | os.RTLD_LAZY), "GetPjrtApi")
    except OSError:
        return False
