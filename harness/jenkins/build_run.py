"""Finds the run of an earlier build, so that another build can accept it as the baseline."""

from dataclasses import replace
from pathlib import Path

from harness.jenkins.wheels import wheels_with_digests
from harness.results.folder import RESULTS
from harness.results.run import Run, load_head, load_run
from harness.util.errors import InputError


def run_of_build(number: int, backend: str, stack: str, folders: list[Path], wheels: Path) -> Run:
    """The build's run, naming the kept copies of its wheels: its workspace has others by now.

    Raises InputError if the run or its wheels are gone.
    """
    # The pipeline names a run STAMP-TIER-BACKEND-BUILD, with any stack before the backend.
    paths = sorted(p for folder in folders for p in folder.glob(f"*-{backend}-{number}/{RESULTS}"))
    found = [path for path in paths if stack in ("", load_head(path).stack.name)]
    if not found:
        raise InputError(
            f"{folders[0]} has no run of build {number} on {backend}. Give the number of a build "
            "of this job that ran a tier, and the backend and stack that it ran on."
        )
    run = load_run(found[-1])
    kept = wheels_with_digests(wheels, run.stack.installed)
    if run.stack.installed and not kept:
        raise InputError(
            f"{wheels} does not have the wheels of build {number}. Give the site that it ran on, "
            "or run the tier again and accept that build."
        )
    return replace(run, request=replace(run.request, install=list(map(str, kept))))
