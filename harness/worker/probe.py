"""The probe: reports what a stack holds, and whether its backend computes."""

import base64
import csv
import gc
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.backends import backend_of
from harness.backends.base import Backend
from harness.backends.plugin import Plugin
from harness.shared.digests import file_digest
from harness.shared.fingerprint import BackendDefinition, Fingerprint
from harness.shared.messages import ProbeFacts, encode
from harness.worker import discovery
from harness.worker.device import backend_here, check_device


def main(output: str, asked: str, depth: str, defined: str) -> None:
    """Write ProbeFacts to `output`. `depth` is `packages` (no device), `device` or `all`.

    `defined` is a JSON list of the config's backends.
    """
    gc.disable()  # it only slows jax's import, and this process ends at once
    definitions = [BackendDefinition(**fields) for fields in json.loads(defined)]
    with Path(output).open("w", buffering=1) as file:
        for facts in _probe(asked, depth, definitions):
            file.write(encode(facts))
    sys.stderr.flush()
    os._exit(0)  # every run waits for the probe, so jax is not torn down


def _probe(asked: str, depth: str, defined: list[BackendDefinition]) -> Iterator[ProbeFacts]:
    if depth == "device":
        yield from _start(ProbeFacts(Fingerprint(backend=asked)), backend_here(asked), depth)
        return
    facts = _installed(asked)
    found = discovery.candidates(asked, defined, facts.stack.packages)
    if len(found) != 1 or asked not in ("auto", found[0].name):
        yield replace(_with(facts, backend=""), candidates=[b.name for b in found], error="")
        return
    if (asked, found[0].name) == ("auto", "cpu"):
        facts = replace(facts, idle_plugins=discovery.plugin_modules())
    definition = found[0].definition if isinstance(found[0], Plugin) else None
    yield (facts := _with(facts, backend=found[0].name, definition=definition))
    if depth == "packages":
        yield replace(facts, error="")
    elif definition and definition.library and not Path(definition.library).is_file():
        yield replace(facts, error=f"there is no file {definition.library}")
    else:
        backend = backend_of(facts.stack)
        platform = backend.platform(facts.stack.packages)
        # One platform alone: given a list, JAX passes over CUDA when it sees no GPU.
        os.environ.update(backend.platform_env(platform, os.environ), JAX_PLATFORMS=platform)
        yield from _start(facts, backend, depth)


def _with(facts: ProbeFacts, **fields: Any) -> ProbeFacts:
    return replace(facts, stack=replace(facts.stack, **fields))


def _start(facts: ProbeFacts, backend: Backend, depth: str) -> Iterator[ProbeFacts]:
    try:
        import jax

        before = discovery.loaded_libraries()
        yield (facts := _with(facts, platform=os.environ["JAX_PLATFORMS"]))
        try:
            devices = jax.local_devices()
        except RuntimeError as error:  # the plugin may have registered another name
            name = backend.platform(facts.stack.packages, str(error))
            if depth != "all" or name == facts.stack.platform:
                raise
            jax.config.update("jax_platforms", name)
            yield (facts := _with(facts, platform=name))
            devices = jax.local_devices()
        facts = _with(facts, startup=_uninstalled_modules())
        kinds = [str(device.device_kind) for device in devices]
        facts = _with(facts, devices=kinds, x64=bool(jax.config.values["jax_enable_x64"]))
        facts = replace(facts, runtime=" ".join(str(devices[0].client.platform_version).split()))
        if definition := facts.stack.definition:
            definition = replace(definition, on_cpu=str(devices[0].platform).lower() == "cpu")
        if depth == "all" and backend.name != "cpu":
            loaded = discovery.loaded_libraries() - before
            digest = discovery.plugin_digest(definition.library if definition else "", loaded)
            facts = _with(facts, definition=definition, library_digest=digest)
        yield facts
        yield replace(facts, error=check_device(backend.name, every=True))
    except Exception as error:
        yield replace(facts, error=f"{type(error).__name__}: {error}")


def _packages() -> dict[str, str]:
    found: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        # Parsing each package's whole description would take longer than the rest together.
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        name, version = (re.search(rf"^{key}: *(\S+)", text, re.M) for key in ("Name", "Version"))
        if name and version:
            found.setdefault(re.sub(r"[-_.]+", "-", name[1]).lower(), version[1])
    return dict(sorted(found.items()))


def _uninstalled_modules() -> dict[str, str]:
    """A digest of each top-level module that has been imported, and that no version speaks for.

    Such are `sitecustomize`, and a plugin that is on PYTHONPATH or is installed as editable.
    """
    homes = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    skipped = [Path(__file__).parents[1], *map(Path, homes)]
    # Wheels can also be installed in a folder on PYTHONPATH, beside other modules.
    installed = {
        Path(entry, row[0])
        for entry in set(sys.path) - set(homes)
        for record in Path(entry).glob("*.dist-info/RECORD")
        for row in filter(None, csv.reader(record.read_text(errors="replace").splitlines()))
    }
    digests = defaultdict(list)
    for name, module in sorted(sys.modules.items()):
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        if not file or top == "jax" or Path(file) in installed:  # jax has a digest of its own
            continue
        if top.endswith("customize") or not any(map(Path(file).is_relative_to, skipped)):
            digests[top].append(file_digest(file))
    return {top: hashlib.sha256("".join(d).encode()).hexdigest()[:12] for top, d in digests.items()}


def _installed(backend: str) -> ProbeFacts:
    """The packages, a digest of jax's source, and its files that differ from pip's record."""
    stack = Fingerprint(backend=backend, python=platform.python_version(), packages=_packages())
    spec = importlib.util.find_spec("jax")
    if spec is None or spec.origin is None:
        return ProbeFacts(stack)
    folder = Path(spec.origin).parent.parent
    hashes = {}
    for path in sorted((folder / "jax").rglob("*.py")):
        digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest())
        hashes[path.relative_to(folder).as_posix()] = "sha256=" + digest.decode().rstrip("=")
    recorded = {
        row[0]: row[1]
        for record in folder.glob("jax-*.dist-info/RECORD")
        for row in csv.reader(record.read_text().splitlines())
        if row and row[0].startswith("jax/") and row[0].endswith(".py")
    }
    names = hashes.keys() | recorded.keys() if recorded else set()
    modified = sorted(name for name in names if hashes.get(name) != recorded.get(name))
    source = hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:12]
    return ProbeFacts(replace(stack, jax_digest=source, jax_modified=modified), str(folder))
