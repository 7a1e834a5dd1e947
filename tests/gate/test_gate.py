"""The stored gate, end to end. A made-up clock gives the timings, so no test here is timed.

The factors are large because the control is real, and this machine's speed may vary.
"""

import json
import re
import sys
import xml.etree.ElementTree as ET

import pytest

from harness.config.loading import load_config
from harness.gate.baseline import baseline_path, load_baseline
from harness.shared.fingerprint import Fingerprint
from harness.util.errors import InputError
from tests.conftest import Project

BENCHMARKS = """
    import itertools, os, pytest
    def clock(): return next(ticks) * float(os.getenv("COST", "1")) / 1000
    ticks = itertools.count()
    @pytest.mark.benchmark(timer=clock)
    def test_step(benchmark, model_size):
        benchmark.pedantic(int, rounds=3)
        assert not os.getenv("WRONG")
    def test_plain(): pass
"""
NAME = "checks/test_a.py::test_step[small]"
BASELINE = "baselines/cpu-lab-1.json"


def write_checks(project):
    project.write("checks/test_a.py", BENCHMARKS)
    project.write(
        "harness.toml",
        '[gate]\nmachine = "Lab 1"\nprocesses = 3\nthreshold = "90%"\nkeep_stack = false\n',
    )


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    """The text of one, recorded once for all the tests that start from it."""
    project = Project(tmp_path_factory.mktemp("recorded")).stand_in()
    write_checks(project)
    assert project.harness("baseline", "record", "checks", "--reason", "first").code == 0
    return (project.root / BASELINE).read_text()


@pytest.fixture
def recorded(project, baseline):
    write_checks(project)
    project.baseline = project.write(BASELINE, baseline)
    return project


def add_config(project, text):
    with (project.root / "harness.toml").open("a") as file:
        file.write(text)


def test_no_baseline_is_announced_and_fails_only_a_strict_run(project):
    project.write("checks/test_a.py", BENCHMARKS)
    done = project.run("checks")
    assert done.code == 0 and "no baseline" in done.out
    assert project.run("checks", "--strict").code == 3
    assert not (project.root / "baselines").exists()


def test_a_regression_fails_everywhere_and_moves_no_baseline(recorded):
    before = recorded.baseline.read_text()
    recorded.stand_in(packages={"jaxlib": "0.5.0"})
    done = recorded.run("checks", COST="1000")
    (benchmark,) = done.run.benchmarks
    assert (done.code, benchmark.id, benchmark.verdict) == (1, NAME, "regression")
    assert benchmark.low < benchmark.ratio == pytest.approx(1000) and len(benchmark.samples) == 3
    assert done.run.counts() == {"passed": 2} and "jaxlib: 0.4.38 -> 0.5.0" in done.out
    assert [f.get("type") for f in ET.parse(done.folder / "junit.xml").iter("failure")] == [
        "regression"
    ]
    assert recorded.baseline.read_text() == before
    add_config(recorded, 'advisory = ["*::test_step[*]"]')
    advised = recorded.run("checks", COST="1000")
    assert advised.code == 0 and "regression (advisory)" in advised.out


def test_faster_code_passes_and_pytest_benchmark_reads_the_timings(recorded):
    done = recorded.run("checks", "--strict", COST="0.01")
    assert (done.code, done.run.benchmarks[0].verdict) == (0, "improved")
    tool = [sys.executable, "-m", "pytest_benchmark", "compare"]
    table = recorded.call([*tool, done.folder / "pytest-benchmark.json", "--columns=mean,rounds"])
    assert re.search(r"test_step\[small\].* 10\.0000 +9$", table.out, re.M), table.out


def test_doubt_is_measured_again_until_the_tiers_budget_is_spent(recorded):
    add_config(
        recorded, '[suites.s]\npaths = ["checks"]\n[tiers.t]\nsuites = ["s"]\nbudget = 0.001'
    )
    done = recorded.run("t", COST="1.899")
    (benchmark,) = done.run.benchmarks
    assert (done.code, benchmark.verdict, len(benchmark.samples)) == (3, "inconclusive", 4)


def test_a_renamed_benchmark_is_missed_until_it_is_recorded_again(recorded):
    recorded.write("checks/test_a.py", BENCHMARKS.replace("test_step", "test_walk"))
    done = recorded.run("checks", COST="1000")
    assert (done.code, [b.verdict for b in done.run.benchmarks]) == (3, ["new", "missing"])
    assert recorded.pytest("checks").code == 3
    assert f"Dropped {NAME}" in recorded.harness("baseline", "record", "checks").out
    assert "test_walk[small]" in recorded.harness("baseline", "show").out


