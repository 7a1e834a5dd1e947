"""Explains and bisects real faults: python -m benchmarks.explain [NAME...]

It needs a package index. Each result is added to a file, and the table shows the last of each.
"""

import argparse
import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import HARNESS, REPOSITORY, timed
from benchmarks.explain.faults import FAULTS, Fault
from harness.config.loading import load_config
from harness.diagnose.bisect.releases import index_versions
from harness.diagnose.bisect.versions import BaseStack
from harness.results.run import load_run
from harness.stack.opening import open_stack
from harness.stack.probing import probe

WORK = REPOSITORY / "reports" / "explain-benchmark"
_GIT = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org"]
_BUILDING = threading.Lock()

Row = dict[str, Any]


def python_with(jax: str) -> str:
    """The interpreter of an environment that has this release, as `harness bisect` builds it."""
    config = load_config(folder=WORK)
    stack = open_stack(config, "default")
    base = BaseStack(config, stack, probe(stack, "cpu", start=False).fingerprint, WORK / "builds")
    with _BUILDING:
        return index_versions(base, "jax", "0.4.1", jax).build(jax).python


def project(name: str, source: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=WORK))
    (folder / "pytest.ini").touch()
    (folder / "test_fault.py").write_text(source)
    return folder


def explain(name: str, fault: Fault) -> Row:
    folder = project(name, fault.source)
    sides = {"default": fault.bad, "good": fault.good}
    stacks = (f"stacks.{s}.python = {json.dumps(python_with(v))}\n" for s, v in sides.items() if v)
    (folder / "harness.toml").write_text("".join(stacks) + "gate.budget = 20\n")
    against = ["--against=good"] if fault.good else []
    timed([*HARNESS, "run", "test_fault.py", "--out=run", *against], folder)
    seconds = timed([*HARNESS, "explain", "run"], folder, codes=[0])
    run = load_run(folder / "run")
    cause = next(
        filter(None, [*(c.cause for c in run.cases), *(b.cause for b in run.benchmarks)]), None
    )
    if cause is None:
        return {"summary": "It did not go wrong."}
    found = {key: vars(cause)[key] for key in ("summary", "layer", "operation", "switch", "cures")}
    return {**found, "script": bool(cause.script), "seconds": round(seconds)}


def bisect(folder: Path, *arguments: str) -> Row:
    seconds = timed([*HARNESS, "bisect", "test_fault.py", "--out=bisect", *arguments], folder)
    record = json.loads((folder / "bisect" / "bisect.json").read_text())
    return {"summary": record["summary"], "steps": len(record["steps"]), "seconds": round(seconds)}


def bisect_releases(name: str) -> Row:
    ends = ["--good=0.4.26", "--bad=0.10.2"]
    return bisect(project("bisect", FAULTS[name].source), "--package=jax", *ends)


def bisect_commits() -> Row:
    """The 41st of 64 commits gives a function half as much work again."""
    test = (
        "import jax, model\n\ndef test_step(jax_benchmark):\n    jax_benchmark(model.step, 1.0)\n"
    )
    folder = project("commits", test)
    repository = folder / "repository"
    subprocess.run([*_GIT, "init", "--quiet", repository], check=True)
    for number in range(1, 65):
        count = 30_000 if number >= 41 else 20_000
        loop = f"jax.lax.fori_loop(0, {count}, lambda _, y: jax.numpy.sin(y), x)"
        (repository / "model.py").write_text(
            f"import jax  # {number}\nstep = jax.jit(lambda x: {loop})\n"
        )
        for step in (["add", "."], ["commit", "-qm", str(number)], ["tag", f"n{number}"]):
            subprocess.run([*_GIT, *step], cwd=repository, check=True)
    found = bisect(folder, "--repo=repository", "--good=n1", "--bad=n64")
    for number in (40, 41):
        commit = subprocess.check_output(
            [*_GIT, "rev-parse", f"n{number}"], cwd=repository, text=True
        )
        found["summary"] = found["summary"].replace(commit.strip(), f"number {number}")
    return found


BISECTIONS = {
    "bisect_releases_for_a_failure": lambda: bisect_releases("xla_49176_rows_moved_in_place"),
    "bisect_releases_for_a_slowdown": lambda: bisect_releases("jax_40150_slow_scalar_carries"),
    "bisect_commits_for_a_slowdown": bisect_commits,
}


def table(rows: dict[str, Row]) -> Iterator[str]:
    yield "| Fault | Bad | Good | Layer | Operation | Narrowest cure | Script | Seconds |"
    yield "|---|---|---|---|---|---|---|---|"
    explained = {name: rows[name] for name in FAULTS if "layer" in rows.get(name, {})}
    for name, row in explained.items():
        fault = FAULTS[name]
        layer = row["layer"] if row["layer"] == fault.layer else f"**{row['layer'] or 'none'}**"
        cells = [name, fault.bad, fault.good, layer, row["operation"], row["switch"][4:]]
        yield f"| {' | '.join(cells)} | {'yes' if row['script'] else 'no'} | {row['seconds']} |"
    if found := list(explained.values()):
        right = sum(row["layer"] == FAULTS[name].layer for name, row in explained.items())
        yield (
            f"\nOf {len(found)}: the expected layer in {right}, a cure in "
            f"{sum(bool(row['cures']) for row in found)}, a script in "
            f"{sum(row['script'] for row in found)}; a median of "
            f"{median(row['seconds'] for row in found):.0f} s."
        )
    yield from (f"{name}: {rows[name]}" for name in rows if name not in explained)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the start of a fault's name")
    parser.add_argument("--file", type=Path, default=Path(__file__).with_name("results.jsonl"))
    parser.add_argument("--jobs", type=int, default=1, help="failures at once")
    parser.add_argument("--table", action="store_true", help="only print the table")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    starts = () if arguments.table else tuple(arguments.names or [""])
    names = [name for name in (*FAULTS, *BISECTIONS) if name.startswith(starts)]

    def measure(name: str) -> None:
        row = explain(name, FAULTS[name]) if name in FAULTS else BISECTIONS[name]()
        with arguments.file.open("a") as file:
            print(json.dumps({"name": name, **row}), file=file)
        print(name, row, flush=True)

    failures = [name for name in names if name in FAULTS and not FAULTS[name].is_slowdown]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(measure, failures))
    for name in [name for name in names if name not in failures]:
        measure(name)
    lines = map(json.loads, arguments.file.read_text().splitlines())
    print("\n".join(table({row.pop("name"): row for row in lines})))


if __name__ == "__main__":
    main()
