"""Scores the suites on real faults: python -m benchmarks.escaped [NAME...]

On a release that has each fault, it runs `ops` or `features`, and if they miss it, the searches of
`generated`. The faults' own scripts are left out. A failure counts if it fits the fault's pattern,
and passes on a release without the fault. It needs a package index. Runs go to
reports/escaped/, and one that is there already is only read again.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from benchmarks.common import HARNESS, REPOSITORY, timed
from benchmarks.escaped.faults import FAULTS, Fault
from benchmarks.explain.__main__ import WORK as BUILDS
from benchmarks.explain.__main__ import python_with
from harness.analysis.known import program_in
from harness.results.folder import JOURNAL
from harness.results.run import FAILING, load_run
from harness.shared.signature import headline
from suites.generated.mutated.seeds import WITHOUT_ECOSYSTEM

WORK = REPOSITORY / "reports" / "escaped"
SEARCH = "suites/generated/test_search.py"
TESTS = {
    "all": "",
    "costs": "::test_cost_search",
    "upgrade": "::test_cost_search",
    "upgrade-of-mutants": "::test_mutant_cost_search",
}


@dataclass(frozen=True)
class Found:
    text: str
    seconds: float
    """From the start of the run."""
    script: Path | None = None


def run(name: str, stacks: dict[str, str], arguments: list[str], seconds: float) -> Path:
    """The folder of a run of the harness, in a new project that has these releases as stacks."""
    project = WORK / name
    if not (project / "run" / "results.json").is_file() or load_run(project / "run").stopped:
        shutil.rmtree(project, ignore_errors=True)  # no saved finding may give it a head start
        project.mkdir(parents=True)
        lines = (f"stacks.{s}.python = {json.dumps(python_with(v))}\n" for s, v in stacks.items())
        (project / "harness.toml").write_text("".join(lines) + "explain.automatic = false\n")
        variables = {"PYTHONPATH": str(REPOSITORY), "HARNESS_SEARCH_SECONDS": str(seconds)}
        variables[WITHOUT_ECOSYSTEM] = "1"
        timed([*HARNESS, *arguments, "--out=run"], project, os.environ | variables)
    return project / "run"


def findings(folder: Path) -> Iterator[Found]:
    """Its failures, whether they are known or not, and its slowdowns."""
    result, ends = load_run(folder), _ends(folder)
    first: dict[str, float] = {}
    tallies = [json.loads(file.read_text()) for file in _tallies(folder)]
    start = min((tally["started"] for tally in tallies), default=0)
    for tally in sorted(tallies, key=lambda tally: tally["started"]):
        for identity, seconds in tally["found_after"].items():
            first.setdefault(tally["failed"][identity][0], tally["started"] + seconds)
    for case in result.cases:
        name = case.id.rpartition("[")[2][:-1]
        if case.outcome not in (*FAILING, "known-failure"):
            continue
        if program := program_in(case.message):
            text = f"{headline(case.message).partition('program: ')[2]} {program}"
            seconds = first[name] - start if name in first else result.duration
            yield Found(text, seconds, folder / "generated" / f"{name}.py")
        elif not case.id.startswith(SEARCH):
            yield Found(case.id, ends[case.id])
    for benchmark in result.benchmarks:
        script = folder / "generated" / f"slower-{benchmark.id.rpartition('[')[2][:-1]}.py"
        if benchmark.verdict == "regression" and script.exists():
            outline = script.read_text().partition("\n")[0][2:]
            yield Found(f"{benchmark.ratio:.0f} times slower: {outline}", result.duration)


def _tallies(folder: Path) -> list[Path]:
    kinds = ("search", "enumerated", "growth")
    return [file for kind in kinds for file in folder.glob(f"generated/{kind}-*.json")]


def _ends(folder: Path) -> dict[str, float]:
    """The seconds of testing until each case's first attempt had ended."""
    ends: dict[str, float] = {}
    seconds = 0.0
    for record in map(json.loads, (folder / JOURNAL).read_text().splitlines()):
        if "duration" in record:
            seconds += record["duration"]
            ends.setdefault(record["id"], seconds)
    return ends


def by_search(fault: Fault, options: argparse.Namespace) -> Found | None:
    if not fault.finding:
        return None
    name, stacks = f"{fault.bad}-seed-{options.seed}-{fault.search}", {"default": fault.bad}
    arguments = ["run", SEARCH + TESTS[fault.search]]
    if fault.search.startswith("upgrade"):
        stacks["old"] = fault.good
        arguments = ["upgrade", arguments[1], "--from=old", "--to=default"]
    folder = run(name, stacks, [*arguments, f"--seed={options.seed}"], options.seconds)
    for found in sorted(findings(folder), key=lambda found: found.seconds):
        if re.search(fault.finding, found.text) and _passes_on(fault.good, found.script):
            return found
    return None


def _passes_on(release: str, script: Path | None) -> bool:
    if not (release and script):
        return True
    return subprocess.run([python_with(release), script], capture_output=True).returncode == 0


def by_fixed_tests(name: str, fault: Fault, options: argparse.Namespace) -> Found | None:
    if not fault.cases:
        return None
    suite, (file, _, start) = fault.cases.split("/")[1], fault.cases.partition("::")
    label, targets = (name, [file, "-k", start]) if options.quick else (suite, [suite])
    folder = run(f"{fault.bad}-{label}", {"default": fault.bad}, ["run", *targets], options.seconds)
    failed = [found for found in findings(folder) if found.text.startswith(fault.cases)]
    if not failed:
        return None
    again = ["run", *(found.text for found in failed)]
    mended = load_run(run(f"{fault.good}-{name}", {"default": fault.good}, again, options.seconds))
    passed = {case.id for case in mended.cases if case.outcome == "passed"}
    return next((found for found in failed if found.text in passed), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the start of a fault's name")
    parser.add_argument("--seconds", type=float, default=600, help="of the whole search")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--quick", action="store_true", help="of the fixed tests, run only the fault's"
    )
    options = parser.parse_args()
    chosen = {n: f for n, f in FAULTS.items() if n.startswith(tuple(options.names or [""]))}
    if not chosen:
        parser.error(f"No fault has such a name. They are {', '.join(FAULTS)}.")
    BUILDS.mkdir(parents=True, exist_ok=True)
    print("| Fault | Report | Release | Found after | As |\n|---|---|---|---|---|")
    score = 0
    for name, fault in chosen.items():
        hit = by_fixed_tests(name, fault, options) or by_search(fault, options)
        outcome = f"{hit.seconds:.0f} s | `{hit.text}`" if hit else "Not found |"
        if hit and fault.search.startswith("upgrade") and Version(fault.good) > Version(fault.bad):
            outcome += f", but only against {fault.good}, which is later: not counted"
        else:
            score += bool(hit)
        print(f"| `{name}` | {fault.report} | {fault.bad} | {outcome} |", flush=True)
    print(f"\nFound {score} of {len(chosen)}.")


if __name__ == "__main__":
    main()
