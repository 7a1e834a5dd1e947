"""Every collected test gets exactly one outcome, whatever it does to its process."""

import re

import pytest

from harness.analysis.causes import find_causes
from harness.analysis.known import KnownFailures
from harness.results import records
from harness.runner.outcomes import case_status
from harness.runner.state import RunState
from harness.shared.fingerprint import Fingerprint


def test_a_crash_or_hang_costs_that_test_alone(project):
    project.write("harness.toml", '[suites.mine]\npaths = ["checks"]\ntimeout = 2')
    project.write(
        "checks/test_a.py",
        """
        import ctypes, os, sys
        def test_before(): print("not the crash's output")
        def test_segfault():
            os.write(2, b"native words")
            ctypes.string_at(0)
        def test_exit(): os._exit(0)
        def test_hang():
            while True:
                ctypes.PyDLL(None).sleep(100)  # holds the GIL
        def test_after(): pass
        """,
    )
    done = project.run("mine")
    assert done.outcomes == {
        "test_before": "passed",
        "test_segfault": "crashed",
        "test_exit": "crashed",
        "test_hang": "timeout",
        "test_after": "passed",
    }
    assert (done.code, done.run.verdict, len(done.run.cases)) == (1, "fail", 5)
    assert "SIGSEGV" in done.cases["test_segfault"].message
    log = done.log("test_segfault")
    assert "native words" in log and "in test_segfault" in log and "not the crash" not in log
    assert "in test_hang" in done.log("test_hang")


@pytest.mark.parametrize(
    ("source", "outcome", "words"),
    [
        ("import no_such_module", "failed", "No module named 'no_such_module'"),
        ("def broken(:", "failed", "SyntaxError"),
        ("import sys; sys.exit(0)", "failed", "SystemExit"),
        ("import os; os.abort()", "crashed", "SIGABRT"),
    ],
)
@pytest.mark.parametrize("targets", [["checks"], ["checks/test_a.py", "checks/test_b.py"]])
def test_a_file_that_cannot_be_imported_costs_that_file_alone(
    project, source, outcome, words, targets
):
    project.write("checks/test_a.py", source)
    project.write("checks/test_b.py", "def test_fine(): pass")
    done = project.run(*targets)
    assert done.outcomes == {"checks/test_a.py": outcome, "test_fine": "passed"}
    assert words in done.cases["checks/test_a.py"].message


def test_a_broken_conftest_costs_its_own_folder(project):
    project.write("one/conftest.py", "raise ValueError('bad conftest')")
    project.write("one/test_a.py", "def test_a(): pass")
    project.write("two/test_b.py", "def test_b(): pass")
    done = project.run("one", "two")
    assert done.outcomes == {"one": "failed", "test_b": "passed"}
    assert "bad conftest" in done.cases["one"].message


def test_an_import_that_crashes_once_is_no_pass_and_its_tests_run(project):
    project.write(
        "checks/test_a.py",
        """
        import os
        if not os.path.exists("seen"):
            open("seen", "w").close()
            os.abort()
        def test_a(): pass
        """,
    )
    assert project.run("checks").outcomes == {"checks/test_a.py": "crashed", "test_a": "passed"}


def test_each_kind_of_pytest_result_has_its_outcome(project):
    project.write(
        "checks/test_a.py",
        """
        import os, unittest, pytest
        @pytest.fixture
        def bad_setup(): raise OSError("set-up")
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("teardown")
        def test_setup(bad_setup): pass
        def test_teardown(bad_teardown): pass
        def test_skip(): pytest.skip("no tile")
        @pytest.mark.xfail(reason="upstream")
        def test_xfail(): assert 0
        def test_pytest_exit(): pytest.exit("enough", 0)
        def test_fork():
            if pid := os.fork():
                os.waitpid(pid, 0)
        class TestSub(unittest.TestCase):
            def test_subtest(self):
                with self.subTest("a"): self.fail("inner")
            def test_skipped_subtest(self):
                with self.subTest("a"): self.skipTest("part")
                with self.subTest("b"): pass
            def test_only_skipped_subtests(self):
                with self.subTest("a"): self.skipTest("all")
        """,
    )
    project.write("checks/test_b.py", "import pytest; pytest.importorskip('no_such_module')")
    done = project.run("checks")
    assert done.outcomes == {
        "test_setup": "failed",
        "test_teardown": "failed",
        "test_skip": "skipped",
        "test_xfail": "known-failure",
        "test_pytest_exit": "failed",
        "test_fork": "passed",
        "test_subtest": "failed",
        "test_skipped_subtest": "passed",
        "test_only_skipped_subtests": "skipped",
        "checks/test_b.py": "skipped",
    }
    assert done.cases["test_skip"].message == "no tile"
    assert "inner" in done.cases["test_subtest"].message