def test_a_benchmark_that_was_not_asked_for_is_not_missed(recorded):
    for arguments in (["checks", "-k", "plain"], ["checks", "--size", "medium"]):
        assert recorded.run(*arguments).code == 0
    assert recorded.run("checks/test_a.py::test_plain", "--strict").code == 0


def test_record_names_a_benchmark_whose_check_fails_and_keeps_its_old_timings(recorded):
    before = recorded.baseline.read_text()
    done = recorded.harness("baseline", "record", "checks", WRONG="1", COST="5")
    assert done.code == 1 and f"Left out {NAME} (failed)" in done.out
    recorded.write("checks/test_a.py", "import no_such_module")
    assert recorded.harness("baseline", "record", "checks").code == 1
    assert recorded.baseline.read_text() == before


def test_a_damaged_or_newer_baseline_is_refused(recorded):
    text = recorded.baseline.read_text()
    few = json.loads(text)
    del few["benchmarks"][NAME]["samples"][1:]
    for bad, words in [
        (text[:200], "is damaged"),
        ("", "is damaged"),
        ("{}", "no format number"),
        (text.replace('"seconds": ', '"seconds": -'), "must be above zero"),
        (json.dumps(few), "under 3 samples"),
        (text.replace('"format": 3', '"format": 4'), "Upgrade the harness"),
    ]:
        recorded.baseline.write_text(bad)
        with pytest.raises(InputError, match=words):
            load_baseline(recorded.baseline)
    for done in (recorded.run("checks"), recorded.harness("baseline", "record", "checks")):
        assert done.code == 2 and "cpu-lab-1.json" in done.err
    assert recorded.pytest("checks").code == 2 and recorded.baseline.read_text() == bad


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "2"], ["-m", "benchmark"]])
def test_plain_pytest_prints_the_table_and_fails_on_a_regression(recorded, options):
    done = recorded.pytest("checks", "--backend=cpu", "--junitxml=j.xml", *options, COST="1000")
    assert done.code == 1 and "Performance: against baselines/cpu-lab-1.json" in done.out
    (failure,) = ET.parse(recorded.root / "j.xml").iter("failure")
    assert "regression" in failure.text


def test_plain_pytest_passes_only_if_the_timings_were_checked(recorded):
    assert recorded.pytest("checks", COST="0.01").code == 0
    assert recorded.pytest("checks", "--benchmark-skip", COST="1000").code == 3
    assert recorded.pytest("checks", "--benchmark-disable", COST="1000").code == 3


def test_a_tests_own_parameter_is_not_taken_for_a_model_size(project):
    source = """
        import os, pytest
        @pytest.mark.parametrize("n", os.getenv("NAMES", "small").split())
        def test_b(benchmark, n):
            if os.getenv("SKIP"): pytest.skip()
            benchmark.pedantic(int)
    """
    project.write("test_a.py", source)
    project.write(
        "harness.toml",
        '[gate]\nprocesses = 3\nbudget = 0\nkeep_stack = false\nadvisory = "*[small]"',
    )
    project.write("pytest.ini", "[pytest]\naddopts = --ignore=build")
    project.harness("baseline", "record", ".", NAMES="small large")
    skipped = project.harness("baseline", "record", ".", NAMES="small large", SKIP="1")
    assert "Left out" in skipped.out and "Dropped" not in skipped.out
    for done in (project.run("."), project.pytest()):
        assert done.code == 3 and "MISSING test_a.py::test_b[large]" in done.out


def test_a_benchmark_that_the_gate_cannot_see_is_refused(project):
    project.write("test_a.py", "def test_a(request): request.getfixturevalue('benchmark')(int)")
    assert "as an argument" in project.run("test_a.py").cases["test_a"].message


def test_more_work_in_the_benchmark_is_not_cleared_by_pairing_with_the_same_stack(recorded):
    recorded.write("checks/test_a.py", BENCHMARKS.replace("/ 1000", "* 1000"))
    done = recorded.run(NAME, "--against", "default")
    assert done.code == 1 and "checks/test_a.py has changed since the baseline" in done.out


def test_a_baseline_for_other_cores_is_named_and_leaves_the_run_undecided(project, baseline):
    project.write("checks/test_a.py", BENCHMARKS)
    stored = json.loads(baseline)
    (recording,) = stored["recordings"].values()
    stack = recording["stack"]
    stack["hardware"] = re.sub(r"\d+ cores", "999 cores", stack["hardware"])
    path = baseline_path(load_config(folder=project.root), Fingerprint(**stack))
    project.write(path, json.dumps(stored))
    done = project.run(NAME)
    assert done.code == 3 and f"baselines/{path.name}, is for {stack['hardware']}" in done.out
    stack["hardware"] = stack["hardware"].replace(",", " Pro,")  # another model
    project.write(path, json.dumps(stored))
    assert "The project has baselines" in project.run(NAME).run.reasons[0]
