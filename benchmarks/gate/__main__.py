"""Counts each tool's verdicts on planted slowdowns: python -m benchmarks.gate

Every run is appended to a file, so it goes on from wherever it was stopped. The rows take turns,
so that a table which is cut short is still even.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.common import REPOSITORY
from benchmarks.gate.kernels import NAMES, UNITS
from benchmarks.gate.tools import TOOLS

RUNS = 3
OURS = ("kept", "kept-source", "stored")
# The slowdown in percent, and whether a load competes.
ROWS = [(0, False), (0, True), (10, False), (10, True)]
# One core's worth of work, on and off for 50 to 500 ms at a time.
LOAD = """
import os, random, time
parent = os.getppid()
while os.getppid() == parent:
    end = time.monotonic() + random.uniform(0.05, 0.5)
    while time.monotonic() < end: sum(range(1000))
    time.sleep(random.uniform(0.05, 0.5))
"""


@contextmanager
def competing(loaded: bool) -> Iterator[None]:
    loads = [subprocess.Popen([sys.executable, "-c", LOAD]) for _ in range(2 * loaded)]
    try:
        yield
    finally:
        for load in loads:
            load.kill()
            load.wait()


def kernels_for(tool: str, run: int, number: int | None) -> list[str]:
    """All twenty for the harness, and three for a peer. Fewer than all change from run to run."""
    number = number or (len(NAMES) if tool in OURS else 3)
    return sorted(NAMES[(number * run + place) * 7 % len(NAMES)] for place in range(number))


def read(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def prepared(tool: str, run: int, names: list[str]) -> Path:
    """One run of every row shares a baseline, recorded with no load. All the harness's runs do."""
    owner = "harness" if tool in OURS and len(names) == len(NAMES) else f"{tool}-{run}"
    folder = REPOSITORY / "reports" / "gate-benchmark" / f"{owner}-{len(names)}"
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        TOOLS[tool].prepare(folder, names)
        (folder / "ready").touch()
    return folder


def _applies(tool: str, slowdown: int, loaded: bool) -> bool:
    """Stored timings refuse a loaded machine, and an unchanged source is the tool `kept`."""
    return not ((tool == "stored" and loaded) or (tool == "kept-source" and not slowdown))


def measure(file: Path, tools: list[str], runs: int, kernels: int | None, deadline: float) -> None:
    done = {(r["tool"], r["slowdown"], r["loaded"], r["run"]) for r in read(file)}
    # Each run starts at another row, so that no row is always the nearest to its baseline.
    rows = [(*ROWS[(run + n) % len(ROWS)], run) for run in range(runs) for n in range(len(ROWS))]
    plan = [(tool, *row) for row in rows for tool in tools if _applies(tool, *row[:2])]
    for tool, slowdown, loaded, run in (key for key in plan if key not in done):
        if time.monotonic() > deadline:
            return
        names = kernels_for(tool, run, kernels)
        folder = prepared(tool, run, names)
        with competing(loaded):
            started = time.perf_counter()
            verdicts = TOOLS[tool].compare(folder, names, UNITS + UNITS * slowdown // 100)
            seconds = round(time.perf_counter() - started, 1)
        key = {"tool": tool, "slowdown": slowdown, "loaded": loaded, "run": run}
        with file.open("a") as lines:
            print(json.dumps({**key, "seconds": seconds, "verdicts": verdicts}), file=lines)
        print(key, dict(Counter(verdicts.values())), f"{seconds} s", file=sys.stderr)


def table(records: list[dict[str, Any]]) -> Iterator[str]:
    yield "| Change | Tool | Runs | Regression | Pass | Inconclusive | Seconds a verdict |"
    yield "|---|---|---|---|---|---|---|"
    for slowdown, loaded in ROWS:
        for tool in TOOLS:
            key = (tool, slowdown, loaded)
            if not (runs := [r for r in records if (r["tool"], r["slowdown"], r["loaded"]) == key]):
                continue
            counts = Counter(verdict for run in runs for verdict in run["verdicts"].values())
            total = counts.total()
            shares = [
                f"{counts[verdict]}/{total} ({counts[verdict] / total:.1%})"
                for verdict in ("regression", "pass", "inconclusive")
            ]
            change = (f"+{slowdown}%" if slowdown else "none") + (", loaded" if loaded else "")
            seconds = sum(run["seconds"] for run in runs) / total
            yield f"| {change} | {tool} | {len(runs)} | {' | '.join(shares)} | {seconds:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, default=Path(__file__).with_name("runs.jsonl"))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--runs", type=int, default=RUNS, help="for each row; 0 prints the table")
    parser.add_argument("--kernels", type=int, choices=range(1, len(NAMES) + 1), help="in a run")
    parser.add_argument("--minutes", type=float, default=1e9, help="start no run after this")
    parser.add_argument("--record", action="store_true", help="only record the harness's baseline")
    arguments = parser.parse_args()
    if arguments.record:
        prepared("stored", 0, kernels_for("stored", 0, None))
        return
    deadline = time.monotonic() + 60 * arguments.minutes
    measure(arguments.file, arguments.tools, arguments.runs, arguments.kernels, deadline)
    print("\n".join(table(read(arguments.file))))


if __name__ == "__main__":
    main()
