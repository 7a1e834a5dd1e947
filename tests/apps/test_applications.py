"""Applications on the real jax, through the command line."""

import json
import shutil

import pytest

from harness.results.run import load_run

FIT = """
import os, sys, time
import jax, jax.numpy as jnp, numpy as np

started = time.time()
data = np.loadtxt("data.txt", np.float32)

@jax.jit
def fit(x):
    smooth = jnp.tanh(x)
    return jnp.cumsum(smooth * x)

result = fit(data)
time.sleep(float(os.environ.get("WAIT", 0)))
print(f"total {result[-1]:.6f} after {time.time() - started:.3f} s")
np.save("fit.npy", result)
open(sys.argv[1], "w").write("spoilt")
"""
CHAOS = """
import jax, numpy as np

step = lambda x, _: (3.9 * x * (1 - x),) * 2
np.save("orbit.npy", jax.jit(lambda: jax.lax.scan(step, np.float32(0.3), None, 300)[1])())
"""
# A compiler that is wrong, or only rounds differently, by the share in ERROR.
COMPILER = """
import os, re, sys
import jax
from jax._src import compiler
from jaxlib.mlir import ir

real = compiler.compile_or_get_cached

def planted(match):
    name, operation, kind = match.groups()
    return (
        f"%r{name} = {operation} : {kind}\\n"
        f"%c{name} = stablehlo.constant dense<{1 + float(os.environ['ERROR'])}> : {kind}\\n"
        f"%{name} = stablehlo.multiply %r{name}, %c{name} : {kind}"
    )

def compile_wrongly(backend, module, *rest, **named):
    pattern = rf"%(\\w+) = (stablehlo.{os.environ['OPERATION']} [^:]*) : (tensor<\\w*f32>)"
    text = re.sub(pattern, planted, module.operation.get_asm(enable_debug_info=False))
    return real(backend, ir.Module.parse(text, module.context), *rest, **named)

if float(os.environ["ERROR"]):
    compiler.compile_or_get_cached = compile_wrongly
"""
CONFIG = """
[stacks.old]
env = { PYTHONPATH = "planted", OPERATION = "tanh", ERROR = "0" }
[stacks.waiting]
env = { WAIT = "0.3" }
[stacks.wrong]
env = { PYTHONPATH = "planted", OPERATION = "tanh", ERROR = "1e-3" }
[stacks.rounding]
env = { PYTHONPATH = "planted", OPERATION = "subtract", ERROR = "1.2e-7" }
[stacks.sloppy]
env = { PYTHONPATH = "planted", OPERATION = "subtract", ERROR = "1e-3" }
[explain]
automatic = false
"""


@pytest.fixture
def lab(real):
    real.write("fit.py", FIT)
    real.write("chaos.py", CHAOS)
    real.write("planted/sitecustomize.py", COMPILER)
    real.write("planted/planted-1.dist-info/METADATA", "Name: planted\nVersion: 1")
    real.write("harness.toml", CONFIG)
    real.write("data.txt", "0.123456 0.654321 0.777777 1.414213")
    real.write("../checkpoint", "real")
    real.fit = f"fit.py {real.root.parent / 'checkpoint'}"
    return real


def verdicts(done):
    return {output.name: output.verdict for output in done.cases["results"].outputs}


def test_an_upgrade_compares_results_and_times_what_processor_time_hides(lab):
    before = {*lab.root.rglob("*")}
    out = lab.root.parent / "runs" / "upgrade"
    done = lab.harness(
        "upgrade", "--from=default", "--to=waiting", "--app", lab.fit, "--budget=0", "--out", out
    )
    done.folder = out
    assert (done.code, done.outcomes) == (1, {"results": "passed"}), done.out
    assert verdicts(done) == {
        "fit.npy": "identical",
        "printed: total #": "identical",
        "printed: total # after #": "too-sensitive",
        str(lab.root.parent / "checkpoint"): "not-compared",
    }
    timings = {b.id: b.verdict for b in done.run.benchmarks}
    assert list(timings) == [f"apps/fit::{p}" for p in ("import", "compile", "execution", "total")]
    assert timings["apps/fit::execution"] == "regression"
    assert [b.id for b in done.run.benchmarks if b.quantity != "run time"] == ["apps/fit::compile"]
    assert (lab.root.parent / "checkpoint").read_text() == "real"
    assert {*lab.root.rglob("*")} == before


def test_changed_results_are_traced_to_their_line_with_none_of_the_users_data(lab):
    done = lab.run("apps/fit::results", "--app", lab.fit, "--stack=wrong", "--against=old")
    assert (done.code, verdicts(done)["fit.npy"]) == (1, "changed"), done.out
    assert "<polyline" in (done.folder / "report.html").read_text()
    assert "--app=fit.py" in done.cases["results"].reproduce
    lab.harness("explain", done.folder)
    cause = done.cases["results"].cause
    assert (cause.layer, cause.operation, cause.line) == ("compiler", "tanh", "fit.py:10"), cause
    assert cause.workaround == "ERROR=0"
    script = (done.folder / cause.script).read_text()
    saved = [json.loads(f.read_text()) for f in done.folder.glob("outputs/fit/old/programs/*.json")]
    assert not any(program["inputs"][0]["data"] in script for program in saved)


