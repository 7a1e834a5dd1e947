"""--install and --base."""

import pytest

from harness.analysis.inherited import with_inherited
from harness.results.run import Benchmark, Cost, Request, Run
from harness.shared.fingerprint import Fingerprint


@pytest.mark.slow
def test_real_jax_loads_the_installed_plugin_in_place_of_the_stacks_for_one_run(real):
    plugin = "import os\ndef initialize(): os.environ['BUILD'] = '{}'"
    real.write("stack/jax_plugins/demo/__init__.py", plugin.format("old"))
    real.write("harness.toml", f"[stacks.default.env]\nPYTHONPATH = '{real.root / 'stack'}'")
    test = "import jax, os\ndef test_a(): jax.devices(); assert os.environ['BUILD'] == 'old'"
    real.write("checks/test_a.py", test)
    files = {"jax_plugins/demo/__init__.py": plugin.format("new")}
    wheel = real.wheel("demo", "2.0+g1a2b3c4", files, requires="no-such-package")
    done = real.run("checks", "--install", "dist")
    assert "'new' == 'old'" in done.cases["test_a"].message
    assert f"--install dist/{wheel.name}" in done.cases["test_a"].reproduce
    assert done.run.stack.plugin == {"name": "demo", "version": "2.0+g1a2b3c4", "commit": "1a2b3c4"}
    assert list(done.run.stack.installed) == [wheel.name]
    assert not (done.folder / "installed").exists()
    assert real.run("checks").code == 0


@pytest.mark.parametrize(("options", "commit"), [([], "abcdef1"), (["--commit", "f00"], "f00")])
def test_the_installed_plugins_version_and_commit_are_recorded(project, options, commit):
    project.stand_in("cuda").write("checks/test_a.py", "def test_a(): pass")
    files = {"jax_cuda12_plugin/version.py": "_git_hash: str = 'abcdef1'"}
    wheel = project.wheel("jax_cuda12_plugin", "0.4.38.dev1", files)
    plugin = project.run("checks", "--install", wheel, *options).run.stack.plugin
    assert plugin == {"name": "jax-cuda12-plugin", "version": "0.4.38.dev1", "commit": commit}


def test_a_wrong_wheel_gets_exit_2(project):
    project.write("checks/test_a.py", "def test_a(): pass")
    foreign = project.wheel("demo", "1", {}, tag="cp27-cp27m-win32")
    damaged = project.write("dist/demo-2-py3-none-any.whl", "not a zip")
    for given, words in [
        (foreign, "not a supported wheel"),
        (damaged, "is invalid"),
        ("dist", "two wheels of demo"),
        ("checks", "no wheel at"),
        ("checks/test_a.py", "not named as a wheel"),
    ]:
        done = project.run("checks", "--install", given)
        assert done.code == 2 and words in done.err


def test_failures_that_the_base_has_too_are_listed_and_do_not_block(project):
    test = "import os\ndef test_a(): raise OSError(os.getenv('ERROR', f'old, {os.getpid()}'))"
    project.write("checks/test_a.py", test)
    base = project.run("checks").folder
    same = project.run("checks", "--base", base)
    assert same.code == 0 and "FAILED (base too) checks/test_a.py::test_a" in same.out
    assert "<failure" not in (same.folder / "junit.xml").read_text()
    assert project.run("checks", "--base", base, ERROR="new").code == 1
    assert "same backend" in project.stand_in("cuda").run("checks", "--base", base).err


@pytest.mark.parametrize(
    ("verdict", "ratio", "inherited"),
    [("regression", 1.3, True), ("regression", 1.2, False), ("inconclusive", 1.3, False)],
)
def test_a_regression_is_inherited_only_if_it_got_no_worse(verdict, ratio, inherited):
    def run(*fields):
        benchmarks = [Benchmark("b", *fields, threshold=0.05)]
        return Run(verdict="fail", stack=Fingerprint(), benchmarks=benchmarks, cases=[])

    new = run("regression", 1.33)
    new = with_inherited(new, run(verdict, ratio))
    assert new.benchmarks[0].inherited is inherited


def test_a_rise_in_memory_is_not_excused_by_a_smaller_one():
    def run(ratio):
        costs = [Cost("peak memory", "regression", ratio, ratio, ratio, 0.1)]
        benchmarks = [Benchmark("b", "regression", 1.0, threshold=0.05, costs=costs)]
        return Run(verdict="fail", stack=Fingerprint(), benchmarks=benchmarks, cases=[])

    same, worse = (with_inherited(run(ratio), run(1.2)) for ratio in (1.25, 2.0))
    assert (same.benchmarks[0].inherited, worse.benchmarks[0].inherited) == (True, False)


def test_a_slowdown_against_the_targets_wheel_is_not_excused_by_the_targets_own():
    def run(ratio, **more):
        benchmarks = [Benchmark("b", "regression", ratio, threshold=0.05)]
        return Run(verdict="fail", stack=Fingerprint(), benchmarks=benchmarks, cases=[], **more)

    paired = run(1.2, request=Request([], against="default", use_baseline=False))
    assert not with_inherited(paired, run(1.3)).benchmarks[0].inherited


def test_a_failure_is_inherited_only_if_each_of_its_errors_is(project):
    source = """
        import os, pytest
        @pytest.fixture
        def device():
            yield
            assert not os.getenv("LEAK"), "leaked"
        def test_a(subtests, device):
            for value in (1.5, float(os.getenv("SECOND", 1))):
                with subtests.test(): assert value == 1.0
    """
    project.write("test_a.py", source)
    base = project.run("test_a.py").folder
    for variables, error in (({"SECOND": "nan"}, "nan == 1.0"), ({"LEAK": "1"}, "leaked")):
        done = project.run("test_a.py", "--base", base, **variables)
        assert done.code == 1 and error in done.cases["test_a"].message
