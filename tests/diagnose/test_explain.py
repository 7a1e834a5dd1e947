"""`harness explain`, on a fault that the pinned jax really has and on planted ones."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness.diagnose.explain.standalone import NotAloneError, standalone_test
from harness.results.run import load_run

NESTED_SLICES = """
    import jax, numpy as np, pytest
    from jax import lax
    def test_slices():
        inner = jax.jit(lambda x, i, j: lax.dynamic_slice(lax.dynamic_slice(x, [i], [5]), [j], [2]))
        assert np.asarray(inner(np.arange(16.0), 2, 8)) == pytest.approx([5, 6])
"""
# Without common subexpression elimination, it computes one product 32 times.
REPEATED_PRODUCT = """
    import jax, numpy as np
    def test_products(jax_benchmark):
        matrix = jax.device_put(np.eye(128, dtype=np.float32))
        jax_benchmark(jax.jit(lambda x: sum(x @ x for _ in range(32))), matrix)
"""
WRONG_SINE = """
    import os, jax
    from jax._src.interpreters import mlir
    if os.getenv("PLANTED"):
        wrong = mlir.lower_fun(lambda x, **_: abs(x), False)
        mlir.register_lowering(jax.lax.sin_p, wrong, platform="cpu")
"""
SINES = """
    import jax, numpy as np
    def test_alone(): np.testing.assert_allclose(jax.jit(jax.numpy.sin)(2.0), np.sin(2), 1e-5)
    def test_sum(): assert jax.jit(lambda x: jax.numpy.sin(x) + 1)(2.0) < 2
