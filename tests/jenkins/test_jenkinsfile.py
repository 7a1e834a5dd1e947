"""The Jenkinsfile, executed by Groovy. One JVM runs every scenario, for all of pytest's workers."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from filelock import FileLock
from jenkins_server import Build

from harness.jenkins.setup import PARAMETERS
from harness.results.run import load_run

HERE = Path(__file__).parent
REPOSITORY = HERE.parent.parent
AWKWARD = "-a b'\"; touch injected $(touch injected) *"
PR = {"BRANCH_NAME": "PR-7", "CHANGE_ID": "7", "CHANGE_TARGET": "main"}
CODES = {0: "SUCCESS", 1: "FAILURE", 2: "FAILURE", 3: "UNSTABLE", 124: "UNSTABLE", 137: "FAILURE"}


def scenario(params=None, env=None, **more):
    return {"params": params or {}, "env": env or {}, **more}


def real(params=None, env=None, more_config="", **more):
    return scenario(params, {"REAL": "1", **(env or {})}, config=more_config, **more)


WHEELS = 'build = "mkdir dist; cp ../${WHEEL:-fast}/* dist"'
STACKS = 'stacks = ["default", "b"]\nweekly_day = "never"\n[stacks.b]\nown_baseline = true'
SCENARIOS = {
    **{f"exit {code}": scenario(env={"RUN_EXIT": str(code)}) for code in CODES},
    "pr": scenario(env=PR),
    "token": scenario(env={"KIND": "token"}),
    "no tickets": scenario(env={"RUN_EXIT": "1", "DELIVER_EXIT": "3"}),
    "no credential": scenario(no_credential=True),
    "no report": scenario(env={"COLLECT_EXIT": "127"}),
    "aborted": scenario(abort="step run"),
    "from a pr": scenario(upstream=[{"fullProjectName": "jax/pull-requests/PR-7"}]),
    # These use the real harness and share a history, in this order.
    "merge": real(None, {"FAULT": "old", "BUILD_NUMBER": "900"}, WHEELS),
    "same fault": real(None, PR | {"FAULT": "old", "READ_ONLY": "1"}, WHEELS),
    "new fault": real(None, PR | {"FAULT": "new", "WHEEL": "slow", "READ_ONLY": "1"}, WHEELS),
    "accept": real({"ACCEPT": "900", "REASON": AWKWARD}, {"FAULT": "old"}, WHEELS),
    "night": real(None, None, STACKS, scheduled=True, lose_agent_at=137),
}

# As root, nothing is read-only, so the real harness is told what a pull request's agent would find.
REAL = """import os, sys
from harness.cli import main
access = os.access
os.access = lambda path, mode: access(path, mode) and not (
    os.getenv("READ_ONLY") and mode == os.W_OK and "history" in str(path))
os.environ["CONTROLLER"] = str(os.getpid())
sys.exit(main())
"""
HARNESS = f"""#!/bin/sh
echo "$3 $JIRA_TOKEN$GIT_PASSWORD" >> calls
[ -z "$REAL" ] || exec {shlex.quote(sys.executable)} -c {shlex.quote(REAL)} "$@"
case "$3" in
    plan) printf 'TITLE=t\\tAGENT=jax-xpu\\tREPORT=harness-report\\tSCHEDULE=H 1 * * *\\t'
          echo "DELIVERY=filing tickets\tLOGIN=jira\tLOGIN_KIND=${{KIND:-user}}" ;;
    run) exit "${{RUN_EXIT:-0}}" ;;
    deliver) exit "${{DELIVER_EXIT:-0}}" ;;
    collect) [ -z "$COLLECT_EXIT" ] || exit "$COLLECT_EXIT"
             mkdir "$REPORT" && touch "$REPORT/junit.xml" ;;
esac
"""
TESTS = """import itertools, os, plugin, pytest
ticks = itertools.count()
def test_a(): raise OSError(os.environ['FAULT'])
@pytest.mark.benchmark(timer=lambda: next(ticks) * plugin.COST / 1000, max_time=0.001,
                       calibration_precision=1)
def test_b(benchmark): benchmark(lambda: 7)
"""
NIGHT = """import os, pathlib, time
def test_first(): print("ran", file=open("tally", "a"))
def test_second():
    if not pathlib.Path("killed").exists():
        journal = pathlib.Path(os.environ["HARNESS_RUN"], "journal.jsonl")
        while '"passed"' not in journal.read_text(): time.sleep(0.01)
        pathlib.Path("killed").touch()
        os.kill(int(os.environ["CONTROLLER"]), 9)
        time.sleep(60)