ONCE = """
    import os, pathlib, time
    def first_time(name):
        return not os.path.exists(name) and not pathlib.Path(name).touch()
    def test_nan(): assert (float("nan") if first_time("nan") else 1.0) == 1.0
    def test_segfault(): first_time("segfault") and os.kill(os.getpid(), 11)
"""


def test_a_failure_that_does_not_repeat_gets_a_rate_and_a_ticket_and_fails_until_listed(project):
    project.write("checks/test_a.py", ONCE)
    done = project.run("checks")
    assert (done.code, done.outcomes) == (1, {"test_nan": "failed", "test_segfault": "crashed"})
    assert {case.rate for case in done.run.cases} == {(1, 10)} and "in 1 of 10 attempts" in done.out
    assert [cause.kind for cause in find_causes(done.run, done.folder)] == ["flaky", "flaky"]
    project.harness("known", "add", done.folder)
    (project.root / "segfault").unlink()
    listed = project.run("checks")
    assert listed.code == 0
    assert "Dropped 0 patterns" in project.harness("known", "prune", listed.folder).out


@pytest.mark.parametrize(
    ("attempts", "outcome", "needs"),
    [
        ("first:timeout alone:passed", "flaky", None),
        ("first:failed alone:passed", "failed", "repeat"),
        ("early:failed", "failed", "first"),
        ("early:failed first:passed alone:passed", "failed", "repeat"),
        ("early:failed first:passed alone:failed" + " repeat:failed" * 7, "passed", None),
        ("early:failed first:passed alone:failed" + " repeat:passed" * 7, "failed", None),
    ],
)
def test_only_a_lone_time_out_is_flaky(attempts, outcome, needs):
    state, name = RunState(), "a.py::test"
    state.apply(records.CasesFound("s", [(name, "test")]))
    for worker, (stage, result) in enumerate(word.split(":") for word in attempts.split()):
        state.apply(records.WorkerStarted(worker, "s", ["a.py"], {}))
        state.apply(records.Attempt(name, result, worker, records.Stage(stage)))
    status = case_status(state.cases[name], state, KnownFailures([], Fingerprint()))
    assert (status.outcome, status.needs) == (outcome, needs)


def test_a_failure_that_needs_earlier_tests_is_failed_and_can_be_reproduced(project):
    project.write("checks/test_a.py", "import os\ndef test_spoils(): os.environ['SPOILT'] = '1'")
    project.write(
        "checks/test_b.py", "import os\ndef test_victim(): os.getenv('SPOILT') and os.abort()"
    )
    victim = project.run("checks").cases["test_victim"]
    assert (victim.outcome, victim.way_of_failing) == ("failed", "crashed")
    assert "only after the same earlier tests" in victim.note and "test_spoils" in victim.note
    assert project.shell(victim.reproduce).code == 1


def test_a_failure_that_needs_another_files_import_is_failed(project):
    project.write(
        "checks/test_a.py", "import os\ndef test_victim(): assert not os.getenv('SPOILT')"
    )
    project.write("checks/test_b.py", "import os\nos.environ['SPOILT'] = '1'")
    victim = project.run("checks").cases["test_victim"]
    assert victim.outcome == "failed" and "imported" in victim.note


def test_the_printed_command_reproduces_stack_seed_x64_and_awkward_ids(project):
    project.write("other.toml", '[stacks.old]\nsetup = ["export FROM_SETUP=1"]')
    project.write(
        "checks/test_a.py",
        """
        import os, pytest
        @pytest.mark.parametrize("text", ["it's $HOME; `id` [x]"])
        def test_a(backend, model_size, text):
            seen = backend.seed, model_size, os.getenv("FROM_SETUP"), os.getenv("JAX_ENABLE_X64")
            assert seen != (7, "medium", "1", "1")
        """,
    )
    options = ["--config", "other.toml", "--stack", "OLD", "--seed", "7", "--size", "medium"]
    done = project.run("checks", *options, JAX_ENABLE_X64="1")
    again = project.shell(re.search(r"reproduce: (.*)", done.out)[1])
    assert again.code == 1 and "Correctness: 1 failed" in again.out


def test_many_failures_share_one_retry_process(project):
    project.write(
        "checks/test_a.py",
        "import pytest\n@pytest.mark.parametrize('n', range(50))\ndef test_a(n): assert 0",
    )
    done = project.run("checks")
    assert done.run.counts() == {"failed": 50}
    assert len(list((done.folder / "workers").iterdir())) == 2
    assert "47 more with this error" in done.out


