"""`harness upgrade` between two real stacks: python -m benchmarks.upgrades OLD NEW [TARGET...]

OLD and NEW are interpreters. A stack and a copy of it, with --tries, count false rejections.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.common import HARNESS, REPOSITORY, timed
from harness.report import facts
from harness.results.run import load_run, save_run
from harness.util.formatting import interval


def publish(folder: Path, out: Path, pythons: dict[str, Path]) -> None:
    """Keep the record, its logs and its pages, without this machine's paths and name."""
    private = {str(python.parent.parent): f"envs/{name}" for name, python in pythons.items()}
    private |= {str(folder.parent): ".", f"{REPOSITORY}/": ""}
    run = load_run(folder)
    assert run.against and run.upgrade
    new, old = replace(run.stack, host=""), replace(run.against, host="")
    save_run(replace(run, stack=new, against=old, upgrade=replace(run.upgrade, old=old)), folder)
    shutil.rmtree(out, ignore_errors=True)
    for name in ["results.json", *(case.log for case in run.cases if case.log)]:
        text = (folder / name).read_text()
        for secret, public in private.items():
            text = text.replace(secret, public)
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text)
    timed([*HARNESS, "report", out], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs=2, type=Path, metavar="PYTHON")
    parser.add_argument("targets", nargs="*", default=["features"], metavar="TARGET")
    parser.add_argument("--tries", type=int, default=1)
    parser.add_argument("--budget", type=float, metavar="SECONDS")
    parser.add_argument("--publish", type=Path, metavar="DIR", help="for the last try's report")
    arguments = parser.parse_args()
    pythons = dict(zip(("old", "new"), (p.absolute() for p in arguments.pythons), strict=True))
    stacks = "".join(f"[stacks.{n}]\npython = {json.dumps(str(p))}\n" for n, p in pythons.items())
    for _ in range(arguments.tries):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            budget = (
                f"[gate]\nbudget = {arguments.budget}\n" if arguments.budget is not None else ""
            )
            (root / "harness.toml").write_text(stacks + budget)
            command = ["upgrade", "--from=old", "--to=new", "--out=upgrade", *arguments.targets]
            seconds = timed([*HARNESS, *command], root)
            run = load_run(root / "upgrade")
            verdicts = dict(Counter(benchmark.verdict for benchmark in run.benchmarks))
            print(f"{facts.verdict(run)} in {seconds:.0f} s: {facts.tally(run.cases)}; {verdicts}")
            for found in run.benchmarks:
                if found.verdict not in ("pass", "improved"):
                    bounds = interval(found.low, found.high)
                    print(f"  {found.verdict} {bounds} {found.id} {found.reason}")
            if arguments.publish:
                publish(root / "upgrade", arguments.publish.absolute(), pythons)


if __name__ == "__main__":
    main()