def test_a_baseline_judges_chaos_by_its_programs_with_no_old_stack(lab):
    lab.write(
        "harness.toml", CONFIG + '[gate]\nkeep_stack = false\n[apps.chaos]\ncommand = "chaos.py"'
    )
    done = lab.harness("baseline", "record", "apps/chaos::results")
    assert done.code == 0, done.out
    (baseline,) = lab.root.glob("baselines/*.json")
    assert baseline.stat().st_size < 10_000
    done = lab.run("apps/chaos::results", "--stack=rounding")
    assert (done.code, verdicts(done)) == (0, {"orbit.npy": "too-sensitive"}), done.out
    assert "by 1 compiled program" in done.out
    done = lab.run("apps/chaos::results", "--stack=sloppy")
    assert (done.code, verdicts(done)) == (1, {"orbit.npy": "changed"}), done.out
    for tree in lab.root.parent.rglob("trees"):
        shutil.rmtree(tree)
    assert lab.run("apps/chaos::results", "--stack=rounding").code == 3


def test_unseeded_data_in_a_programs_constants_is_no_change(lab):
    source = (
        "import jax, numpy\nx = numpy.random.rand(9)\nprint(jax.jit(lambda y: x @ (x * y))(2.0))"
    )
    lab.write("draws.py", source)
    done = lab.run("apps/draws::results", "--app=draws.py", "--against=default")
    assert done.code == 0 and "only the new compiler was checked" in done.out, done.out


def test_what_a_benchmark_returns_is_compared(lab):
    test = "import jax\ndef test_x(jax_benchmark):\n    jax_benchmark(jax.jit(jax.lax.tanh), 0.3)"
    lab.write("test_x.py", test)
    done = lab.run("test_x.py", "--stack=wrong", "--against=old", "--budget=0")
    assert done.code == 1, done.out
    (output,) = done.cases["test_x"].outputs
    assert output.verdict == "changed" and output.spread is not None
    assert done.run.benchmarks[0].ratio


def test_a_benchmarks_changed_result_is_no_pass_against_a_baseline(real):
    source = """
        import itertools, jax, os, pytest
        @pytest.mark.benchmark(timer=itertools.count().__next__)
        def test_x(benchmark):
            benchmark.pedantic(jax.jit(lambda x: x * float(os.getenv("GAIN", 4))), (0.3,), rounds=3)
    """
    real.write("test_x.py", source)
    real.write("harness.toml", "[gate]\nprocesses = 3\nbudget = 0\nkeep_stack = false")
    assert real.harness("baseline", "record", "test_x.py").code == 0
    done = real.run("test_x.py", GAIN="3")
    assert (done.code, done.cases["test_x"].outputs[0].verdict) == (1, "changed")


def test_an_error_a_crash_a_hang_and_no_use_of_the_device_are_outcomes(project):
    commands = {
        "error": "python -c 'raise KeyError(7)' | cat",
        "crash": "python -c 'import os; os.abort()'; true",
        "hang": "sleep 60",
        "idle": "python -c 'import jax; print(1)'",
    }
    tables = [
        f'[apps.{name}]\ncommand = "{command}"\ntimeout = {0.2 if name == "hang" else 60}\n'
        for name, command in commands.items()
    ]
    project.write("harness.toml", "".join(tables) + f"[tiers.mine]\napps = {list(commands)}")
    cases = {case.suite: case for case in load_run(project.run("mine").folder).cases}
    assert {name: (case.outcome, case.message[:41]) for name, case in cases.items()} == {
        "apps/error": ("failed", "KeyError: 7"),
        "apps/crash": ("crashed", "The process was killed by SIGABRT in <mod"),
        "apps/hang": ("timeout", "No result after 0.2 s"),
        "apps/idle": ("failed", "It ran no JAX program on the cpu backend."),
    }


def test_having_compared_nothing_is_no_pass(lab):
    lab.write("silent.py", "import jax\njax.jit(abs)(1.0)")
    alone = lab.run("apps/silent::results", "--app=silent.py")
    assert alone.code == 3
    assert "nothing to compare its results with" in alone.out
    paired = lab.run("apps/silent::results", "--app=silent.py", "--against=default")
    assert paired.code == 3
    assert "nothing was compared" in paired.out


def test_a_script_with_no_tests_is_not_run_as_one(project):
    project.write("train.py", "open('left', 'w')")
    done = project.run("train.py")
    assert done.code == 2
    assert '--app "train.py"' in done.err
    assert not (project.root / "left").exists()


def test_a_write_that_the_mirror_refuses_is_no_failure_of_the_stack(project):
    project.fork_workers = False
    refusing = """
        from harness.apps.worker import kernel
        def refuse(): raise OSError("forbidden here")
        kernel.unshare_mounts = refuse
    """
    project.write("../site/sitecustomize.py", refusing)
    project.write("train.py", f"open('{project.root.parent}/checkpoint', 'w')")
    done = project.run("apps/train::results", "--app=train.py")
    assert (done.code, done.outcomes) == (3, {"results": "not-run"}), done.out
    assert "no mount namespace (forbidden here)" in done.cases["results"].message
    project.write("train.py", "raise OSError(13, 'Permission denied', '/dev/dri/renderD128')")
    assert project.run("apps/train::results", "--app=train.py").code == 1