def test_a_suites_own_options_cannot_stop_it_early_or_drop_timings(project):
    project.write("pytest.ini", "[pytest]\naddopts = -x -n 2 --benchmark-skip --benchmark-disable")
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--backend')")
    project.write(
        "checks/test_a.py",
        """
        def test_a(): assert 0
        def test_b(): pass
        def test_c(benchmark): benchmark.pedantic(int)
        """,
    )
    plugins = "pytest_benchmark.plugin,xdist.plugin"
    done = project.run("checks", PYTEST_PLUGINS=plugins, PYTEST_ADDOPTS="-k test_b")
    assert done.outcomes == {"test_a": "failed", "test_b": "passed", "test_c": "passed"}
    assert [benchmark.verdict for benchmark in done.run.benchmarks] == ["new"]


def test_an_id_that_changes_between_processes_is_not_run_rather_than_lost(project):
    project.write(
        "checks/test_a.py",
        "import os, pytest\n@pytest.mark.parametrize('n', [os.getpid()])\ndef test_a(n): pass",
    )
    done = project.run("checks", "--jobs", "2")
    assert (done.code, done.run.counts()) == (3, {"not-run": 1})


@pytest.mark.parametrize(
    ("source", "arguments", "reason"),
    [
        ("def test_a(): pass", ["checks", "-k", "nothing"], "Nothing was selected"),
        ("x = 1", ["checks"], "Nothing was selected"),
        ("import pytest\ndef test_a(): pytest.skip()", ["checks"], "Every test was skipped"),
        ("def test_a(): pass", ["checks/test_a.py::test_b"], "1 test did not run"),
        ("def test_a(): pass", ["checks", "empty"], "Suite 'empty' ran no test"),
    ],
)
def test_running_nothing_is_never_a_pass(project, source, arguments, reason):
    project.write("checks/test_a.py", source)
    project.write("none/README", "")
    project.write("harness.toml", '[suites.empty]\npaths = ["none"]')
    done = project.run(*arguments)
    assert done.code == 3 and reason in done.out


def test_overlapping_targets_run_each_test_once(project):
    project.write("checks/test_a.py", "def test_a(): open('calls', 'a').write('x')")
    project.write("harness.toml", '[suites.one]\npaths = ["checks"]\n[suites.two]\npaths = ["."]')
    done = project.run("one", "two", "checks/test_a.py")
    assert (done.code, [case.id for case in done.run.cases]) == (0, ["checks/test_a.py::test_a"])
    assert (project.root / "calls").read_text() == "x"


def test_a_stack_gets_the_harness_but_not_the_controllers_path_or_secrets(project):
    project.fork_workers = False
    project.write(
        "checks/test_a.py",
        """
        import importlib.util, os, sys
        def test_a():
            assert "hunter22" not in str(os.environ)
            assert importlib.util.find_spec("boot") is None
            assert not {"filelock", "tomlkit", "harness.config"} & set(sys.modules)
        """,
    )
    assert project.run("checks", JIRA_TOKEN="hunter22\n", COPY="me:hunter22").outcomes == {
        "test_a": "passed"
    }


def test_an_import_that_always_fails_beside_another_file_is_failed(project):
    for folder in "ab":
        project.write(f"checks/{folder}/test_x.py", f"def test_{folder}(): pass")
    done = project.run("checks")
    assert done.outcomes == {"checks/b/test_x.py": "failed", "test_a": "passed", "test_b": "passed"}
    assert "other files are imported" in done.cases["checks/b/test_x.py"].note


def test_a_replay_that_never_reaches_the_test_does_not_make_it_flaky(project):
    source = """
        import os
        def test_a():
            if os.path.exists("seen"): os.abort()
            os.environ["SPOILT"] = open("seen", "w").name
        def test_b(): assert not os.getenv("SPOILT")
    """
    project.write("test_a.py", source)
    done = project.run("test_a.py")
    assert (done.code, done.outcomes["test_b"]) == (3, "not-run")


def test_the_many_victims_of_a_failing_test_are_told_from_it(project):
    source = """
        import os, pytest
        def test_spoils():
            os.environ["SPOILT"] = "1"
            raise OSError("broken")
        @pytest.mark.parametrize("n", range(9))
        def test_victim(n): assert not os.getenv("SPOILT")
    """
    project.write("test_a.py", source)
    notes = [case.note for case in project.run("test_a.py").run.cases]
    assert ["only after" in note for note in notes] == [False] + [True] * 9
