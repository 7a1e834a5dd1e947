"""`harness init`: a first harness.toml, from the environments and tests in a folder."""

import os
import re
import sys
from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path

import tomlkit

from harness.config.loading import default_config
from harness.config.settings import BUNDLED, DEFAULT_STACK
from harness.report.facts import describe_stack
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack
from harness.stack.probing import probe
from harness.util.errors import InputError
from harness.util.files import shown

MAX_PYTHONS = 12

_LATER = """
# [gate]
# threshold = "5%"

# [jira]
# url = "https://jira.example.org"
# project = "JAX"
"""


def starter_config(folder: Path) -> tuple[str, list[str]]:
    """The file's text, and a line on each thing that was found."""
    stacks, defaults = dict(_stacks_in(folder)), default_config(folder)
    # The stack that a team wants to test is the one with its plugin.
    main = max(stacks, key=lambda python: stacks[python].backend != "cpu", default=sys.executable)
    document, found = tomlkit.document(), []
    document.add(tomlkit.comment("Written by `harness init`. docs/reference.md has every key."))
    if (stack := stacks.get(main)) and stack.backend != "auto":
        document["backend"] = stack.backend
        if own := stack.definition:
            keys = {"platform": own.platform} | ({"library": own.library} if own.library else {})
            document["backends"] = {own.name: keys}
    tables: dict[str, dict[str, str]] = {}
    for python, stack in stacks.items():
        name = DEFAULT_STACK if python == main else _free(Path(python).parents[1].name, tables)
        found.append(describe_stack(replace(stack, name=name)))
        if (name, python) != (DEFAULT_STACK, sys.executable):
            tables[name] = {"python": shown(Path(python), folder)}
    suites: dict[str, dict[str, list[str]]] = {}
    for tests in _test_folders(folder):
        name = _free(tests.name, {**defaults.suites, **defaults.tiers, **suites})
        suites[name] = {"paths": [tests.name]}
        found.append(f"Suite '{name}', in {tests.name}/. Add it to a tier once it passes")
    for key, table in (("stacks", tables), ("suites", suites)):
        if table:
            document[key] = table
    return tomlkit.dumps(document) + _LATER, found or ["No environment here has jax."]


def _stacks_in(folder: Path) -> Iterator[tuple[str, Fingerprint]]:
    """This Python, the active environment's, and those up to two folders down, if they have jax."""
    active = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    pythons = [Path(home, "bin", "python") for home in active if home]
    pythons += sorted([*folder.glob("*/bin/python"), *folder.glob("*/*/bin/python")])
    homes = {Path(sys.executable).parent: Path(sys.executable)}
    for file in pythons:
        homes.setdefault(file.parent, file)
    for python in map(str, list(homes.values())[:MAX_PYTHONS]):
        stack = Stack(DEFAULT_STACK, python, dict(os.environ))
        try:
            found = probe(stack, "auto", start=False).fingerprint
        except InputError:  # it has several plugins, and the user must choose
            found = probe(stack, "cpu", start=False).fingerprint
            found = Fingerprint(backend="auto", packages=found.packages)
        if "jax" in found.packages:
            yield python, found


def _test_folders(folder: Path) -> Iterator[Path]:
    for child in sorted(folder.glob("[!._]*/")):
        patterns = ("test_*.py", "*_test.py", "*/test_*.py", "*/*_test.py")
        if child != BUNDLED / "suites" and any(any(child.glob(p)) for p in patterns):
            yield child


def _free(wanted: str, taken: Container[str]) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", wanted.lower()).strip("-") or "own"
    while name in taken or name == DEFAULT_STACK:
        name = f"own-{name}"
    return name
