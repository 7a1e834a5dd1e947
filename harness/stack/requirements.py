"""Stages the packages that a suite needs and its stack lacks, beside the stack and not in it."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.shared.fingerprint import Fingerprint
from harness.stack.installing import PIP_SECONDS, pip_install, pip_of
from harness.stack.opening import Stack
from harness.util.cache import build_once, cache_key
from harness.util.errors import UnavailableError

# What is under test. A suite's requirements may never replace these.
UNDER_TEST = re.compile(r"jax(lib|-\w+-(plugin|pjrt))?|numpy|scipy|ml-dtypes|intel-.*|nvidia-.*")
RUNS_TESTS = {"pytest": ">=8.1", "pytest-benchmark": ">=4"}
PYTEST_REQUIREMENTS = tuple(name + bound for name, bound in RUNS_TESTS.items())


def unmet(requires: Sequence[str], fingerprint: Fingerprint) -> list[str]:
    """The requirements that the stack's own packages do not satisfy."""
    python = {
        "python_version": ".".join(fingerprint.python.split(".")[:2]),
        "python_full_version": fingerprint.python,
    }

    def is_met(requirement: Requirement) -> bool:
        if requirement.marker and not requirement.marker.evaluate(python):
            return True
        version = fingerprint.packages.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    return [text for text in requires if not is_met(Requirement(text))]


def can_run_tests(stack: Stack, fingerprint: Fingerprint) -> bool:
    """Whether the stack has pytest, or a pip that can stage it. A container may have neither."""
    has_pytest = not unmet(PYTEST_REQUIREMENTS, fingerprint)
    if stack.wrapper is None or has_pytest:
        return True
    return stack.run([*pip_of(stack, fingerprint.packages), "--version"], PIP_SECONDS).code == 0


def stage_packages(
    requires: Sequence[str], stack: Stack, fingerprint: Fingerprint, cache: Path, *, patient: bool
) -> Path | None:
    """Install what the stack lacks in a cache folder for PYTHONPATH, or return None if nothing.

    Unless `patient`, pip gives up in seconds. Raises UnavailableError if it fails.
    """
    needed = unmet(requires, fingerprint)
    if not needed:
        return None
    packages = fingerprint.packages
    # No plugin version in the key: tomorrow's build must find these with no network.
    others = [n for n in packages if not (UNDER_TEST.fullmatch(n) or n in RUNS_TESTS)]
    key = cache_key(needed, fingerprint.python.split(".")[:2], packages.get("numpy"), others)
    folder = cache / "packages" / key
    build_once(folder, lambda draft: _install(needed, stack, packages, draft, patient))
    return folder


def _install(
    needed: list[str], stack: Stack, packages: Mapping[str, str], target: Path, patient: bool
) -> None:
    def install(*arguments: str) -> None:
        # An offline run must give up in seconds; `harness fetch` can wait.
        haste = [] if patient else ["--retries=0", "--timeout=5"]
        try:
            pip_install(stack, packages, *haste, *arguments)
        except UnavailableError as error:
            raise UnavailableError(f"pip cannot stage {', '.join(needed)}: {error}") from None

    # `--target` alone would ignore what the stack has and bring a second NumPy, so pip first
    # says what it would add, and only that is installed.
    with stack.scratch() as scratch:
        pins, report = Path(scratch, "pins.txt"), Path(scratch, "report.json")
        fixed = [f"{n}=={v}" for n, v in packages.items() if UNDER_TEST.fullmatch(n)]
        fixed += [
            f"{n}=={packages[n]}"
            for n in RUNS_TESTS.keys() & packages.keys()
            if n + RUNS_TESTS[n] not in needed
        ]
        pins.write_text("\n".join(fixed))
        install("--dry-run", f"--report={report}", f"--constraint={pins}", *needed)
        chosen = [
            entry["download_info"]["url"]
            if entry.get("is_direct")
            else "{name}=={version}".format(**entry["metadata"])
            for entry in json.loads(report.read_text())["install"]
        ]
    if chosen:
        install("--no-deps", f"--target={target}", *chosen)
