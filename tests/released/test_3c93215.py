"""What commit 3c93215 stored still opens whole, and still means the same."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from harness.analysis.causes import find_causes
from harness.gate.baseline import load_baseline
from harness.results.folder import RunFolder
from harness.results.records import Measure
from harness.results.run import load_run
from harness.runner.journal import read_state
from tests.released import machine
from tests.released.test_released import assert_whole, read

RELEASE = Path(__file__).with_name("3c93215")


@pytest.fixture
def old(real):
    site = machine.set_up_small_stack(real, RELEASE)
    values = machine.kept_placeholders(real, machine.keep_packages(real, site))
    machine.restore(RELEASE, real.root.parent, values)
    (site / "plugin.py").write_text("COST = 1.25\n")
    return real


def test_its_files_open_whole_and_are_known_as_the_harnesss_own(old):
    folder, baseline = old.root / "reports/night", old.root / "baselines/cpu-lab.json"
    run = load_run(folder)
    for opened, file in ((run, folder / "results.json"), (load_baseline(baseline), baseline)):
        assert_whole(json.loads(json.dumps(asdict(opened))), read(file))
    assert read_state(folder)[0].cases.keys() == {case.id for case in run.cases}
    tickets = {ticket["cause"] for ticket in read(folder / "tickets.json")["tickets"]}
    assert {cause.key for cause in find_causes(run, folder)} == tickets
    assert RunFolder(folder).foreign() == []


def test_its_kept_stack_runs_its_set_up_and_is_moved_out_of_the_cache(old):
    config = (old.root / "harness.toml").read_text()
    old.write("harness.toml", config.replace("FROM_SETUP=2", "FROM_SETUP=4"))
    done = old.run("checks")
    assert (done.run.kept_pairs, done.run.benchmarks[0].ratio) == (True, pytest.approx(2.5))
    assert done.outcomes["test_fails"] == "known-failure"
    # A flaky test's ticket keeps its label.
    tickets = {
        t["kind"]: t["cause"] for t in read(old.root / "reports/night/tickets.json")["tickets"]
    }
    assert tickets["flaky"] in [cause.key for cause in find_causes(done.run, done.folder)]
    shutil.rmtree(old.root.parent / "cache")
    assert "Its stack is kept in" in old.harness("baseline", "show").out


def test_a_journals_measures_keep_their_meanings():
    names = ["sample", "pair", "kept-pair", "stack-pair", "all-cores-pair", "kept-sample"]
    assert [Measure(name).value for name in names] == [
        *("stored timings", "reference stack", "stack and source"),
        *("stack alone", "all cores", "outside the stack"),
    ]
