"""Asks a stack, in a process of its own, what it holds and whether its backend computes."""

import json
import platform
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.backends import BACKENDS, backend_of, platform_env
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import ProbeFacts
from harness.stack.decoding import decode
from harness.stack.opening import Stack, boot_command
from harness.stack.variables import variables_that_matter
from harness.util import processes
from harness.util.credentials import scrub
from harness.util.errors import InputError, suggest

PROBE_SECONDS = 180
TOOL_SECONDS = 30

_FIXED = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclass(frozen=True)
class Probe:
    fingerprint: Fingerprint
    error: str
    """Why the backend does not compute, or ''."""
    stderr: str
    """Where a plugin that does not load gives its reason. Healthy ones write here too."""
    site: Path | None
    """The folder that holds jax/."""
    missing_libraries: list[str]
    idle_plugins: Sequence[str] = ()


def probe(stack: Stack, backend: str, *, start: bool = True) -> Probe:
    """Fingerprint the stack. Without `start`, only its packages are read, which needs no GPU.

    Raises InputError if `auto` cannot choose a backend, or the stack has none of that name.
    """
    facts, stderr = _run_probe(stack, backend, "all" if start else "packages", {})
    if not facts.stack.backend and backend == "auto":
        choices = " or ".join(f"--backend {name}" for name in [*facts.candidates, "cpu"])
        raise InputError(
            f"Stack '{stack.name}' has several plugins, so `auto` cannot choose. Give {choices}."
        )
    if not facts.stack.backend:
        names = {"auto", *BACKENDS, *facts.candidates, *(own.name for own in stack.backends)}
        raise InputError(f"--backend cannot be '{backend}'. {suggest(backend, names)}")

    def tool(*command: str) -> str:  # whatever its status: dpkg fails if one package is unknown
        present = stack.wrapper or shutil.which(command[0], path=stack.env.get("PATH"))
        return stack.run(command, TOOL_SECONDS).stdout if present else ""

    kind = backend_of(facts.stack)
    found = kind.fingerprint(facts.stack, stack.env, tool, stderr)
    runtime = {"runtime": facts.runtime} if facts.runtime and found.backend != "cpu" else {}
    env = {name: scrub(value) for name, value in variables_that_matter(stack.env).items()}
    if found.definition:  # only the bundled backends' masks are known for what they are
        env.pop(found.definition.mask, None)
    found = replace(
        found, name=stack.name, toolkit=found.toolkit | runtime, env=env, host=platform.node()
    )
    if stack.wrapper and stack.wrapper.image:
        found = replace(found, image=stack.wrapper.image.digest)
    if start and not facts.error and kind.may_be_exclusive(tool):  # with MPS it is not
        found = replace(found, exclusive=try_on_device(stack, found, "second-process").code != 0)
    site = Path(facts.site) if facts.site else None
    failed_to_load = "cannot open shared object" in stderr
    missing = kind.missing_libraries(site, tool) if site and failed_to_load else []
    return Probe(found, facts.error or "", stderr, site, missing, facts.idle_plugins)


def device_fault(stack: Stack, fingerprint: Fingerprint, mask: Mapping[str, str]) -> str:
    """Why a fresh process cannot compute on the device any more, or '' if it can."""
    env = {**platform_env(fingerprint, stack.env), **mask, "JAX_PLATFORMS": fingerprint.platform}
    facts, _ = _run_probe(stack, fingerprint.backend, "device", env)
    left, had = len(facts.stack.devices), len(fingerprint.devices)
    return facts.error or (
        f"{left} of its {had} devices are left" if not mask and left < had else ""
    )


def try_on_device(
    stack: Stack, fingerprint: Fingerprint, action: str, mask: Mapping[str, str] | None = None
) -> processes.Finished:
    """Run one of the actions of worker/assumptions.py."""
    command = boot_command(stack.python, "harness.worker.assumptions", fingerprint.backend, action)
    env = {**stack.env, **platform_env(fingerprint, stack.env), **(mask or {}), **_FIXED}
    return stack.run(command, PROBE_SECONDS, env)


def _run_probe(
    stack: Stack, backend: str, depth: str, env: Mapping[str, str]
) -> tuple[ProbeFacts, str]:
    """The probe's last message, whose `error` says how it died if it did, and its stderr."""
    defined = json.dumps(list(map(vars, stack.backends)))
    with stack.scratch() as folder:
        (output := folder / "facts.jsonl").touch()
        arguments = (str(output), backend, depth, defined)
        command = boot_command(stack.python, "harness.worker.probe", *arguments)
        done = stack.run(command, PROBE_SECONDS, {**stack.env, **env, **_FIXED})
        lines = output.read_text().split("\n")[:-1]
    facts = decode(lines[-1]) if lines else ProbeFacts(Fingerprint(backend=backend))
    said = f": {done.last_error}" if done.stderr.strip() else ""
    died = f"the stack's Python {processes.describe_exit(done.code)}{said}"
    return replace(facts, error=died) if facts.error is None else facts, done.stderr