"""
CONFIG = """backend = "xpu"
suites.mine.paths = ["test_a.py"]
suites.night.paths = ["test_night.py"]
tiers.preci.suites = ["mine"]
tiers.nightly.suites = ["night"]
gate = {{processes = 3, keep_stack = false}}
[jenkins]
history = "{root}/history"
lock = "{root}/lock"
"""
WORKSPACE = {
    "dist/stale-1-py3-none-any.whl": "",
    "harness-report/stale.txt": "",
    "test_a.py": TESTS,
    "test_night.py": NIGHT,
    "calls": "",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def make_agent(root):
    """An agent with an XPU that tests/standin plays. Returns its variables."""
    machine = {"count": 1, "name": "sycl", "platform": "sycl", "kind": "Intel GPU"}
    shutil.copytree(REPOSITORY / "tests" / "standin", root / "site")
    write(root, {"bin/harness": HARNESS, "machine.json": json.dumps(machine)})
    for name in ("jax", "jaxlib", "intel_extension_for_openxla"):
        version = "0.6.0" if "intel" in name else "0.4.38"
        metadata = f"Name: {name}\nVersion: {version}\n"
        write(root / "site", {f"{name}-{version}.dist-info/METADATA": metadata})
    info = {
        "METADATA": "Metadata-Version: 2.1\nName: plugin\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "RECORD": "",
    }
    for folder, cost in (("fast", 1), ("slow", 1.5)):
        (root / folder).mkdir()
        with zipfile.ZipFile(root / folder / "plugin-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("plugin.py", f"COST = {cost}")
            for name, text in info.items():
                wheel.writestr(f"plugin-1.dist-info/{name}", text)
    return {
        "PATH": f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(root),
        "PYTHONPATH": f"{root / 'site'}{os.pathsep}{REPOSITORY}",
        "STANDIN": str(root / "machine.json"),
        "TPU_SKIP_MDS_QUERY": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_benchmark.plugin",
    }


def check_out(workspace, origin, pull_request):
    """Make it a clone of `origin`, which the first call fills."""
    if not origin.exists():
        git(workspace, "init", "--bare", origin)
    git(workspace, "init")
    git(workspace, "remote", "add", "origin", origin)
    if not git(workspace, "ls-remote", "origin"):
        git(workspace, "commit", "--allow-empty", "-m", "Start")
        git(workspace, "push", "origin", "HEAD:refs/heads/main")
    git(workspace, "fetch", "origin")
    git(workspace, "checkout", "--detach", "origin/main")
    if pull_request:
        git(workspace, "commit", "--allow-empty", "-m", "Change")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@localhost", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def execute(root):
    agent, scenarios = make_agent(root), []
    for number, (name, given) in enumerate(SCENARIOS.items(), 1):
        config = CONFIG.format(root=root) + given.get("config", "")
        write(root / name, WORKSPACE | {"harness.toml": config})
        env = agent | {"BUILD_NUMBER": str(number)} | given["env"]
        if "REAL" in env:
            check_out(root / name, root / "origin.git", "CHANGE_ID" in env)
        scenarios.append(given | {"name": name, "env": env, "workspace": str(root / name)})
    text = (REPOSITORY / "Jenkinsfile").read_text()
    write(root, {"Jenkinsfile": text, "scenarios.json": json.dumps(scenarios)})
    done = subprocess.run(
        ["groovy", HERE / "pipeline.groovy", "Jenkinsfile", "scenarios.json", "builds.json"],
        cwd=root,
        env=os.environ | {"JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    (root / "console").write_text(done.stdout + done.stderr)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    if not shutil.which("groovy"):
        assert not os.environ.get("REQUIRE_GROOVY"), "REQUIRE_GROOVY is set, and there is no groovy"
        pytest.skip("the Jenkinsfile needs groovy: apt-get install groovy default-jre-headless")
    shared = tmp_path_factory.getbasetemp()
    root = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "agent"
    with FileLock(f"{root}.lock"):
        if not root.exists():
            execute(root)
    assert (root / "builds.json").exists(), (root / "console").read_text()
    builds = json.loads((root / "builds.json").read_text())
    for name, build in builds.items():
        build["workspace"], build["history"] = root / name, root / "history"
        build["calls"] = [line.strip() for line in (root / name / "calls").read_text().splitlines()]
    return builds


def run_of(build, folder="harness-report"):
    return load_run(build["workspace"] / folder)


@pytest.mark.parametrize("code", CODES)
def test_each_exit_code_has_its_result_and_only_the_delivery_sees_a_secret(builds, code):
    build = builds[f"exit {code}"]
    verdict = {0: "pass", 1: "fail", 3: "undecided", 124: "out of time"}.get(code)
    assert build["result"] == CODES[code]
    assert build["description"] == f"t: {verdict or f'no verdict (exit {code})'}"
    assert build["archived"] == build["junit"] == ["harness-report/junit.xml"]
    delivery = ["deliver jira-secret"] if verdict else []
    assert build["calls"] == ["plan", "run", *delivery, "collect"]


def test_the_main_job_gets_its_parameters_schedule_and_agent(builds):
    build = builds["token"]
    assert build["parameters"] == PARAMETERS and "cron H 1 * * *" in build["triggers"]
    assert build["labels"] == ["jax", "jax-xpu"] and "deliver jira-secret" in build["calls"]


def test_a_pull_request_gets_no_agent_credential_or_schedule_that_its_own_plan_asks_for(builds):
    build = builds["pr"]
    assert set(build["labels"]) == {"jax-pull-requests"} and "triggers" not in build
    assert build["calls"] == ["plan", "run", "collect"]
    assert (builds["from a pr"]["result"], builds["from a pr"]["calls"]) == ("FAILURE", [])


@pytest.mark.parametrize(
    ("name", "result", "description", "archived"),
    [
        ("no tickets", "FAILURE", "t: fail; filing tickets failed", 1),
        ("no credential", "UNSTABLE", "t: pass; filing tickets failed", 1),
        ("no report", "UNSTABLE", "t: pass", 0),
        ("aborted", "ABORTED", "no verdict", 1),
    ],
)
def test_trouble_shows_beside_the_verdict(builds, name, result, description, archived):
    build = builds[name]
    assert (build["result"], build["description"]) == (result, description)
    assert len(build["archived"]) == archived


def test_a_pull_request_is_blamed_only_for_its_own_faults(builds):
    merge, same, new = (builds[name] for name in ("merge", "same fault", "new fault"))
    assert [b["result"] for b in (merge, same, new)] == ["FAILURE", "SUCCESS", "FAILURE"]
    assert run_of(same).base == run_of(merge).id
    assert any(name.startswith("harness-report/tickets/") for name in merge["archived"])
    assert run_of(same).against.installed == run_of(merge).stack.installed
    found = [(b.verdict, round(b.ratio, 2)) for x in (same, new) for b in run_of(x).benchmarks]
    assert found == [("pass", 1), ("regression", 1.5)]
    assert [path.name for path in merge["history"].iterdir()] == ["branches"]
    assert not list(merge["history"].rglob(run_of(same).id))


def test_an_accepted_baseline_goes_to_a_branch_for_review(builds):
    build = builds["accept"]
    assert (build["result"], build["archived"]) == ("SUCCESS", ["harness-report/baseline.patch"])
    origin = build["history"].with_name("origin.git")
    branch = git(origin, "branch", "--list", "baseline/xpu-*")
    (file,) = git(origin, "diff", "--name-only", "main", branch).splitlines()
    recordings = json.loads(git(origin, "show", f"{branch}:{file}"))["recordings"]
    assert recordings[run_of(builds["merge"]).id]["reason"] == AWKWARD
    assert not list(origin.parent.glob("*/injected"))


def test_a_night_runs_each_stack_without_a_wheel_and_resumes_after_a_lost_agent(builds):
    build = builds["night"]
    assert build["description"] == "nightly on xpu: pass; nightly of b on xpu: pass"
    assert build["result"] == "SUCCESS" and build["labels"].count("jax-xpu") == 3
    assert (build["workspace"] / "tally").read_text() == "ran\nran\n"
    run = run_of(build, "harness-report/b-xpu")
    assert (run.stack.name, run.request.max_time, run.stack.installed) == ("b", 5 * 3600, {})


def test_pull_reads_what_the_jenkinsfile_archives(builds, jenkins, cli):
    build = builds["merge"]
    files = {name: (build["workspace"] / name).read_bytes() for name in build["archived"]}
    jenkins.add("jax/trusted/main", builds=[Build(1, "FAILURE", files=files)])
    assert cli("pull")[0] == 0
    (folder,) = Path("reports").iterdir()
    run = load_run(folder)
    assert run.stack.plugin["commit"] == git(build["workspace"], "rev-parse", "HEAD")
    assert "OSError: old" in (folder / run.cases[0].log).read_text()
