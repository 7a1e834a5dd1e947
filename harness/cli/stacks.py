"""The stacks that flags name: one of the config's, a Python, or either with `--env` or a wheel."""

import argparse
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.config.settings import DEFAULT_STACK, Config
from harness.results.run import DerivedStack, Request
from harness.stack.wheels import find_wheels
from harness.util.cache import cache_key
from harness.util.credentials import is_secret
from harness.util.errors import InputError, suggest
from harness.util.files import located
from harness.util.text import name_of


@dataclass(frozen=True)
class ChosenStacks:
    """These are fields of a Request."""

    stack: str
    against: str = ""
    stacks: dict[str, DerivedStack] = field(default_factory=dict)
    against_install: list[str] = field(default_factory=list)


def variable(text: str) -> tuple[str, str]:
    """The argparse type of `--env`."""
    name, equals, value = text.partition("=")
    if not (equals and re.fullmatch(r"(?a)[A-Za-z_]\w*", name.strip())):
        raise argparse.ArgumentTypeError("must be NAME=VALUE, such as JAX_ENABLE_X64=1")
    if is_secret(name := name.strip(), value):
        raise argparse.ArgumentTypeError(
            f"would store {name} in the run's record, and it may be a secret. Export it instead"
        )
    return name, value


def choose_stacks(config: Config, stack: str, against: str, env: dict[str, str]) -> ChosenStacks:
    """`env` is for `stack` alone, so that it can be paired with itself. Raises InputError."""
    chosen = _named(config, "--stack", stack or DEFAULT_STACK, {})
    wheels = _wheels_at(config, against)
    if wheels:
        other = chosen
    else:
        other = _named(config, "--against", against, {}) if against else ChosenStacks("")
    chosen = _named(config, "--stack", stack or DEFAULT_STACK, env)
    return replace(
        chosen, against=other.stack, stacks=chosen.stacks | other.stacks, against_install=wheels
    )


def with_variables(config: Config, request: Request, against: str, env: dict[str, str]) -> Request:
    """The request, with these variables added to its stack."""
    own = request.stacks.get(request.stack, DerivedStack(request.stack))
    chosen = choose_stacks(config, own.python or own.base, against, own.env | env)
    return replace(request, **vars(chosen))


def python_at(text: str) -> Path | None:
    """The Python that a path names: itself, or that of an environment's folder."""
    path = located(text.strip(), Path.cwd())
    found = (file for file in (path, path / "bin" / "python") if os.path.isfile(file))  # noqa: PTH113
    return next((file for file in found if os.access(file, os.X_OK)), None)


def _named(config: Config, flag: str, text: str, env: dict[str, str]) -> ChosenStacks:
    """A stack that is not the config's gets a name of its own, and so a history of its own."""
    if (name := name_of(text)) in config.stacks:
        derived = DerivedStack(name, env=env)
    elif python := python_at(text):
        home = python.parent.parent.name if python.parent.name == "bin" else python.name
        name = f"{re.sub(r'[^a-z0-9.]+', '-', home.lower()).strip('.-')}-{cache_key(python)[:4]}"
        derived = DerivedStack(DEFAULT_STACK, str(python), env)
    elif os.sep in text:
        raise InputError(f"{flag} {text} is no Python. Give the path of a bin/python.")
    else:
        where = config.file or "harness.toml"
        raise InputError(f"{where} has no [stacks.{name}]. {suggest(name, config.stacks)}")
    if env:
        name += f"+env-{cache_key(sorted(env.items()))[:4]}"
    return ChosenStacks(name, stacks={name: derived} if env or derived.python else {})


def _wheels_at(config: Config, text: str) -> list[str]:
    if not text or name_of(text) in config.stacks or python_at(text):
        return []
    path = located(text.strip(), Path.cwd())
    is_wheels = path.suffix == ".whl" or os.path.isdir(path)  # noqa: PTH112 (a long name raises)
    return list(map(str, find_wheels([path], "--against"))) if is_wheels else []
