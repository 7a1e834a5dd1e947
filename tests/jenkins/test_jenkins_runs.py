"""The actions that move runs: `pull`, `base` and `collect`."""

import os
from pathlib import Path

import pytest
from jenkins_server import Build

from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.results.run import Case, Request, Run, SuiteRecord, load_run, save_run
from harness.shared.fingerprint import Fingerprint

LOG = "logs/t[a b]#1%.txt"


def write_run(folder, tier="nightly", backend="xpu", commit="", log=LOG, **fields):
    plan = make_plan(load_config(), [tier], Path.cwd())
    run = Run(
        verdict="fail",
        stack=Fingerprint(backend=backend, plugin={"commit": commit}),
        size=plan.size(backend),
        suites=[SuiteRecord(name, list(suite.scopes)) for name, suite in plan.suites.items()],
        benchmarks=[],
        cases=[Case("t.py::t[jit=False]", "failed", message="NoneType", log=log)],
    )
    vars(run).update(fields)
    save_run(run, Path(folder))
    return (Path(folder) / "results.json").read_bytes()


def archived(number, **fields):
    files = {"results.json": write_run("made", **fields), LOG: b"\xff log", "workers/1.log": b"x"}
    return Build(number, "FAILURE", files={f"harness-report/{k}": v for k, v in files.items()})


def pulled():
    return sorted(path.name for path in Path("reports").glob("*"))


def test_pull_brings_each_finished_run_once(jenkins, cli):
    running = archived(3)
    running.polls_left = 9
    jenkins.add("jax/trusted/main", builds=[archived(1), Build(2, "ABORTED"), running])
    code, text = cli("pull")
    assert code == 0 and "#2 archived no run" in text and "#3 is running" in text
    assert pulled() == ["20270115-080100-jax-trusted-main-1"]
    folder = Path("reports", *pulled())
    (case,) = load_run(folder).cases
    assert (case.id, case.message) == ("t.py::t[jit=False]", "NoneType")
    assert (folder / case.log).read_bytes() == b"\xff log" and not (folder / "workers").exists()
    running.polls_left = 0
    jenkins.requests.clear()
    assert "Pulled 1 run; 1 here already; 0 failed." in cli("pull")[1]
    assert not any("/main/1/" in line for line in jenkins.requests)


def test_pull_brings_the_run_of_each_stack(jenkins, cli):
    build = archived(1)
    build.files = {
        name.replace("harness-report/", f"harness-report/{stack}-cpu/"): data
        for stack in ("old", "new")
        for name, data in build.files.items()
    }
    jenkins.add("jax/trusted/main", builds=[build])
    assert "Pulled 2 runs" in cli("pull")[1] and "2 here already" in cli("pull")[1]
    assert [name[-9:] for name in pulled()] == ["1-new-cpu", "1-old-cpu"]


def test_pull_keeps_pull_requests_out_of_the_history(jenkins, cli):
    jenkins.add("jax/trusted/main", builds=[archived(1), archived(2)])
    jenkins.add("jax/pull-requests/PR-7", builds=[archived(1)])
    assert cli("pull", "--job", "jax", "--last", 1)[0] == 0
    assert pulled() == ["20270115-080200-jax-trusted-main-2", "pull-requests"]
    assert len(list(Path("reports/pull-requests").glob("*PR-7-1/results.json"))) == 1


@pytest.mark.parametrize("faults", [["cut"] * 3, ["drop"] * 3, [(404, {}, b"")]])
def test_a_download_that_fails_leaves_nothing_and_comes_next_time(jenkins, cli, faults):
    jenkins.add("jax/trusted/main", builds=[archived(1), archived(2)])
    jenkins.faults = [("/2/artifact/harness-report/logs", fault) for fault in faults]
    code, text = cli("pull")
    assert code == 3 and "#2 was not pulled" in text
    assert pulled() == ["20270115-080100-jax-trusted-main-1"]
    assert cli("pull")[0] == 0 and len(pulled()) == 2


@pytest.mark.parametrize(
    ("fields", "files", "words"),
    [
        ({}, {"../../../stray": b"x"}, "outside the run's folder"),
        ({"log": "../../harness.toml"}, {}, "outside the run's folder"),
        ({"log": "/absent"}, {}, "outside the run's folder"),
        ({"format": 99}, {}, "Upgrade the harness"),
        ({}, {"results.json": b"{"}, "results.json is damaged"),
        ({}, {"a": b"x" * 30_000, "b": b"x" * 30_000}, "over the limit"),
    ],
)
def test_an_unsound_run_is_refused_whole(jenkins, cli, monkeypatch, fields, files, words):
    monkeypatch.setattr("harness.jenkins.pull.MAX_RUN_BYTES", 50_000)
    build = archived(1, **fields)
    build.files |= {f"harness-report/{name}": data for name, data in files.items()}
    jenkins.add("jax/trusted/main", builds=[build])
    code, text = cli("pull")
    assert code == 3 and words in text and pulled() == []


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "fields",
    [
        {"tier": "features"},
        {"tier": "models"},
        {"backend": "cuda"},
        {"stopped": "The device died."},
        {"request": Request(["nightly"], keyword="sort")},
        {"request": Request(["nightly"], benchmarks_only=True)},
        {"suites": [SuiteRecord("all", ["."], unavailable="no network")]},
    ],
)
def test_the_base_is_the_last_run_that_covers_preci(here, cli, fields):
    write_run("main/1")
    write_run("main/2", "weekly")
    write_run("main/3", **fields)
    assert cli("base", "main", "--backend", "xpu") == (0, "main/2\n")


def test_the_base_has_precis_model_size_unless_that_run_is_of_older_code(here, cli):
    write_run("main/1", "preci", commit="aaa")
    write_run("main/2", "nightly", commit="aaa")
    assert cli("base", "main", "--backend", "xpu")[1] == "main/1\n"
    write_run("main/3", "nightly", commit="bbb")
    assert cli("base", "main", "--backend", "xpu")[1] == "main/3\n"


def test_a_damaged_or_absent_history_blocks_no_pull_request(here, cli):
    code, text = cli("base", "main", "--backend", "xpu")
    assert code == 0 and "every failure counts" in text
    write_run("main/1")
    write_run("main/2")
    Path("main/2/results.json").write_text("{")
    code, text = cli("base", "main", "--backend", "xpu")
    assert code == 0 and text.startswith("main/1\n") and "damaged" in text


def test_collect_copies_the_run_without_links_and_adds_its_summary(here, cli):
    write_run("run")
    Path("private").write_text("x")
    Path("run/link").symlink_to("../private")
    os.mkfifo("run/pipe")
    assert cli("collect", "run", "out")[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["results.json", "summary.txt"]
    assert f"log: out/{LOG}" in Path("out/summary.txt").read_text()
    assert "not empty" in cli("collect", "run", "out")[1]
    assert "lies inside" in cli("collect", "", "other")[1]


def test_collect_says_so_when_a_run_was_killed_or_never_began(here, cli):
    assert cli("collect", "run", "a")[0] == 0
    assert "before the run began" in Path("a/summary.txt").read_text()
    Path("run").mkdir()
    Path("run/journal.jsonl").touch()
    assert cli("collect", "run", "b")[0] == 0 and Path("b/journal.jsonl").exists()
    assert "NO VERDICT: run has not finished" in Path("b/summary.txt").read_text()