"""


def test_a_real_miscompilation_gets_its_operation_a_cure_and_a_script_that_shows_it(real):
    real.write("test_a.py", NESTED_SLICES)
    done = real.run("test_a.py")
    assert real.harness("explain", done.folder).code == 0 and done.run.verdict == "fail"
    cause = done.cases["test_slices"].cause
    assert (cause.layer, cause.operation) == ("compiler", "dynamic_slice")
    assert cause.cures == ["XLA_FLAGS=--xla_disable_hlo_passes=algsimp"]
    script = done.folder / cause.script
    assert '"jaxlib==' in script.read_text() and "harness" not in script.read_text()
    for cure, code in (("", 1), (cause.workaround, 0)):
        assert real.call(["sh", "-c", f"{cure} {sys.executable} -I {script}"]).code == code
    assert cause.summary in (done.folder / "report.html").read_text()
    real.harness("tickets", done.folder)
    (ticket,) = done.folder.glob("tickets/*.md")
    assert f"## Cause\n\n```text\n{cause.summary}\nWorkaround: XLA_FLAGS" in ticket.read_text()
    assert real.resume(done.folder).cases["test_slices"].cause == cause


def test_a_slowdown_gets_its_operation_its_cure_and_the_change_in_its_program(real):
    real.write("test_a.py", REPEATED_PRODUCT)
    slow = "--xla_disable_hlo_passes=cse"
    done = real.run("test_a.py", f"--env=XLA_FLAGS={slow}", "--against=default")
    assert real.harness("explain", done.folder).code == 0
    cause = done.run.benchmarks[0].cause
    assert (cause.cures, cause.finished) == (["unset XLA_FLAGS"], True)
    assert cause.layer == "compiler" and cause.operation == cause.profile[0][0]
    assert "The compiled program has changed" in cause.evidence[0]
    assert "\n+ " in (done.folder / cause.hlo_diff).read_text()


@pytest.mark.slow
def test_a_wrong_lowering_is_laid_to_jax_and_its_failures_share_a_ticket(real):
    real.write("conftest.py", WRONG_SINE)
    real.write("test_a.py", SINES)
    real.write("harness.toml", "[stacks.old]\n[stacks.default]\nenv.PLANTED = 1")
    done = real.run("test_a.py", "--against", "old")
    real.harness("explain", done.folder)
    found = {(c.cause.layer, c.cause.operation, *c.cause.cures) for c in done.run.cases}
    assert found == {("jax", "sin", "unset PLANTED")}
    assert "Wrote 1 ticket" in real.harness("tickets", done.folder).out


@pytest.mark.slow
def test_an_upgrade_explains_by_default_and_keeps_its_verdict(project):
    project.write("test_a.py", "import os\ndef test_a(): assert not os.getenv('B')")
    project.write("harness.toml", "[stacks.old]\n[stacks.new]\nenv = { A = 1, B = 1, C = 1 }")
    done = project.harness("upgrade", "test_a.py", "--from=old", "--to=new", "--out=up")
    assert done.code == 1 and "cure: unset B\n" in done.out
    assert "s of explaining" in done.out
    assert "Workaround: `unset B`" in (project.root / "up" / "sign-off.md").read_text()


def test_a_failure_that_comes_and_goes_gets_no_cure(project):
    source = """
        def test_a():
            with open("tries", "a+") as file:
                file.write("x")
                assert file.tell() == 4
    """
    project.write("test_a.py", source)
    done = project.run("test_a.py")
    project.harness("explain", done.folder, "test_a")
    cause = done.cases["test_a"].cause
    assert "only in some runs" in cause.summary and cause.cures == []


def test_a_failure_that_the_time_limit_left_unconfirmed_is_explained(project):
    project.write("test_a.py", "def test_a(): assert False")
    folder = project.run("test_a.py").folder
    stored = json.loads((folder / "results.json").read_text())
    stored["cases"][0]["unconfirmed"] = True
    stored["notes"] = ["There was no time to explain 2 cases."]  # as earlier releases wrote it
    (folder / "results.json").write_text(json.dumps(stored))
    assert "1 case" in project.harness("explain", folder, "--budget=0").out
    assert load_run(folder).notes == []


def test_it_says_why_it_cannot_explain(project):
    project.write("test_a.py", "def test_a(): assert False")
    done = project.run("test_a.py")
    assert "no time to explain 1 case" in project.harness("explain", done.folder, "--budget=0").out
    for arguments, env, words in [
        (["test_b"], {}, "is no failure or regression"),
        (["--budget=soon"], {}, "number of seconds"),
        ([], {"XLA_FLAGS": "--other"}, "not the stack that run"),
    ]:
        refused = project.harness("explain", done.folder, *arguments, **env)
        assert refused.code == 2 and words in refused.err


def test_a_test_becomes_a_script_with_its_fixtures_and_its_own_modules(project):
    helper = project.write("helper.py", "def double(x): return 2 * x")
    source = """
        import pytest, pandas
        from helper import double
        pytestmark = pytest.mark.slow
        START = 3
        @pytest.fixture
        def start(): yield START
        @pytest.mark.parametrize("n", [4])
        def test_a(start, n): assert double(start) == n
        def test_b(): pandas.DataFrame()
        def test_c(tmp_path): pass
        def test_d(): open("data")
    """
    file = project.write("test_a.py", source)
    for value, code in (("4", 1), ("6", 0)):
        script = standalone_test(file, "test_a", {"n": value}, [str(helper)], "")
        assert "pytest" not in script and "pandas" not in script
        command = [sys.executable, "-I", "-c", f"import os\n{script}"]
        done = subprocess.run(command, cwd=Path("/"), capture_output=True, text=True)
        assert done.returncode == code and ("AssertionError" in done.stderr) == bool(code)
    for name in ("test_b", "test_c", "test_d"):
        with pytest.raises(NotAloneError):
            standalone_test(file, name, {}, [str(helper)], "")


def test_a_waiver_given_during_an_explanation_stays(project):
    source = f"""
        import os, subprocess
        def test_a():
            if os.path.exists("waive"):
                os.remove("waive")
                line = "{sys.executable} -m harness waive up --by Team --reason Urgent"
                subprocess.run(line.split(), check=True)
            assert not os.getenv("NEW")
    """
    project.write("test_a.py", source)
    project.write("harness.toml", "explain.automatic = false\nstacks.new.env.NEW = 1")
    project.harness("upgrade", "test_a.py", "--from", "default", "--to", "new", "--out", "up")
    project.write("waive", "")
    project.harness("explain", "up")
    run = load_run(project.root / "up")
    assert run.cases[0].cause and run.waiver.by == "Team"


def test_a_script_holds_no_file_that_git_ignores(project):
    project.write("local_secrets.py", "PHRASE = 'hunter2'")
    project.write(
        "test_a.py", "import local_secrets\ndef test_a(): assert not local_secrets.PHRASE * 0 + 'x'"
    )
    assert project.call(["git", "init", "-q"]).code == 0
    done = project.run("test_a.py")
    for ignored, has_script in (("local_*", False), ("", True)):
        project.write(".gitignore", ignored)
        assert project.harness("explain", done.folder, "test_a").code == 0
        scripts = [file.read_text() for file in done.folder.glob("explain/*.py")]
        assert ["hunter2" in script for script in scripts] == ([True] if has_script else [])
