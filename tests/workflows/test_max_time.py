"""A limit on a run's time, and the turns that its tests take."""

import os
import time
from contextlib import closing
from dataclasses import replace

import pytest

from harness.analysis.losses import find_losses
from harness.cli import main
from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.config.values import seconds_of
from harness.report import facts
from harness.results import records
from harness.results.records import Attempt, Stage
from harness.results.run import Case, Request, Turn, load_run
from harness.runner.journal import Journal
from harness.runner.sampling import spread_sample
from harness.runner.time_limit import TimeLimit
from harness.shared.fingerprint import Fingerprint
from harness.util.interrupts import TimeIsUp, interruptible
from harness.workflows.turns import rota_of
from tests.made_up import night, saved

# Each worker counts the tests that began, and the fourth hangs. Once it does, the clock that the
# controller's limit goes by jumps to the end, so no test waits for a real limit.
CONFTEST = """
    import os, pathlib, pytest, time
    @pytest.fixture(autouse=True)
    def spend(request):
        log = pathlib.Path(os.environ["HARNESS_RUN"], "begun")
        print(request.node.name, file=log.open("a"), flush=True)
        if len(log.read_text().split()) > int(os.environ.get("ROOM", 3)):
            pathlib.Path("time-is-up").touch()
            time.sleep(600)
"""


@pytest.fixture
def limited(project, monkeypatch, capsys):
    """Runs the command in this process, where the limit ends when the file `time-is-up` appears."""
    project.write("harness.toml", '[suites.big]\npaths = ["big"]\nsplit = true')
    project.write("big/conftest.py", CONFTEST)
    for file in "ab":
        project.write(f"big/test_{file}.py", f"def test_{file}1(): pass\ndef test_{file}2(): pass")
    signal = project.root / "time-is-up"
    monkeypatch.setattr(TimeLimit, "left", lambda self, cases=0: -1 if signal.exists() else 500)
    monkeypatch.setattr(os, "environ", project.env)
    monkeypatch.chdir(project.root)

    def run(*arguments, **env):
        signal.unlink(missing_ok=True)
        project.runs += 1
        project.env.update({"ROOM": "3", **env})
        folder = project.root / "reports" / str(project.runs)
        code = main(["run", *arguments, "--max-time=10m", f"--out={folder}"])
        begun = (folder / "begun").read_text().split()
        time.sleep(1 - time.time() % 1)  # runs are dated in whole seconds
        return code, load_run(folder), begun, capsys.readouterr().out

    return run


def test_each_run_takes_the_tests_that_have_waited_longest(limited):
    code, first, begun, said = limited("big")
    assert (code, first.share.ran, first.lost, first.stopped) == (0, 3, [], "")
    assert "75% of 4 tests ran; 1 test never ran on this stack" in said
    code, second, again, said = limited("big", ROOM="1")
    assert (code, again[0], second.lost) == (0, begun[3], [])
    assert "the oldest result is under a minute old" in said
    assert {case.waiting.run for case in second.cases if case.waiting and "::" in case.id} == {"1"}


def test_a_limit_that_cuts_into_what_must_run_is_undecided(project, limited):
    project.write("big/test_a.py", "def test_speed(benchmark): pass\ndef test_other(): pass")
    code, run, begun, _ = limited("big/test_a.py", ROOM="0")
    assert (code, begun) == (3, ["test_speed"]) and "cut into what must always run" in run.stopped


def test_a_test_that_hangs_does_not_pass_for_one_that_waits(limited, monkeypatch):
    monkeypatch.setattr(TimeLimit, "looks_hung", lambda *_: True)
    code, run, begun, _ = limited("big", ROOM="1")
    (hung,) = (case for case in run.cases if case.outcome == "not-run" and not case.waiting)
    assert code == 3 and hung.id.endswith(begun[1]) and "when the time ran out" in hung.message


def test_a_stack_that_hangs_while_it_starts_still_leaves_reports(project):
    project.write("harness.toml", '[stacks.default]\nsetup = ["sleep 600"]')
    project.write("test_a.py", "def test_a(): pass")
    done = project.run("test_a.py", "--max-time", "1s")
    assert done.code == 3 and "The limit of 1 s" in done.out
    assert (done.folder / "report.html").exists()


def test_the_alarm_interrupts_whatever_is_waiting():
    with pytest.raises(TimeIsUp), interruptible(alarm=time.time()):
        time.sleep(600)


