"""Finds which changed package or variable carries a fault, by changing each back."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.backends import MASK_VARIABLES
from harness.diagnose.explain.group_search import curing_sets
from harness.diagnose.explain.symptoms import Symptom
from harness.kept.variables import keepable
from harness.runner.trials import Setting, Trials
from harness.stack.linking import layout_of, link_packages, site_path
from harness.stack.opening import Overlay, search_path
from harness.util.errors import UnavailableError

_PATHS = ("PYTHONPATH", "PYTHONHOME", "PATH", "VIRTUAL_ENV", *MASK_VARIABLES)


@dataclass(frozen=True)
class Carrier:
    name: str
    setting: str = ""
    """For a variable, the shell's words that give it the good stack's value."""
    proof: str = ""


def variable_carriers(symptom: Symptom, bad: Setting, good: Setting) -> Iterator[Carrier]:
    new, old = (side.context.stack.env for side in (bad, good))
    own = {*(name for s in (bad, good) for name in s.context.stack.own_variables)}
    own |= {*bad.context.fingerprint.env, *good.context.fingerprint.env}
    own &= keepable({**new, **old}).keys()
    changed = sorted(n for n in own if new.get(n) != old.get(n) and n not in _PATHS)

    def reverted(names: list[str]) -> Setting:
        return bad.with_variables({name: old.get(name) for name in names})

    for names in curing_sets(changed, lambda names: symptom.effect(reverted(names))):
        if proof := symptom.proof(reverted(names)):
            words = (f"{n}={shlex.quote(old[n])}" if n in old else f"unset {n}" for n in names)
            yield Carrier(" and ".join(f"${name}" for name in names), "; ".join(words), proof)


def package_carriers(
    trials: Trials, symptom: Symptom, bad: Setting, good: Setting
) -> Iterator[Carrier]:
    new, old = bad.context.fingerprint, good.context.fingerprint
    if new.python.split(".")[:2] != old.python.split(".")[:2] or good.context.stack.wrapper:
        return
    changed = [
        name for name, version in old.packages.items() if new.packages.get(name, version) != version
    ]
    if new.jax_digest != old.jax_digest and "jax" not in changed:
        changed.append("jax")
    plugin = new.plugin.get("name", "")
    if new.installed != old.installed and plugin in old.packages and plugin not in changed:
        changed.append(plugin)
    try:
        stacks = [side.context.stack for side in (good, bad) if changed]
        folders = [list(map(Path, layout_of(s.python, s.env).path)) for s in stacks]
    except UnavailableError:
        return

    def reverted(names: list[str]) -> Setting:
        # It is laid out as an environment, since Intel's wheels put libraries in its lib/.
        site = (prefix := trials.new_folder()) / site_path("3")
        link_packages(folders[0], names.__contains__, folders[1], site)
        libraries = search_path(prefix / "lib", bad.context.stack.env.get("LD_LIBRARY_PATH"))
        return bad.with_overlay(Overlay(site)).with_variables({"LD_LIBRARY_PATH": libraries})

    for names in curing_sets(changed, lambda names: symptom.effect(reverted(names))):
        yield Carrier(" and ".join(f"{n} {old.packages[n]} -> {new.packages[n]}" for n in names))
