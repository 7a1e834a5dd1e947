"""`harness upgrade`, end to end. A made-up clock gives the timings, so no test here is timed."""

import json
import signal
import sys
from dataclasses import replace

import pytest

from harness.gate.baseline import load_baseline
from harness.results.run import load_run, save_run

TIMED = """
    import itertools, os, pytest
    ticks = itertools.count()
    def clock(): return next(ticks) * float(os.getenv("COST", "1")) / 1000
    @pytest.mark.benchmark(timer=clock, max_time=0.001, calibration_precision=1)
    def test_timed(benchmark): benchmark(lambda: 7)
"""
HEAD = """
    import os, pathlib, time, pytest
    NEW = os.getenv("SIDE") != "old"
    def test_fine():
        with open("ran", "a") as file: file.write("n" if NEW else "o")
"""
CHANGES = """
    def test_newly_broken(): assert not NEW
    def test_already_broken(): raise ValueError("always")
    def test_otherwise_broken(): raise (KeyError if NEW else ValueError)("wrong")
    def test_fixed(): assert NEW
    @pytest.mark.skipif(NEW, reason="no kernel")
    def test_skipped(): pass
    @pytest.mark.skip
    def test_always_skipped(): pass
    if NEW:
        def test_born_broken(): assert False
    else:
        def test_vanished(): pass
"""
CONFIG = """
    [stacks.old]
    env = { SIDE = "old", COST = "1" }
    [stacks.new]
    [suites.mine]
    paths = ["checks"]
    [tiers.weekly]
    suites = ["mine"]
    [explain]
    automatic = false
    [gate]
    processes = 3
    keep_stack = false
"""


@pytest.fixture
def upgrade(project):
    def call(*arguments, **env):
        project.runs += 1
        folder = project.root / "reports" / f"upgrade-{project.runs}"
        done = project.harness("upgrade", "--to", "new", *arguments, "--out", folder, **env)
        done.folder = folder
        return done

    project.write("harness.toml", CONFIG)
    project.write("checks/test_a.py", HEAD)
    return call


def names(ids):
    return [name.rpartition("::test_")[2] for name in ids]


def test_outcomes_are_sorted_by_what_the_old_stack_makes_of_them(project, upgrade):
    project.write("checks/test_a.py", HEAD + CHANGES)
    done = upgrade("--from", "old")
    found = done.run.upgrade
    assert done.code == 1 and "REJECT" in done.out
    assert names(found.newly_broken) == ["newly_broken", "otherwise_broken"]
    assert (names(found.already_broken), names(found.fixed)) == (["already_broken"], ["fixed"])
    assert names(found.untried) == ["born_broken"]
    lost = [(*names([loss.id]), loss.now, loss.reason) for loss in done.run.lost]
    assert lost == [("skipped", "skipped", "no kernel"), ("vanished", "gone", "")]
    page = (done.folder / "sign-off.md").read_text()
    assert page.startswith("# REJECT: Upgrade from 'old' to 'new' on cpu")
    assert "| 2 | 1 | 1 | 0 | 1 | 1 | 1 |" in page and len(page.splitlines()) < 80


def test_an_old_fault_is_accepted_and_the_baseline_then_moves(project, upgrade):
    project.write("checks/test_a.py", HEAD + "    def test_old(): raise ValueError('always')")
    project.write("checks/test_timed.py", TIMED)
    done = upgrade("--from", "old", COST="1.02")
    assert done.code == 0 and "ACCEPT" in done.out
    assert [(b.method, b.verdict) for b in done.run.benchmarks] == [("paired", "pass")]
    accept = "baseline", "accept", done.folder, "--reason", "driver 2"
    refused = project.harness(*accept, XLA_FLAGS="--another")
    assert refused.code == 2 and "not its stack" in refused.err and "XLA_FLAGS" in refused.err
    assert not list(project.root.glob("baselines/*.json"))
    assert project.harness(*accept, COST="1.02").code == 0
    baseline = load_baseline(next(project.root.glob("baselines/*.json")))
    assert [recording.reason for recording in baseline.recordings.values()] == ["driver 2"]
    samples = baseline.benchmarks["checks/test_timed.py::test_timed"].samples
    assert [sample.seconds for sample in samples] == pytest.approx([0.00102] * 3)


def test_a_slowdown_is_rejected_whatever_the_baseline_holds(project, upgrade):
    project.write("checks/test_timed.py", TIMED)
    project.harness("baseline", "record", "mine", COST="9")
    done = upgrade("--from", "old", COST="1.2")
    assert (done.code, done.run.benchmarks[0].ratio) == (1, pytest.approx(1.2))


def test_a_lost_test_leaves_it_undecided_until_accepted(project, upgrade):
    project.write("checks/test_a.py", HEAD + "    if not NEW:\n        def test_gone(): pass")
    done = upgrade("--from", "old")
    assert done.code == 3 and "Vanished (1)" in done.out
    assert project.harness("baseline", "accept", done.folder, "--reason", "merged").code == 0
    assert project.resume(done.folder).code == 0
    assert (project.root / "ran").read_text() == "no"


def test_the_old_stack_is_spared_what_it_passed_in_its_last_run(project, upgrade):
    project.write("checks/test_a.py", HEAD + "    def test_fixed(): assert NEW")
    project.run("weekly", "--stack", "old")
    (project.root / "ran").unlink()
    done = upgrade("--from", "old")
    assert (done.code, names(done.run.upgrade.fixed)) == (0, ["fixed"])
    assert (project.root / "ran").read_text() == "n"