def test_failures_and_benchmarks_come_first_and_then_the_oldest(tmp_path):
    (tmp_path / "t.py").write_text("def test_a(): pass")
    stack, config = Fingerprint("default", "cpu"), load_config(folder=tmp_path)
    results = {"failed": "failed", "new": None, "old": "passed", "recent": "passed"}
    cases = [Case(f"t.py::{n}", o, 9.0, suite="paths") for n, o in results.items() if o]
    cases[1] = replace(cases[1], outcome="not-run", waiting=Turn("0", "2025-01-01", True))
    record = records.SuiteRecord("paths", ["t.py"])
    saved(config.reports, night(0, cases, stack, suites=[record]))
    request = Request(["t.py"], reports=str(config.reports))
    with closing(Journal(config.reports / "now")) as journal:
        journal.set_limit(100)
        journal.add(records.AllStaged([record], {"paths": str(tmp_path)}, []))
        found = [*((f"t.py::{name}", "test") for name in results), ("t.py::timed", "benchmark")]
        journal.add(records.CasesFound("paths", found))
        plan, state = make_plan(config, ["t.py"], tmp_path), journal.state
        rota, order = rota_of(request, plan, stack, journal), []
        while not order or rota.admit(state, 0.1, searching=True):
            free = [
                c.id for c in state.cases.values() if not (c.attempts or rota.holds_back(c, state))
            ]
            order.append([name[6:] for name in free])
            for name in free:
                journal.add(Attempt(name, "passed", 1, Stage.FIRST))
    assert order == [["failed", "timed"], ["new"], ["old"], ["recent"]]


def test_a_test_that_waited_is_lost_once_it_is_skipped():
    waited = night(1, [Case("t.py::a", "not-run", waiting=Turn("first", "2025", True))])
    assert find_losses(waited, [night(0, [Case("t.py::a", "passed")])]) == []
    (loss,) = find_losses(night(2, [Case("t.py::a", "skipped")]), [waited])
    assert loss.passed_in == "first"


def test_a_sign_off_says_what_it_did_not_try():
    names = ["a.py::one", "a.py", "b.py"]
    cases = [Case(name, "not-run", suite="big", waiting=Turn()) for name in names]
    run = night(0, cases, suites=[records.SuiteRecord("big")])
    assert facts.not_tried(run) == ["1 test and 1 whole file of big"]


def test_under_a_limit_an_upgrades_old_stack_runs_only_what_did_not_pass(project):
    project.write(
        "test_a.py", "import os\ndef test_a(): pass\ndef test_b(): assert not os.getenv('B')"
    )
    project.write("harness.toml", "explain.automatic = false\nstacks.new.env.B = 1")
    arguments = "test_a.py", "--from=default", "--to=new", "--max-time=1h", "--out=up"
    assert project.harness("upgrade", *arguments).code == 1
    old = load_run(project.root / "up" / "old")
    assert [case.id for case in old.cases] == ["test_a.py::test_b"] and old.request.max_time < 3600


def test_a_sample_is_spread_steady_and_leans_to_the_applications_primitives():
    words = ["Sort", "Dot", "Pad", "Fft", "Max", "Cos", "Sin", "Exp"]
    tests = [
        f"{file}.py::T::test{word}{kind}{case}"
        for file, kinds in (("large", "ABCDEFGHIJKLMNOPQRST"), ("small", "ABCD"))
        for word in words
        for kind in kinds
        for case in range(5)
    ]
    plain, leaning = (spread_sample(tests, 30, found) for found in ([], ["dot_general"]))
    assert len({name[:-1] for name in plain}) == 30
    assert sum(name.startswith("small") for name in plain) >= 10
    assert sum("Dot" in name for name in leaning) > 1.5 * sum("Dot" in name for name in plain)
    assert len(spread_sample(tests[1:], 30) - plain) <= 1


def test_a_tier_samples_a_suite_and_has_its_own_limit(project):
    project.write("test_a.py", "\n".join(f"def test_{name}(): pass" for name in "abcdef"))
    tier = '[tiers.t]\nsuites = ["s"]\nsample.s = 2\nmax_time = "2 H"'
    project.write("harness.toml", f'[suites.s]\npaths = ["test_a.py"]\n{tier}')
    done = project.run("t")
    assert (done.code, done.run.counts()["passed"], done.run.request.max_time) == (0, 2, 7200)
    assert "2 passed, 4 waiting" in done.out
    ran = [case.id for case in done.run.cases if not case.waiting]
    assert project.harness("list", "t").out.split() == ran
    config = load_config(folder=project.root)
    assert make_plan(config, ["t", "s"], project.root).samples == {}


@pytest.mark.parametrize("text", ["10", "0s", "-1m", "1d", "nanh", "9999999h", 600, ""])
def test_a_time_needs_a_unit_and_a_size(text):
    with pytest.raises(ValueError, match="must be"):
        seconds_of(text)
