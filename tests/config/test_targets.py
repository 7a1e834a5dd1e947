"""What is asked for is what runs, and in the stack that the run records."""

import pytest

from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.results.run import SuiteRecord
from tests.made_up import night, saved

PASSES, FAILS = "def test_good(): pass", "def test_bad(): assert 0"


def test_a_target_above_the_current_folder_takes_what_is_under_it_too(project):
    project.write("test_a.py", PASSES)
    project.write("gpu/test_b.py", FAILS)
    project.root /= "gpu"
    assert project.run("..").outcomes == {"test_good": "passed", "test_bad": "failed"}


def test_a_folder_with_brackets_can_be_run_again(project):
    project.write("c/v[1]/test_a.py", "def test_a(benchmark): benchmark.pedantic(int)")
    assert project.run("c").outcomes == {"test_a": "passed"}


def test_a_path_with_no_test_is_not_hidden_by_one_that_has(project):
    project.write("a/test_a.py", PASSES)
    project.write("b/helper.py", "")
    done = project.run("a", "b")
    assert done.code == 3 and "b holds no test" in done.out


def test_split_follows_pytests_own_rules_of_collection(project):
    project.write("pytest.ini", "[pytest]\npython_files = test_*.py check_*.py")
    project.write("c/conftest.py", "collect_ignore = ['test_b.py']")
    project.write("c/check_a.py", PASSES)
    project.write("c/test_b.py", FAILS)
    project.write("harness.toml", '[suites.s]\npaths = ["c"]\nsplit = true')
    assert project.run("s").outcomes == {"test_good": "passed"}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('[suites.two]\npaths = ["c/test_a.py"]\nenv.JAX_ENABLE_X64 = 1', "one at a time"),
        ('[suites.two]\npaths = ["~no-such-user/x"]', "has no ~no-such-user/x"),
    ],
)
def test_suites_that_cannot_run_as_written_are_refused(project, config, words):
    project.write("c/test_a.py", PASSES)
    project.write("harness.toml", f'[suites.one]\npaths = ["c"]\n{config}')
    done = project.run("one", "two")
    assert done.code == 2 and words in done.err


@pytest.mark.parametrize("name", ["installed", "workers"])
def test_a_folder_of_the_users_is_never_taken_for_the_runs(project, name):
    project.write("test_a.py", PASSES)
    mine = project.write(f"keep/{name}/mine.txt", "mine")
    done = project.harness("run", "test_a.py", "--out", "keep")
    assert done.code == 2 and "would overwrite" in done.err and mine.exists()


def test_a_suites_path_hides_neither_the_wheel_nor_the_stacks_relative_path(project):
    project.write("lib/plug.py", "BUILD = 'old'")
    project.write("theirs/own/plug.py", "BUILD = 'theirs'")
    project.write("lib/extra.py", "")
    project.write(
        "theirs/test_a.py", "import extra, plug\ndef test_a(): assert plug.BUILD == 'new'"
    )
    project.write("harness.toml", '[suites.s]\ncheckout = "theirs"\nenv.PYTHONPATH = "own"')
    wheel = project.wheel("plug", "2", {"plug.py": "BUILD = 'new'"})
    done = project.run("s", "--install", wheel, PYTHONPATH=f"lib:{project.env['PYTHONPATH']}")
    assert done.outcomes == {"test_a": "passed"}
    project.write("harness.toml", '[suites.s]\ncheckout = "theirs"')
    project.env["PYTHONPATH"] = f"lib:{project.env['PYTHONPATH']}"
    assert "env of suite 's' has changed" in project.resume(done.folder).err


def test_a_name_that_is_both_a_bundled_suite_and_a_folder_of_tests_is_refused(project):
    project.write("ops/test_a.py", PASSES)
    project.write("models/resnet.py", "")
    done = project.harness("run", "ops", "--dry-run")
    assert done.code == 2 and "./ops for the folder, or suites/ops for the suite" in done.err
    assert project.harness("run", "./ops", "models", "--dry-run").code == 0


@pytest.mark.parametrize(
    ("config", "targets", "optional"),
    [
        ("", ["preci"], True),
        ("", ["nightly"], False),
        ("", ["preci", "jax-ut"], False),
        ('suites.jax-ut.git = "https://example.invalid/typo"', ["preci"], False),
    ],
)
def test_only_preci_may_go_without_jaxs_own_suite(tmp_path, config, targets, optional):
    (tmp_path / "harness.toml").write_text(config)
    plan = make_plan(load_config(folder=tmp_path), targets, tmp_path)
    assert plan.suites["jax-ut"].settings.optional is optional


def test_a_tier_goes_without_a_suite_only_if_it_never_had_it_and_says_so(project):
    project.write("own/test_a.py", "def test_a(benchmark): benchmark.pedantic(int)")
    tier = 'tiers.t = {suites = ["own", "theirs"], optional = ["theirs"]}\nsuites.own.paths = "own"'
    project.write("harness.toml", f'{tier}\nsuites.theirs = {{git = "/absent", ref = "v1"}}')
    done = project.run("t")
    assert done.code == 0
    assert "(not checked: suite theirs and the speed of 1 benchmark); the results" in done.out
    saved(
        project.root / "reports", night(0, [], suites=[SuiteRecord("theirs", source={"ref": "v1"})])
    )
    project.write("baselines/cuda-other.json", '{"format": 1, "recordings": {}, "benchmarks": {}}')
    reasons = " ".join(project.run("t").run.reasons)
    assert "'theirs' has run before" in reasons and "but none for cpu" in reasons
