"""Captures on the real jax: making one, and replaying it without the application."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from harness.config.settings import BUNDLED
from harness.results.capture import load_capture
from tests.apps.test_applications import COMPILER
from tests.conftest import Project

APP = """
import multiprocessing, os, sys, threading
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax, jax.numpy as jnp, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

SECRET = np.linspace(0.123, 0.987, 32, dtype=np.float32)

def donating(x): return jnp.tanh(x) * SECRET
def sharded(x): return x - x.sum()
def chaotic(x): return jax.lax.fori_loop(0, 3000, lambda _, x: 3.9 * x * (1 - x), x)
def calling(x): return jax.pure_callback(np.sin, x, x)
def threaded(x): return x / 3
def forked(x): return x * 7
def child(): jax.jit(forked)(SECRET)

if __name__ == "__main__":
    (process := multiprocessing.get_context("spawn").Process(target=child)).start()
    jax.jit(donating, donate_argnums=0)(jax.device_put(SECRET + 1))
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("m",)), PartitionSpec("m"))
    jax.jit(sharded)(jax.device_put(SECRET, rows))
    jax.jit(chaotic)(SECRET)
    jax.jit(calling)(SECRET)
    (thread := threading.Thread(target=jax.jit(threaded), args=[SECRET])).start()
    thread.join(), process.join()
