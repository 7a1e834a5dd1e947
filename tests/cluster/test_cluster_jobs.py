"""However a job ends, each test is counted once, and the machine's fault is never the test's."""

import json
import signal

import pytest

from harness.analysis.causes import find_causes
from harness.results.run import load_run

STRUCK = """
    def test_before(): tally("before")
    def test_struck():
        tally(f"struck in {JOB}")
        import os, pathlib, time
        journal = pathlib.Path(os.environ["HARNESS_RUN"], "journal.jsonl")
        while 'test_before", "outcome": "passed"' not in journal.read_text(): time.sleep(0.01)
        if JOB < %d: strike()
    def test_after(): tally("after")
"""
BLOCKED = """
    def test_a():
        tally("started")
        wait_for("go")
"""


@pytest.mark.parametrize(
    ("scheduler", "fates", "words"),
    [
        (
            "slurm",
            [["TIMEOUT", "SIGTERM"], ["VANISHED", "SIGKILL"]],
            ["Job 1 reached its walltime.", "Job 2 vanished"],
        ),
        (
            "pbs",
            [["PREEMPTED", "SIGTERM"], ["NODE_FAIL", "SIGKILL"]],
            ["Job 1.server was killed by SIGTERM.", "Job 2.server lost a node."],
        ),
    ],
)
@pytest.mark.slow
def test_after_a_machine_fault_the_run_goes_on_in_another_job(cluster, scheduler, fates, words):
    last = len(fates) + 1
    cluster.site(scheduler, nodes=1, follow_ups=3).tests(STRUCK % last).fates(*fates)
    done = cluster.run("checks", "--strict")
    assert (done.code, done.run.counts()) == (0, {"passed": 3}), done.out + done.err
    assert cluster.tally == ["before", *(f"struck in {n + 1}" for n in range(last)), "after"]
    assert all(word in done.out for word in words), done.out


@pytest.mark.slow
def test_a_run_stops_itself_before_its_walltime_and_ends_in_a_second_job(cluster):
    # The first job finds that its set-up has used up all but two seconds of its time.
    late = '[ "$SLURM_JOB_ID" != 1 ] || SECONDS=3298'
    cluster.site(walltime="1:00:00", setup=[late]).tests(STRUCK % 2)
    done = cluster.run()
    assert (done.code, done.run.counts()) == (0, {"passed": 3}), done.out + done.err
    assert "Job 1 neared its walltime." in done.run.notes
    cluster.drain()
    assert len(cluster.jobs) == 2 and cluster.jobs[0]["state"] == "COMPLETED"


@pytest.mark.parametrize(("scheduler", "how"), [("slurm", "SIGKILL"), ("pbs", None)])
@pytest.mark.slow
def test_a_lost_job_is_undecided_and_gets_no_ticket(cluster, scheduler, how):
    failing = "\n    def test_dying_node(): assert JOB > 1"
    cluster.site(scheduler, nodes=1, follow_ups=0).tests(failing + STRUCK % 2)
    cluster.fates(["VANISHED", how])
    done = cluster.run()
    assert done.code == 3 and "vanished from the scheduler" in done.run.stopped
    assert done.run.counts() == {"passed": 1, "not-run": 3} and done.run.stack.backend == "cpu"
    assert not find_causes(done.run, done.folder)
    assert "<error" in (done.folder / "junit.xml").read_text()
    if scheduler == "slurm":
        resumed = cluster.project.resume(done.folder)
        assert (resumed.code, resumed.run.counts()) == (0, {"passed": 4})
        assert cluster.tally.count("before") == 1


@pytest.mark.slow
def test_another_controller_attaches_to_the_job_of_one_that_died(cluster):
    project = cluster.project
    cluster.site(nodes=1).tests(BLOCKED).touch("hold")
    first = cluster.start()
    project.wait_for(lambda: cluster.jobs)
    assert "Another harness is following" in project.resume(cluster.folder).err
    first.send_signal(signal.SIGHUP)
    first.communicate()
    file = cluster.folder / "jobs" / "jobs.json"  # as if it had died before it could save the id
    file.write_text(file.read_text().replace('"id": "1"', '"id": ""'))
    second = project.start("run", "--resume", str(cluster.folder))
    (cluster.home / "hold").unlink()
    project.wait_for(lambda: cluster.tally)
    cluster.touch("go")
    assert "PASS" in second.communicate()[0]
    assert (second.returncode, len(cluster.jobs), cluster.tally) == (0, 1, ["started"])


