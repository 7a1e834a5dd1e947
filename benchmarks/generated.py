"""Runs the `generated` suite on several releases of JAX, and sums up what it found.

    python -m benchmarks.generated [--together N] [--seed N] PYTHON...

Each PYTHON is the interpreter of an environment with one release. Runs go to
reports/generated/, and one that is there already is only read again.
"""

import argparse
import json
import os
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import HARNESS, REPOSITORY, timed
from harness.results.run import load_run

_SEARCHES = {"mutated": "search", "enumerated": "enumerated", "costs": "growth"}
_VERSION = "from importlib.metadata import version; print(version('jaxlib'))"


def _run(python: str, out: Path, seed: int) -> Path:
    version = subprocess.check_output([python, "-c", _VERSION], text=True).strip()
    project = out / f"{version}-seed-{seed}"
    if not (project / "run" / "results.json").is_file() or load_run(project / "run").stopped:
        shutil.rmtree(project, ignore_errors=True)  # no saved finding may give it a head start
        project.mkdir(parents=True)
        (project / "harness.toml").write_text(f"[stacks.default]\npython = {json.dumps(python)}\n")
        command = [*HARNESS, "run", "generated", "--seed", seed, "--out", "run"]
        timed(command, project, os.environ | {"PYTHONPATH": str(REPOSITORY)})
    return project / "run"


def _summary(folder: Path) -> Iterator[str]:
    run = load_run(folder)
    yield f"jaxlib {run.stack.packages.get('jaxlib')} on {run.stack.hardware}: {run.verdict}"
    for name, stem in _SEARCHES.items():
        parts = [json.loads(file.read_text()) for file in folder.glob(f"generated/{stem}-*.json")]
        totals: Counter[str] = Counter()
        seeds: dict[str, list[str]] = defaultdict(list)
        for part in parts:
            totals.update(
                {k: part[k] for k in ("programs", "judged", "seconds", "shrinking_seconds")}
            )
            for identity, names in part["failed"].items():
                seeds[identity] += names
        if searching := totals["seconds"] - totals["shrinking_seconds"]:
            pairs = {pair for part in parts for pair in part["pairs"]}
            yield (
                f"  {name}: {totals['programs']:,} programs, {totals['judged']:,} judged, "
                f"{len(pairs)} combinations, in {totals['seconds']:.0f} s with "
                f"{totals['shrinking_seconds']:.0f} s of shrinking: "
                f"{totals['programs'] / searching:.1f} a second"
            )
        yield from (f"    {identity}: {' '.join(names)}" for identity, names in seeds.items())
    yield from (f"  {reason}" for reason in run.reasons)
    for case in run.cases:
        if case.outcome != "passed":
            yield f"  {case.outcome}: {case.id.rpartition('::')[2]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--together", type=int, default=1, metavar="N", help="runs at a time")
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    arguments = parser.parse_args()
    if missing := [python for python in arguments.pythons if not shutil.which(python)]:
        parser.error(f"{missing[0]} is no program. Give the path of an environment's bin/python.")
    pythons = [str(Path(shutil.which(python) or "").absolute()) for python in arguments.pythons]
    out = Path("reports/generated").absolute()
    with ThreadPoolExecutor(max(arguments.together, 1)) as pool:
        for folder in pool.map(lambda python: _run(python, out, arguments.seed), pythons):
            print("\n".join(_summary(folder)), flush=True)


if __name__ == "__main__":
    main()
