"""The command that runs a case again with the same stack, device, x64 setting and seed."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from harness.backends.plugin import LIBRARIES_VARIABLE
from harness.config.settings import DEFAULT_STACK
from harness.results.run import Request
from harness.shared.ids import file_of
from harness.stack.variables import variables_that_matter
from harness.util.credentials import scrub
from harness.util.files import shown
from harness.workflows.inputs import Criteria, Inputs

_FINDING = ("JAX_PLATFORMS", LIBRARIES_VARIABLE)


class Reproducer:
    def __init__(self, inputs: Inputs, criteria: Criteria) -> None:
        request, stack = inputs.request, criteria.stack
        self.request, self.cwd = request, Path(request.cwd)
        # What the stack's config sets, the command gets from there too.
        self._variables = variables_that_matter(inputs.environ)
        if stack.definition and stack.backend not in inputs.config.backends:  # `auto` found it
            self._variables |= {k: inputs.environ[k] for k in _FINDING if k in inputs.environ}
        self._variables["JAX_ENABLE_X64"] = str(int(stack.x64))
        self._options = ["--backend", stack.backend, "--seed", str(request.seed)]
        if request.compile_for:
            self._options += ["--compile-for", request.compile_for]
        if criteria.size != "small":
            self._options += ["--size", criteria.size]
        if request.site:  # its modules are part of the stack
            self._options += ["--site", request.site]
        if (name := _as_given(request, request.stack)) != DEFAULT_STACK:
            self._options += ["--stack", name]
        if derived := request.stacks.get(request.stack):
            self._options += [f"--env={name}={value}" for name, value in derived.env.items()]
        against = request.against and _as_given(request, request.against)
        if wheels := list(map(Path, request.against_install)):
            against = shown(wheels[0].parent if wheels[1:] else wheels[0], self.cwd)
        self._against = ["--against", against] if against else []
        for wheel in request.install:
            self._options += ["--install", shown(Path(wheel), self.cwd)]
        file = inputs.config.file
        if file and file != self.cwd / "harness.toml":
            self._options += ["--config", str(file)]

    def timing_command(self, target: str) -> str:
        return " ".join([self.command(target), *map(shlex.quote, self._against)])

    def command(self, target: str, mask: Mapping[str, str] | None = None) -> str:
        variables = {**self._variables, **(mask or {})}
        settings = [f"{name}={shlex.quote(scrub(value))}" for name, value in variables.items()]
        app = self.request.apps.get(file_of(target))
        words = [
            "harness",
            "run",
            target,
            *([f"--app={app.command}"] if app else []),
            *self._options,
        ]
        return " ".join([*settings, shlex.join(words)])


def _as_given(request: Request, name: str) -> str:
    """What `--stack` or `--against` was given for a stack."""
    derived = request.stacks.get(name)
    return derived.python or derived.base if derived else name