@pytest.mark.parametrize(("scheduler", "queued"), [("slurm", False), ("pbs", True)])
@pytest.mark.slow
def test_cancelling_the_controller_cancels_its_job(cluster, scheduler, queued):
    cluster.site(scheduler, nodes=1).tests(BLOCKED).touch("hold" if queued else "nothing")
    controller = cluster.start()
    cluster.project.wait_for(lambda: cluster.jobs if queued else cluster.tally)
    controller.terminate()
    controller.communicate()
    cluster.project.wait_for(lambda: cluster.jobs[0]["state"] == "CANCELLED")
    run = load_run(cluster.folder)
    assert (controller.returncode, len(cluster.jobs), run.counts()) == (3, 1, {"not-run": 1})


def test_a_job_that_stays_held_is_cancelled(cluster):
    cluster.site("pbs", nodes=1).tests(BLOCKED).touch("hold")
    cluster.touch("held")
    done = cluster.run()
    assert (done.code, [job["state"] for job in cluster.jobs]) == (3, ["CANCELLED"])
    assert done.run.stopped.startswith("Job 1.server is held: ")


def test_a_job_that_its_owner_deletes_gets_no_follow_up(cluster):
    cluster.site("pbs", nodes=1).tests(STRUCK % 2).fates(["CANCELLED", "SIGTERM"])
    done = cluster.run()
    assert (done.code, len(cluster.jobs), done.run.stopped) == (3, 1, "Job 1.server was cancelled.")


def test_a_failing_setup_line_is_shown_and_gets_no_follow_up(cluster):
    done = cluster.site(setup=["ls /no/such/module"]).tests(BLOCKED).run()
    assert (done.code, len(cluster.jobs)) == (3, 1)
    assert "failed: ls /no/such/module" in done.run.stopped


def test_a_refused_job_gets_exit_2_unless_it_was_queued_all_the_same(cluster):
    cluster.site(nodes=1, poll=5).tests("def test_a(): pass").touch("refuse", "Invalid account")
    done = cluster.run()
    assert done.code == 2 and "sbatch did not take the job: Invalid account." in done.err
    assert not done.folder.exists()
    cluster.touch("stutter")
    cluster.touch("mute")  # and nothing is lost while the scheduler does not answer
    done = cluster.run()
    assert (done.code, len(cluster.jobs)) == (0, 1) and "Job 1 cannot be seen" in done.err


def test_wrong_input_that_only_the_job_can_see_gets_exit_2(cluster):
    done = cluster.site(nodes=1).tests(BLOCKED).run("checks", "-k", "a and")
    assert done.code == 2 and "'-k'" in done.err


@pytest.mark.slow
def test_inside_an_allocation_nothing_is_submitted(cluster):
    cluster.site(nodes=1, modules=["a/1"]).tests(
        """
    @pytest.mark.parametrize("n", range(4))
    def test_n(n): assert os.environ["LOADED"] == "load a/1;" and "JIRA_TOKEN" not in os.environ
    """
    )
    done = cluster.run(SLURM_JOB_ID="77", SLURM_JOB_NODELIST="n3,n4", JIRA_TOKEN="hunter2-x")
    assert (done.code, cluster.jobs) == (0, []), done.out + done.err
    assert {case.node for case in done.run.cases} == {"n3", "n4"}


@pytest.mark.slow
def test_suites_are_staged_before_the_job_which_has_no_network(cluster):
    project = cluster.project
    project.wheel("helper", "1", {"helper.py": ""})
    suite = '[suites.mine]\npaths = ["checks"]\nrequires = ["helper"]'
    cluster.site(nodes=1, more=suite, setup=["export PIP_NO_INDEX=1"])
    cluster.tests("def test_a(): import helper")
    done = cluster.run("mine", PIP_FIND_LINKS=str(project.root / "dist"))
    assert done.code == 0, done.out + done.err
    assert json.loads((done.folder / "jobs" / "jobs.json").read_text())["format"] == 1


@pytest.mark.slow
def test_an_upgrade_runs_each_stack_in_a_job_and_rejects_what_is_newly_broken(cluster):
    source = """
        import itertools
        ticks = itertools.count()
        def test_new(): assert not os.getenv("NEWER")
        def test_both(): assert compute() is None
        @pytest.mark.benchmark(timer=lambda: next(ticks) / 1e3, max_time=0.001,
                               calibration_precision=1)
        def test_speed(benchmark): benchmark(int)
    """
    cluster.site(nodes=1, more="[explain]\nautomatic = false").tests(source)
    arguments = ["checks", "--from", "default", "--to", "default", "--env", "NEWER=1"]
    done = cluster.project.harness("upgrade", *arguments, "--site", "test", "--out", cluster.folder)
    run = load_run(cluster.folder)
    assert (done.code, len(cluster.jobs), run.benchmarks[0].verdict) == (1, 2, "pass")
    assert run.upgrade.newly_broken == ["checks/test_a.py::test_new"]
    assert run.upgrade.already_broken == ["checks/test_a.py::test_both"]
