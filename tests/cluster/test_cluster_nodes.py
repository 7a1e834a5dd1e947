"""Inside a job: tests are spread over nodes and devices, and a bad node is named and left out."""

import json
import sys

import pytest

from harness.cluster import connection, wire
from tests.small_stack import small_stack

EACH_DEVICE = """
    @pytest.mark.parametrize("n", range(8))
    def test_n(n):
        compute()
        names = ["ZE_AFFINITY_MASK", "CUDA_VISIBLE_DEVICES", "STANDIN_NUMA"]
        tally(" ".join([NODE, *(os.environ[name] for name in names if name in os.environ)]))
"""


def test_aurora_gives_the_outcomes_of_a_local_run_and_no_secret(cluster):
    project = cluster.project.stand_in("xpu", count=2)
    cluster.site("pbs", name="aurora", gpus=1).tests(
        EACH_DEVICE
        + """
    def test_fails(): print("said so"); assert compute() is None
    def test_crashes(): os.abort()
    @pytest.mark.multi_device
    def test_all(): assert len(jax.local_devices()) == 2
    def test_environment():
        assert not [value for value in os.environ.values() if "hunter2" in value]
        assert os.environ["JAX_ENABLE_X64"] == "1" and "PALS_RANKID" not in os.environ
        assert os.environ["LOADED"] == "load oneapi/release xpu-smi;"
        assert os.environ["ZE_FLAT_DEVICE_HIERARCHY"] == "FLAT"
    """
    )
    secrets = dict.fromkeys(["JIRA_TOKEN", "DEPLOY_KEY", "JAX_API_TOKEN"], "hunter2-x")
    done = cluster.run(site="aurora", JAX_ENABLE_X64="1", **secrets)
    assert done.code == 1, done.out + done.err
    assert done.outcomes == {
        **{f"test_n[{n}]": "passed" for n in range(8)},
        "test_fails": "failed",
        "test_crashes": "crashed",
        "test_all": "passed",
        "test_environment": "passed",
    }
    assert len(cluster.tally) == 8
    places = {f"{case.node} {case.device}" for case in done.run.cases if "test_n" in case.id}
    assert places == set(cluster.tally) == {"n1 0", "n1 1", "n2 0", "n2 1"}
    assert "said so" in done.log("test_fails") and not done.cases["test_fails"].unconfirmed
    assert done.run.notes == ["Job 1.server at site 'aurora' had n1, n2."]
    files = [file for file in done.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if b"hunter2" in file.read_bytes()]
    assert project.resume(done.folder).code == 1 and len(cluster.jobs) == 1


def test_bad_nodes_are_named_and_left_out_and_workers_are_bound(cluster):
    cluster.project.stand_in("cuda", count=2)
    cluster.site(nodes=4, gpus=2, numa=[0, 8]).tests(EACH_DEVICE)
    cluster.node("n1", dead=["1"])
    cluster.node("n2", count=1)
    cluster.touch("n4.down")
    done = cluster.run()
    assert done.code == 0, done.out + done.err
    assert set(cluster.tally) == {"n3 0 0", "n3 1 8"}
    notes = {note.split()[1]: note for note in done.run.notes if "was left out" in note}
    assert "device lost" in notes["n1"] and "1 device, and should have 2" in notes["n2"]
    assert "Connection refused" in notes["n4"] and len(notes) == 3


def test_a_node_unlike_the_others_is_left_out(cluster):
    cluster.project.stand_in("cuda")
    cluster.site(nodes=3, gpus=1).tests("def test_a(): compute()").node("n1", kind="NVIDIA L40")
    done = cluster.run()
    assert (done.code, done.run.stack.hardware) == (0, "NVIDIA A100")
    assert "Node n1 was left out. It differs from the others (hardware: NVIDIA A100 ->" in done.out


@pytest.mark.parametrize(
    ("backend", "words"), [("cuda", "n1: The cuda backend did not start"), ("cpu", "no plugin")]
)
def test_without_a_gpu_nothing_runs_and_no_job_follows(cluster, backend, words):
    cluster.project.stand_in(backend, count=0)
    done = cluster.site(nodes=1, gpus=1).tests("def test_a(): tally('ran')").run()
    assert (done.code, cluster.tally, len(cluster.jobs)) == (3, [], 1)
    assert words in done.run.stopped


