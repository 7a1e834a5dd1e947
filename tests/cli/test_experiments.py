"""Flags that change a stack or the gate for one run. A made-up clock gives the timings."""

import pytest

BENCHMARK = """
    import itertools, os, pytest
    try: from build import COST
    except ImportError: COST = float(os.getenv("COST", "1"))
    ticks = itertools.count()
    @pytest.mark.benchmark(timer=lambda: next(ticks) * COST / 1000, max_time=0.001,
                           calibration_precision=1)
    def test_a(benchmark): benchmark(lambda: 7)
"""


@pytest.fixture
def timed(project):
    project.write("harness.toml", "[gate]\nprocesses = 3\nkeep_stack = false\n")
    project.write("test_a.py", BENCHMARK)
    return project


def test_env_changes_only_the_stack_under_test_and_the_command_that_reproduces_it(timed):
    done = timed.run("test_a.py", "--env", "COST=1.5", "--against", "default")
    (benchmark,) = done.run.benchmarks
    assert (benchmark.verdict, benchmark.ratio) == ("regression", pytest.approx(1.5))
    assert benchmark.reproduce.endswith("--env=COST=1.5 --against default")
    assert done.run.stack.name != "default", "or it would join the default stack's history"


def test_a_wheel_is_paired_with_another_and_the_baseline_can_be_left_out(timed):
    assert timed.harness("baseline", "record", "test_a.py").code == 0
    old, new = (timed.wheel("build", n, {"build.py": f"COST = {n}"}) for n in ("2.0", "2.02"))
    done = timed.run("test_a.py", "--install", new, "--against", old, "--no-baseline")
    (benchmark,) = done.run.benchmarks
    assert (done.code, benchmark.ratio, benchmark.samples) == (0, pytest.approx(1.01), [])
    assert f"paired with {old.name}" in done.out


def test_a_tickets_body_names_the_baselines_own_run_as_the_last_good_one(timed, tmp_path):
    assert timed.harness("baseline", "record", "test_a.py").code == 0
    (recorded,) = (timed.root / "reports").glob("*-baseline-*")
    folder = tmp_path / "elsewhere" / "run"
    assert timed.harness("run", "test_a.py", "--out", folder, COST="2").code == 1
    said = timed.harness("tickets", folder, "--dry-run", "--bodies").out
    assert f"last passed in run {recorded.name}" in said and not (folder / "tickets").exists()


def test_a_budget_on_resume_settles_a_timing_that_had_too_little(timed):
    source = """
        import itertools, os, pathlib, pytest
        ticks, cost = itertools.count(), 1
        @pytest.mark.benchmark(timer=lambda: next(ticks) * cost / 1000, max_time=0.001,
                           calibration_precision=1)
        def test_a(benchmark):
            global cost
            if os.getenv("NOISY"):
                with open("pairs", "a") as file: file.write("x")
                cost = 1 + 0.012 * (os.path.getsize("pairs") % 3 - 1)
            benchmark(lambda: 7)
    """
    timed.write("test_a.py", source)
    done = timed.run("test_a.py", "--env=NOISY=1", "--against=default", "--budget=0")
    assert done.code == 3 and "--resume reports/1 --budget " in done.out
    assert timed.resume(done.folder).code == 3
    assert timed.harness("run", "--resume", done.folder, "--budget", "600").code == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--env", "X"], "NAME=VALUE"),
        (["--env", "HF_TOKEN=abc"], "may be a secret"),
        (["--stack", "envs/none/bin/python"], "is no Python"),
        (["--stack", "defualt"], "Did you mean 'default'?"),
        (["--against", "none.whl"], "--against found no wheel"),
        (["--last-failed"], "no such run"),
    ],
)
def test_a_wrong_flag_is_explained(timed, flags, words):
    done = timed.run("test_a.py", *flags)
    assert done.code == 2 and words in done.err


def test_last_failed_goes_back_to_the_stack_that_failed(project):
    project.write("test_a.py", "import os\ndef test_a(): assert not os.getenv('BAD')")
    project.write("test_b.py", "def test_b():\n    import plugin\n    assert not plugin.BAD")
    wheel = project.wheel("plugin", "1", {"plugin.py": "BAD = 1"})
    assert project.run("test_a.py", "test_b.py", "--env=BAD=1", "--install", wheel).code == 1
    again = project.run("--last-failed", "--env=OTHER=1")
    assert [case.message[:6] for case in again.run.cases] == ["Assert", "Assert"], again.out
    assert project.run("--last-failed", "--stack=default").outcomes["test_a"] == "passed"
