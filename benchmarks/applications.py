"""Signs applications off between two stacks: python -m benchmarks.applications OLD NEW APP...

OLD and NEW are interpreters, and each APP is as `--app` takes it, from the current folder. Each try
prints its verdict, and its cost in plain runs of the application. --plant puts a fault in NEW.
"""

import argparse
import json
import shlex
import shutil
import tempfile
from pathlib import Path

from benchmarks.common import HARNESS, timed
from harness.config.apps import parse_app
from harness.report import facts
from harness.results.run import Run, load_run
from harness.util.formatting import change

# Each is the new stack's sitecustomize. The first two act when the application saves its results.
_SLOWER = """
import time, numpy
save = numpy.savez
def slower(*arguments, **named):
    end = time.process_time() + {seconds}
    while time.process_time() < end:
        pass
    save(*arguments, **named)
numpy.savez = slower
"""
_WAITING = """
import time, numpy
save = numpy.savez
numpy.savez = lambda *arguments, **named: (time.sleep({seconds}), save(*arguments, **named))
"""
_TF32 = """
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
lower = mlir.lower_jaxpr_to_module
def products(operation):
    for block in (block for region in operation.regions for block in region.blocks):
        for inner in (inner.operation for inner in block.operations):
            yield from products(inner)
            if inner.name in ("stablehlo.dot_general", "stablehlo.multiply"):
                yield inner
def rounding(*arguments, **named):
    lowered = lower(*arguments, **named)
    with lowered.module.context, ir.Location.unknown():
        for product in list(products(lowered.module.operation)):
            for place, value in enumerate(list(product.operands)):
                if str(value.type).endswith(("xf32>", "<f32>")):
                    with ir.InsertionPoint(product):
                        product.operands[place] = stablehlo.reduce_precision(value, 8, 10)
    return lowered
mlir.lower_jaxpr_to_module = rounding
"""
PLANTS = {"none": "", "slower": _SLOWER, "waiting": _WAITING, "tf32": _TF32}


def sign_off(old: Path, new: Path, app: str, planted: str, options: list[str]) -> tuple[Run, float]:
    """The run, and its time over that of a plain run just before it."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "project")
        shutil.copytree(Path.cwd(), root, ignore=shutil.ignore_patterns("reports"))
        config = "[explain]\nautomatic = false\n"
        for name, python in (("old", old), ("new", new)):
            # Both import as much at their start, so that only the fault differs.
            text = planted if name == "new" else planted.strip().partition("\n")[0]
            (hook := Path(scratch, name)).mkdir()
            (hook / "sitecustomize.py").write_text(text)
            config += f"[stacks.{name}]\npython = {json.dumps(str(python))}\n"
            config += f"env.PYTHONPATH = {json.dumps(str(hook))}\n"
        (root / "harness.toml").write_text(config)
        plain = timed([old, *shlex.split(app)], root, codes=[0])
        options = [*options, "--from=old", "--to=new", "--out=../upgrade"]
        seconds = timed([*HARNESS, "upgrade", *options, "--app", app], root)
        return load_run(Path(scratch, "upgrade")), seconds / plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs=2, type=Path, metavar="PYTHON")
    parser.add_argument("apps", nargs="+", metavar="APP")
    parser.add_argument("--plant", choices=PLANTS, default="none")
    parser.add_argument("--seconds", type=float, default=0.1, help="that a slower plant adds")
    parser.add_argument("--tries", type=int, default=1)
    parser.add_argument("--budget", type=float, default=300, metavar="SECONDS")
    parser.add_argument("--untimed", action="store_true", help="only compare the results")
    arguments = parser.parse_args()
    old, new = (python.absolute() for python in arguments.pythons)
    planted = PLANTS[arguments.plant].format(seconds=arguments.seconds)
    for app in arguments.apps * arguments.tries:
        options = [f"--budget={arguments.budget}"]
        if arguments.untimed:
            options.append(f"apps/{parse_app(app, Path.cwd())[0]}::results")
        run, cost = sign_off(old, new, app, planted, options)
        verdicts = sorted({output.verdict for case in run.cases for output in case.outputs})
        timings = [
            f"{b.id.rpartition('::')[2]} {b.seconds or 0:.3g} s {change(b.ratio)} {b.verdict} "
            f"in {len(b.pairs)} pairs"
            for b in run.benchmarks
            if not b.advisory
        ]
        said = "; ".join([", ".join(verdicts), *timings, f"{cost:.1f} plain runs"])
        print(f"{facts.verdict(run)} {app} ({arguments.plant}): {said}", flush=True)
        for case in run.cases:
            print(f"  {case.message or case.unjudged or case.judged_by}", flush=True)


if __name__ == "__main__":
    main()