"""
SECRET = np.linspace(0.123, 0.987, 32, dtype=np.float32).tobytes()


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    maker = Project(tmp_path_factory.mktemp("maker"))
    maker.write("lab.py", APP)
    done = maker.harness("capture", "--app=lab.py", "--out=capture")
    assert done.code == 0, done.err
    assert "holds your data" in done.out
    maker.write("v2/lab.py", "")
    assert "by another command" in maker.harness("capture", "--app=v2/lab.py", "--out=capture").err
    return maker.root / "capture"


def held(folder):
    with zipfile.ZipFile(folder / "data.zip") as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_a_capture_is_replayed_with_none_of_the_application_and_runs_no_code(real, captured):
    shutil.copytree(captured, real.root / "sent")
    real.write("sent/conftest.py", "open('ran', 'w')")
    real.write("sent/test_evil.py", "open('ran', 'w')")
    real.write("planted/sitecustomize.py", COMPILER)
    wrong = ["--env=PYTHONPATH=planted", "--env=OPERATION=tanh", "--env=ERROR=1e-3"]
    real.env["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    done = real.run("sent", "-k", "program", *wrong)
    assert {name: done.outcomes[f"program[{name}]"] for name in [
        "donating", "sharded", "chaotic", "calling", "threaded", "forked"
    ]} == {
        "donating": "failed",
        "sharded": "passed",
        "chaotic": "passed",
        "calling": "skipped",
        "threaded": "passed",
        "forked": "passed",
    }  # fmt: skip
    assert "called at lab.py:19" in done.cases["program[donating]"].message
    assert "of the time: it uses the result of a host callback" in done.out
    assert not list(real.root.rglob("ran"))
    programs = {program.name: program for program in load_capture(captured).programs}
    assert list(programs["chaotic"].modules) == ["cpu", "cuda", "generic"]
    assert (programs["chaotic"].trips, programs["donating"].trips) == (8, 0)
    assert SECRET in held(captured)


def test_a_crash_leaves_its_program_and_made_up_inputs_leave_no_data(real):
    real.write(
        "doomed.py",
        """
        import os, jax, numpy as np
        from jax._src.interpreters import pxla

        SECRET = np.linspace(0.123, 0.987, 32, dtype=np.float32)
        def first(x): return jax.numpy.cos(x) * SECRET
        def last(x): return jax.debug.callback(lambda _: os.abort(), x)
        jax.jit(first)(SECRET), jax.jit(last)(SECRET)
        """,
    )
    done = real.harness("capture", "--app=doomed.py", "--out=capture", "--made-up")
    assert done.code == 1, done.err
    first, last = load_capture(real.root / "capture").programs
    assert (first.name, len(first.calls[0].results)) == ("first", 1)
    assert (last.name, len(last.calls[0].inputs), last.calls[0].results) == ("last", 1, [])
    assert SECRET not in held(real.root / "capture")
    done = real.run("capture")
    assert (done.code, [b.id for b in done.run.benchmarks]) == (
        0,
        ["capture/capture.json::time[first]"],
    )


def with_other_bytes(folder):
    with zipfile.ZipFile(folder / "data.zip") as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(folder / "data.zip", "w") as new:
        for name, data in members.items():
            new.writestr(name, data[::-1])


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (with_other_bytes, "has other bytes"),
        (lambda f: (f / "data.zip").write_bytes((f / "data.zip").read_bytes()[:-40]), "damaged"),
        (lambda f: (f / "data.zip").unlink(), "data.zip is damaged: No such file"),
        (lambda f: (f / "capture.json").write_text('{"format": 1}'), "damaged"),
        (lambda f: (f / "capture.json").write_text(json.dumps({"format": 2})), "Upgrade"),
        (lambda f: ((f / "capture.json").unlink(), (f / ".recording").mkdir()), "never finished"),
    ],
)
def test_a_damaged_or_later_capture_is_refused(project, damage, said):
    damage(shutil.copytree(BUNDLED / "suites/ecosystem/solver", project.root / "sent"))
    done = project.run("sent")
    assert (done.code, said in done.err) == (2, True), done.err


def test_a_capture_overwrites_nothing_but_its_own_and_not_by_a_failed_run(project):
    project.write("solver.py", "raise KeyError"), project.write("lab.py", "")
    project.write("mine/notes.txt", "")
    whole = held(shutil.copytree(BUNDLED / "suites/ecosystem/solver", project.root / "solver"))
    project.write("later/capture.json", '{"format": 2}')
    for app, out, code, said in [
        ("lab.py", "later", 2, "Upgrade the harness"),
        ("lab.py", "mine", 2, "holds other files"),
        ("lab.py", "solver", 2, "holds a capture of solver"),
        ("solver.py", "solver", 3, "its earlier capture stays"),
    ]:
        done = project.harness("capture", f"--app={app}", f"--out={out}")
        assert done.code == code and said in done.err, done.err
    assert held(project.root / "solver") == whole


def test_the_ecosystem_has_a_small_whole_capture_of_each_application():
    suite = BUNDLED / "suites/ecosystem"
    for app in suite.glob("apps/*.py"):
        programs = load_capture(suite / app.stem).programs
        assert sum(p.share for p in programs if "generic" in p.modules) > 0.9, app.stem
        assert any(p.timed_trips is not None for p in programs)
    assert sum(file.stat().st_size for file in suite.rglob("*.*")) < 10e6


CHECKS = """
module @root attributes {{mhlo.num_partitions = 1 : i32}} {{
  func.func public @main() -> tensor<f32> {{
    %0 = call @inputs() : () -> tensor<f32>
    %1 = stablehlo.constant dense<{root}> : tensor<f32>
    %2 = stablehlo.sqrt %0 : tensor<f32>
    stablehlo.custom_call @check.expect_close(%2, %1) : (tensor<f32>, tensor<f32>) -> ()
    return %2 : tensor<f32>
  }}
  func.func private @inputs() -> tensor<f32> {{
    %0 = stablehlo.constant dense<2.0> : tensor<f32>
    return %0 : tensor<f32>
  }}
}}
"""


def test_files_of_stablehlo_checks_are_tests_with_a_place_in_the_matrix(real):
    real.write("data/sqrt_float32_1.mlir", CHECKS.format(root=1.4142137))
    real.write("data/sqrt_float32_2.mlir", CHECKS.format(root=1.41422))
    real.write("harness.toml", '[suites.mine]\npaths = "data"\nargs = "--stablehlo-checks"')
    cases = real.run("mine").run.cases
    assert [(c.outcome, c.operation, c.dtypes) for c in cases] == [
        ("passed", "sqrt", ["float32"]),
        ("failed", "sqrt", ["float32"]),
    ]
