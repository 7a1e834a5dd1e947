"""The variables of a kept stack: what is recorded of them, and how they are made again."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.backends import MASK_VARIABLES
from harness.kept.store import Store, variables_digest
from harness.stack.opening import Stack, anchored, environment_after, search_path
from harness.stack.variables import variables_that_matter
from harness.util.credentials import is_harmless, is_secret

NAME = "kept"
_CALLERS = "{caller}"
"""In a search path that a set-up extended, the place of the caller's own entries."""
_PATH_IN_TEXT = re.compile(r"(?<![^\s:=,])/[^\s:,]+")


def keepable(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that are no secret, choose no device, and are not replaced by the trees."""
    return {
        name: value
        for name, value in env.items()
        if not (is_secret(name, value) or name in (*MASK_VARIABLES, "PYTHONPATH", "PYTHONHOME"))
    }


def harmless(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in keepable(env).items() if is_harmless(name, value)}


def left_by_setup(stack: Stack) -> dict[str, str]:
    """What a stack's config and set-up give its variables, without the caller's part."""
    left = {}
    for name in sorted(stack.own_variables & stack.env.keys()):
        value, callers = stack.env[name], stack.inherited.get(name, "")
        if name.endswith("PATH") and callers and f":{callers}:" in f":{value}:":
            value = f":{value}:".replace(f":{callers}:", f":{_CALLERS}:")[1:-1]
        left[name] = value
    return keepable(left)


def record(env: Mapping[str, str], store: Store) -> tuple[dict[str, str], str | None]:
    """The harmless variables, for a baseline; and if there are others, the store's name for all."""
    whole, shown = keepable(env), harmless(env)
    return shown, None if shown == whole else store.put_variables(whole)


def is_as_recorded(env: Mapping[str, str], shown: Mapping[str, str], digest: str | None) -> bool:
    return variables_digest(keepable(env)) == digest if digest else keepable(env) == shown


def recorded(
    shown: dict[str, str], digest: str | None, store: Store, todays: Mapping[str, str]
) -> dict[str, str] | None:
    """What `record` was given. None if the store lacks it, and today's variables differ."""
    if digest is None:
        return shown
    found = store.variables(digest)
    return keepable(todays) if not found and is_as_recorded(todays, shown, digest) else found


def moved_root(value: str, old: str, new: Path) -> str:
    """The value with each path under the folder `old` pointed at the same place under `new`."""

    def moved(match: re.Match[str]) -> str:
        inside = old and f"{match[0]}/".startswith(f"{old}/")
        return f"{new}{match[0].removeprefix(old)}" if inside else match[0]

    return _PATH_IN_TEXT.sub(moved, value)


@dataclass(frozen=True)
class KeptVariables:
    """Makes a kept stack's environment from a caller's, here or on a cluster's node."""

    setup: list[str]
    declared: dict[str, str]
    fingerprinted: dict[str, str]
    todays: dict[str, str]
    """What is never kept, from the stack under test: its secrets, and its choice of devices."""
    moved: dict[str, str]
    """For each folder that was kept, its copy in the store."""
    fallback_libraries: list[str]
    root: Path
    unset: list[str] = field(default_factory=list)
    source: tuple[str, Path] | None = None
    """The suite's live root and the copy of its kept source, if it is to run that."""

    def __call__(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Raises StackError if the set-up lines end the shell."""
        # A line that activates an environment may fail by now, and is no longer needed.
        lines = [f"{{ {line}\n}} || true" for line in self.setup if line]
        declared = {
            name: _with_callers(value, environ.get(name, ""))
            for name, value in self.declared.items()
        }
        env = environment_after(NAME, lines, self.todays | declared, environ, self.root)
        for name in (
            *keepable(variables_that_matter(env)),
            *self.unset,
            "PYTHONPATH",
            "PYTHONHOME",
        ):
            env.pop(name, None)
        env = anchored(env | self.fingerprinted | declared | self.todays, self.root)
        for name in {*self.fingerprinted, *declared, "PATH", "LD_LIBRARY_PATH"}:
            if name in env:
                env[name] = self._into_store(name, env[name])
        if self.fallback_libraries:
            own = env.get("LD_LIBRARY_PATH")
            env["LD_LIBRARY_PATH"] = search_path(own, *self.fallback_libraries)
        return env

    def kept_copy(self, path: str) -> str:
        """Where a file or folder is in the store; or if it was not kept, the path itself."""
        for origin in sorted(self.moved, key=len, reverse=True):
            if Path(path).is_relative_to(origin):
                copy = Path(self.moved[origin], Path(path).relative_to(origin))
                if copy.exists():
                    return str(copy)
        return path

    def _in_source(self, path: str) -> str:
        """Where the kept source has its own copy of a path; otherwise the path itself."""
        assert self.source
        copy = Path(moved_root(path, *self.source))
        return str(copy) if copy.exists() and copy.resolve() != Path(path).resolve() else path

    def _into_store(self, name: str, value: str) -> str:
        """Point each path at its kept copy. A search path goes on to the live folder."""

        def kept(match: re.Match[str]) -> str:
            copy, both = self.kept_copy(match[0]), name in ("PATH", "LD_LIBRARY_PATH")
            if self.source and copy == match[0]:
                copy = self._in_source(copy)
            return os.pathsep.join(dict.fromkeys([copy, match[0]])) if both else copy

        return _PATH_IN_TEXT.sub(kept, value)


def _with_callers(value: str, callers: str) -> str:
    if _CALLERS not in value:
        return value
    return search_path(*value.replace(_CALLERS, callers).split(os.pathsep))