def test_by_default_the_last_good_weekly_is_the_old_stack(project, upgrade):
    project.write("checks/test_timed.py", TIMED)
    assert "holds no run of weekly that passed on cpu" in upgrade().err
    project.harness("baseline", "record", "mine")
    good = project.run("weekly", SIDE="old").run
    good = replace(good, verdict="pass")  # a stored verdict depends on the machine's load
    project.write("checks/test_a.py", HEAD + "    def test_fine(): assert not NEW")
    save_run(good, project.root / "reports" / good.id)
    assert project.run("weekly").code == 1
    done = upgrade(COST="100")
    assert (done.code, done.run.upgrade.old_run) == (1, good.id)
    assert names(done.run.upgrade.newly_broken) == ["fine"]
    assert done.run.benchmarks[0].ratio == pytest.approx(100)
    assert not (done.folder / "old").exists()


def test_a_recorded_run_with_one_process_cannot_clear_the_timings(project, upgrade):
    project.write("checks/test_timed.py", TIMED)
    done = upgrade("--from", project.run("weekly").folder)
    assert done.code == 3 and "in three processes" in done.out


def test_an_old_stack_that_does_not_start_leaves_it_undecided(project, upgrade):
    project.write("harness.toml", CONFIG.replace('COST = "1"', 'STANDIN = "/nowhere"'))
    done = upgrade("--from", "old")
    assert done.code == 3 and "reference stack 'old' cannot be used" in done.out
    assert not (project.root / "ran").exists()


def test_it_rejects_nothing_until_the_old_stack_has_had_its_turn(project, upgrade):
    waits = """
    def test_both():
        if not NEW and not os.path.exists("waiting"):
            pathlib.Path("waiting").touch()
            time.sleep(100)
        raise ValueError("always")
    """
    project.write("checks/test_a.py", HEAD + waits)
    folder = project.root / "out"
    process = project.start("upgrade", "--from=old", "--to=new", "--out", str(folder))
    project.wait_for((project.root / "waiting").exists)
    assert load_run(folder).verdict == "undecided"
    process.send_signal(signal.SIGTERM)
    assert "--resume" in process.communicate()[0] and process.returncode == 3
    done = project.resume(folder)
    assert (done.code, names(done.run.upgrade.already_broken)) == (0, ["both"])


def test_a_wrong_old_stack_is_refused(project, upgrade):
    assert "Did you mean 'old'" in upgrade("--from", "odl").err
    narrow = project.run("weekly", "-k", "fine").folder
    done = upgrade("--from", narrow)
    assert done.code == 2 and "did not run all of checks" in done.err
    whole = project.run("weekly").folder / "results.json"
    record = json.loads(whole.read_text())
    record["stack"]["backend"] = "cuda"
    whole.write_text(json.dumps(record))
    assert "--from ran on cuda" in upgrade("--from", whole).err


def test_both_stacks_draw_the_same_fresh_seeds_and_the_next_run_others(project, upgrade):
    noted = """
    def test_noted():
        names = ("DRAW", "SEARCH_STATE", "OLD_STACK")
        with open("drawn", "a") as file:
            print(*(os.environ[f"HARNESS_{n}"] for n in names), file=file)
    """
    project.write("checks/test_a.py", HEAD + noted)
    live = upgrade("--from", "old", HARNESS_KEPT="lasting")
    upgrade("--from", live.folder / "old")
    new, old, recorded = map(str.split, (project.root / "drawn").read_text().splitlines())
    assert new[0] == old[0] == recorded[0] != str(project.run("mine").run.request.draw)
    assert new[1:] == [str(project.root / "lasting/cpu/new/mine"), "old"]
    assert recorded[1:] == [str(project.root / "reports/kept/cpu/new/mine"), "baseline"]


@pytest.mark.parametrize(("setting", "budget"), [("", 1800), ("budget = 7", 7)])
def test_named_targets_get_the_weekly_tiers_budget(project, upgrade, setting, budget):
    project.write("harness.toml", f"{CONFIG}    {setting}")
    project.write("checks/test_a.py", HEAD)
    assert upgrade("--from", "old", "mine").run.request.budget == budget


@pytest.mark.slow
def test_either_side_can_be_the_path_of_a_python(project, upgrade):
    project.write("checks/test_a.py", "import os\ndef test_a(): assert not os.getenv('NEWER')")
    for name, line in (("a", ""), ("b", "export NEWER=1")):
        script = f'#!/bin/sh\n{line}\nexec {sys.executable} "$@"'
        project.write(f"{name}/bin/python", script).chmod(0o755)
    done = project.harness("upgrade", "checks", "--from", "a", "--to", "b/bin/python", "--out", "u")
    done.folder = project.root / "u"
    assert (done.code, done.run.upgrade.newly_broken) == (1, ["checks/test_a.py::test_a"])
    assert project.shell(done.cases["test_a"].reproduce).code == 1

    waive = ("waive", "u", "--by", "Release <team>", "--reason")
    assert project.harness(*waive, " ").code == 2
    assert project.harness(*waive, "only a test of ours").code == 0
    title, *rest = (done.folder / "sign-off.md").read_text().splitlines()
    assert title.startswith("# REJECT, WAIVED: ") and "only a test of ours" in "".join(rest)
    assert done.run.verdict == "fail"
    assert "Release &lt;team&gt; waived" in (done.folder / "report.html").read_text()
