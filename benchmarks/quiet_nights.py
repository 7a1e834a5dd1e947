"""Searches unchanged stacks night after night: python -m benchmarks.quiet_nights PYTHON...

Each stack gets a baseline, and then every night should pass. With --plant, one more night has a
wrong einsum laid over the stack, and should fail.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from harness.report.facts import tally
from harness.results.run import load_run

SEARCH = "suites/generated/test_search.py"
BENCHMARK = """
import jax
def test_small(jax_benchmark): jax_benchmark(jax.jit(abs), jax.numpy.ones(3))
"""
PLANT = """
import sys
if sys.orig_argv[1].endswith("server.py"):
    import jax
    right = jax.numpy.einsum
    def doubled_when_compiled(*a, **k):
        return right(*a, **k) * (1 + any(isinstance(x, jax.core.Tracer) for x in a))
    jax.numpy.einsum = doubled_when_compiled
"""


def nights(python: Path, folder: Path, count: int, seconds: float, *, plant: bool) -> None:
    (folder / "plant").mkdir(parents=True, exist_ok=True)
    (folder / "plant" / "sitecustomize.py").write_text(PLANT)
    (folder / "test_small.py").write_text(BENCHMARK)
    config = f'gate = {{processes = 3, store = "store"}}\nstacks.default.python = "{python}"\n'

    def harness(*arguments: str) -> None:
        command = [sys.executable, "-m", "harness", *arguments]
        env = os.environ | {"HARNESS_SEARCH_SECONDS": str(seconds)}
        with (folder / "log").open("a") as log:
            subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log, check=False)

    (folder / "harness.toml").write_text(config)
    if not (folder / "baselines").exists():
        harness("baseline", "record", "test_small.py")
    for night in range(count + plant):
        name = f"night-{len(list(folder.glob('reports/night-*'))) + 1}"
        if night == count:
            name += "-planted"
            (folder / "harness.toml").write_text(
                f'{config}stacks.default.env.PYTHONPATH = "{folder / "plant"}"'
            )
        harness("run", SEARCH, f"--out=reports/{name}")
        run = load_run(folder / "reports" / name)
        jax = run.stack.packages["jax"]
        print(
            f"jax {jax}, {name}: {run.verdict} in {run.duration:.0f} s; {tally(run.cases)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", type=Path, metavar="PYTHON")
    parser.add_argument("--nights", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=180, help="of each night's search")
    parser.add_argument("--plant", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("reports/quiet-nights"))
    given = parser.parse_args()
    for python in given.pythons:
        folder = given.out.absolute() / python.absolute().parents[1].name
        nights(python.absolute(), folder, given.nights, given.seconds, plant=given.plant)


if __name__ == "__main__":
    main()
