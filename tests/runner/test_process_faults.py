"""What goes wrong in a worker outside a test's own result."""

import json
import shlex
import sys

import pytest

from tests.made_up import command

EXIT = "process-exit"


@pytest.mark.parametrize(
    ("conftest", "outcome", "words"),
    [
        ("def pytest_sessionfinish(session): session.exitstatus = 1", "failed", "conftest.py"),
        ("def pytest_sessionfinish(): raise OSError('3 buffers leak')", "failed", "buffers leak"),
        ("import atexit, os; atexit.register(os.abort)", "crashed", "killed by SIGABRT"),
        (
            "class A:\n def __del__(self): raise OSError('in use')\na = A(); a.a = a; del a",
            "failed",
            "OSError: in use",
        ),
    ],
)
def test_a_fault_at_exit_is_a_case_that_names_it(project, conftest, outcome, words):
    project.fork_workers = False
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    project.write("t/conftest.py", conftest)
    project.write("t/test_a.py", "def test_a(): pass")
    done = project.run("t")
    assert (done.code, done.outcomes) == (1, {"test_a": "passed", EXIT: outcome})
    assert words in done.cases[EXIT].message.splitlines()[0]


def test_a_fault_at_exit_is_reproduced_listed_and_pruned_apart_from_a_known_test(project):
    project.write("t/conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    project.write("t/test_a.py", "def test_a(): raise OSError('old')")
    project.write("known-failures.toml", '[[failure]]\ntests="t/*"\nerror="old"\nreason="r"')
    done = project.run("t")
    assert (done.code, done.outcomes) == (1, {"test_a": "known-failure", EXIT: "failed"})
    assert project.harness(*shlex.split(done.cases[EXIT].reproduce)[2:]).code == 1
    project.harness("known", "add", done.folder)
    assert project.run("t").code == 0
    project.write("t/conftest.py", "")
    assert "paths::process-exit" in project.harness("known", "prune", project.run("t").folder).out


def test_a_result_that_comes_after_the_deadline_does_not_count(project):
    project.write("harness.toml", '[suites.s]\npaths = ["t"]\ntimeout = 0.5')
    project.write("t/test_a.py", "import ctypes\ndef test_a(): ctypes.PyDLL(None).sleep(120)")
    done = project.run("s")
    assert (done.code, done.outcomes) == (1, {"test_a": "timeout"})


def test_a_test_that_runs_over_while_the_controller_is_stopped_times_out(project):
    source = """
        import os, signal, time
        def test_a():
            os.kill(os.getppid(), signal.SIGSTOP)
            time.sleep(0.7)
        def test_b(): os.kill(os.getppid(), signal.SIGCONT)
    """
    project.write("harness.toml", '[suites.s]\npaths = ["t"]\ntimeout = 0.5')
    project.write("t/test_a.py", source)
    project.write("known-failures.toml", '[[failure]]\ntests="*"\nerror="No result"\nreason="r"')
    assert project.run("s").outcomes == {"test_a": "known-failure", "test_b": "passed"}


def test_an_assertion_is_kept_when_the_teardown_then_hangs(project):
    source = """
        import time, pytest
        @pytest.fixture
        def stuck(): yield; time.sleep(120)
        def test_a(stuck): assert 2 + 2 == 5
    """
    project.write("harness.toml", '[suites.s]\npaths = ["t"]\ntimeout = 1')
    project.write("t/test_a.py", source)
    done = project.run("s")
    case = done.cases["test_a"]
    assert case.outcome == "timeout" and "== 5" in case.message and "== 5" in done.log("test_a")
    project.harness("known", "add", done.folder)
    assert project.run("s").outcomes == {"test_a": "failed"}


def test_options_that_pytest_refuses_are_wrong_input(project):
    project.write("pytest.ini", "[pytest]\naddopts = --cov=x")
    project.write("t/test_a.py", "def test_a(): pass")
    done = project.run("t")
    assert done.code == 2 and "unrecognized arguments: --cov=x" in done.err


def test_forked_tests_get_a_worker_each(project):
    plugin = """
        import pytest
        def pytest_addoption(parser): parser.addoption("--forked", action="store_true")
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_protocol(item):
            assert not (item.config.getvalue("forked") or item.get_closest_marker("forked"))
    """
    project.write("pytest_forked.py", plugin)
    project.write("pytest.ini", "[pytest]\naddopts = -p pytest_forked --forked")
    source = """
        import pytest
        seen = []
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.forked)])
        def test_a(n): seen.append(n); assert seen == [n]
    """
    project.write("t/test_a.py", source)
    assert project.run("t").run.counts() == {"passed": 2}


def test_a_conftest_that_skips_skips_its_own_folder_alone(project):
    project.write("a/conftest.py", "import pytest\npytest.importorskip('absent')")
    for folder in ("a", "b"):
        project.write(f"{folder}/test_{folder}.py", "def test_it(): pass")
    done = project.run("b", "a")
    assert done.outcomes == {"a": "skipped", "test_it": "passed"}
    assert "absent" in done.cases["a"].message
    (project.root / "a").rename(project.root / "b/tests")  # which pytest loads before b's tests
    assert project.run("b").code == 1


def test_no_secret_that_a_test_prints_is_left_anywhere(project):
    source = """
        import pathlib, pytest
        TOKEN, URL = pathlib.Path("../secrets").read_text().split()
        @pytest.mark.parametrize("url", [URL])
        def test_a(url): print(TOKEN, url); raise OSError(f"{TOKEN} at {url}")
        def test_b(): print(TOKEN); pytest.skip(URL)
    """
    project.write("../secrets", "s3cr3t-t0ken https://ada:hunter22@example.org/x")
    project.write("t/test_a.py", source)
    done = project.run("t", JIRA_TOKEN="s3cr3t-t0ken")
    assert (
        done.cases["test_a[https://example.org/x]"].message
        == "OSError: **** at https://example.org/x"
    )
    (done.folder / "workers/0001/output.log").write_text("https://ada:hunter22@example.org")
    assert command("jenkins", "collect", done.folder, project.root / "out")[0] == 0
    texts = [file.read_bytes() for file in (project.root / "out").rglob("*") if file.is_file()]
    texts += [file.read_bytes() for file in done.folder.glob("workers/0002/*.*")]
    assert not any(b"s3cr3t" in t or b"hunter22" in t for t in [*texts, done.out.encode()])


def test_a_full_disk_names_the_file_and_the_run_goes_on_later(project):
    project.write(
        "t/test_a.py",
        "import pytest\n@pytest.mark.parametrize('n', range(40))\ndef test_a(n): pass",
    )
    # The limit on a file's size is the controller's alone, and its journal outgrows it first.
    project.tool("unlimited", f'ulimit -S -f unlimited; exec {sys.executable} "$@"')
    project.write("harness.toml", '[stacks.default]\npython = "bin/unlimited"')
    done = project.shell("ulimit -S -f 16; harness run t --out out")
    assert done.code == 3 and "out/journal.jsonl" in done.err
    assert "harness run --resume out" in done.err and "Traceback" not in done.err
    assert project.resume(project.root / "out").run.counts() == {"passed": 40}


def test_report_writes_every_derived_file_again(project):
    project.write("t/test_a.py", "def test_a(benchmark): benchmark.pedantic(int)")
    folder = project.run("t").folder
    names = ("junit.xml", "pytest-benchmark.json", "report.html", "report.css", "summary.md")
    before = {name: (folder / name).read_text() for name in names}
    for name in names:
        (folder / name).unlink()
    assert command("report", folder)[0] == 0
    assert {name: (folder / name).read_text() for name in names} == before
    assert len(json.loads(before["pytest-benchmark.json"])["benchmarks"]) == 1


def test_a_worker_that_a_full_disk_ends_leaves_no_failure_behind(project):
    project.write("t/test_a.py", "def test_a(): pass")
    full = (
        "def pytest_sessionfinish(): os.getenv('FULL') and open('/dev/full', 'wb', 0).write(b'x')"
    )
    project.write("t/conftest.py", f"import os\n{full}")
    done = project.run("t", FULL="1")
    assert done.code == 3 and "Free some space" in done.err
    assert project.resume(done.folder).outcomes == {"test_a": "passed"}