@pytest.mark.slow
def test_tests_of_a_node_that_dies_run_again_elsewhere(cluster):
    cluster.project.stand_in("cuda")
    cluster.site(nodes=3, gpus=1).tests(
        """
    def test_device_dies():
        if not cluster_had("device"):
            (CLUSTER / f"{NODE}.json").write_text(json.dumps(jax.machine() | {"dead": ["0"]}))
        compute()
    def test_node_dies():
        if not cluster_had("node"):
            os.kill(int((CLUSTER / f"{NODE}.pid").read_text()), signal.SIGKILL)
            wait_for("never")
    def test_other(): compute()
    def cluster_had(fault):
        had = (CLUSTER / fault).exists()
        (CLUSTER / fault).touch()
        return had
    """
    )
    for name in ("n1", "n2", "n3"):
        cluster.node(name)
    done = cluster.run()
    assert (done.code, done.run.counts()) == (0, {"passed": 3}), done.out + done.err
    assert "The device stopped working" in done.out and "was killed by SIGKILL" in done.out
    assert len(cluster.jobs) == 1


@pytest.mark.slow
def test_a_test_that_kills_devices_does_not_get_them_all(cluster):
    cluster.project.stand_in("cuda")
    cluster.site(nodes=3, gpus=1).tests(
        """
    def test_kills():
        tally(NODE)
        (CLUSTER / f"{NODE}.json").write_text(json.dumps(jax.machine() | {"dead": ["0"]}))
        compute()
    """
    )
    for name in ("n1", "n2", "n3"):
        cluster.node(name)
    done = cluster.run()
    assert (done.code, done.outcomes, len(cluster.tally)) == (3, {"test_kills": "not-run"}, 2)
    assert "Two nodes died while they ran checks/test_a.py::test_kills" in done.run.stopped


@pytest.mark.slow
def test_timings_are_recorded_and_paired_on_the_first_good_node(cluster):
    project = cluster.project
    cluster.site(more="[gate]\nbudget = 0").touch("n1.down")
    cluster.tests(
        """
    @pytest.mark.benchmark(max_time=0.01, min_rounds=2)
    def test_timed(benchmark):
        tally(NODE)
        benchmark.pedantic(abs, (1,), rounds=2)
    """
    )
    small_stack(project)
    with (project.root / "harness.toml").open("a") as file:
        file.write(f'\n[stacks.default]\npython = "{project.python}"\n')
    recorded = project.harness("baseline", "record", "checks", "--site=test", "--processes=3")
    assert recorded.code == 0 and "Recorded 1 benchmark" in recorded.out, recorded.err
    (baseline,) = project.root.glob("baselines/*.json")
    assert len(json.loads(baseline.read_text())["benchmarks"]) == 1
    assert cluster.run("checks").run.kept_pairs
    baseline.unlink()
    paired = cluster.run("checks", "--against=default")
    (timed,) = paired.run.benchmarks
    assert (timed.node, timed.method) == ("n2", "paired") and timed.pairs
    assert set(cluster.tally) == {"n2"}
    again = project.harness("baseline", "accept", paired.folder, "--reason=r", JAX_ENABLE_X64="1")
    assert again.code == 2 and "this is not its stack" in again.err


def test_a_node_that_falls_silent_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT_SECONDS", 0.001)
    command = [sys.executable, "-c", "import sys; print('a banner'); sys.stdin.read()"]
    silent = connection.Connection(command, {}, tmp_path / "log", print, OSError)
    with pytest.raises(OSError, match="It stopped answering"):
        silent.call("cores").result(120)
    silent.reap()


@pytest.mark.slow
def test_an_application_is_compared_in_a_job(real_cluster):
    project = real_cluster.site(nodes=1, more='[stacks.new]\nenv = { SCALE = "2" }').project
    source = "import os, jax\nprint(jax.jit(abs)(float(os.getenv('SCALE', 1))))\nopen('left', 'w')"
    project.write("fit.py", source)
    done = real_cluster.run("apps/fit::results", "--app=fit.py", "--stack=new", "--against=default")
    assert done.code == 1 and "it was 1, and is 2" in done.out, done.out + done.err
    assert not (project.root / "left").exists()
