"""Stacks with a wrapper: the real bubblewrap, and a daemon that behaves as Docker's does."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.stack.images import Image
from harness.stack.wrapper import Wrapper
from harness.util.errors import InputError

DAEMON = [sys.executable, "-IS", str(Path(__file__).with_name("daemon.py"))]
CHECKS = """
    import os, signal, time
    def test_variables(backend):
        assert list(map(os.getenv, ["OWN", "SET_UP", "JAX_ENABLE_X64"])) == ["a b", "1", "1"]
        assert os.getenv("OUTSIDE") is None and os.getenv("IMAGE") == "yes"
    def test_crash():
        print("last words", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    def test_hang(): time.sleep(100)
"""


def bubblewrap(project):
    """It shows only the system, the stack and the folders that the harness asks for."""
    words = ["bwrap", "--clearenv", "--setenv", "IMAGE", "yes", "--unshare-pid", "--proc", "/proc"]
    words += ["--dev", "/dev", "--tmpfs", "/tmp"]
    for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix):
        words += ["--ro-bind-try", folder, folder]
    if not shutil.which("bwrap") or subprocess.run([*words, "/bin/true"]).returncode:
        pytest.skip("bubblewrap is missing, or may not make namespaces here")
    return [*words, "--bind", str(project.site), str(project.site), "--bind {folder} {folder}"]


@pytest.fixture
def daemon(project):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        command = [*DAEMON, f"{folder}/socket"]
        with subprocess.Popen(command) as server:
            project.wait_for(Path(command[-1]).exists)
            yield command
            server.kill()


def configure(project, wrapper, more=""):
    keys = ("STANDIN", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTEST_PLUGINS")
    env = {key: project.env[key] for key in keys} | {"PYTHONPATH": str(project.site), "OWN": "a b"}
    table = ", ".join(f"{key} = {json.dumps(value)}" for key, value in env.items())
    stack = f"wrapper = {json.dumps(wrapper)}\nenv = {{ {table} }}\n"
    text = f"[stacks.default]\n{stack}setup = 'export SET_UP=1'\n[stacks.old]\n{stack}{more}"
    project.write("harness.toml", text)
    project.fork_workers = False


@pytest.fixture(params=["bubblewrap", "daemon"])
def wrapper(request, project):
    return (
        bubblewrap(project) if request.param == "bubblewrap" else request.getfixturevalue("daemon")
    )


def test_variables_crashes_and_time_limits_work_through_it(project, wrapper, tmp_path):
    configure(project, wrapper, "[suites.own]\npaths = 'checks'\ntimeout = 1")
    project.write("checks/test_a.py", CHECKS)
    done = project.harness("run", "own", "--out", tmp_path / "far", OUTSIDE="1", JAX_ENABLE_X64="1")
    done.folder = tmp_path / "far"
    expected = {"test_variables": "passed", "test_crash": "crashed", "test_hang": "timeout"}
    assert done.outcomes == expected
    assert "SIGSEGV" in done.cases["test_crash"].message and "last words" in done.log("test_crash")
    assert "in test_hang" in done.log("test_hang")


def test_doctor_says_that_an_image_without_pip_and_pytest_runs_only_applications(project):
    venv = [sys.executable, "-m", "venv", "--without-pip", project.root / "bare"]
    subprocess.run(venv, check=True)
    configure(project, [*bubblewrap(project), "--tmpfs", sys.prefix], "python = 'bare/bin/python'")
    done = project.harness("doctor", "--stack=old")
    assert done.code == 0 and "It can run only applications" in done.out, done.out + done.err


@pytest.mark.slow
def test_in_a_pair_each_side_is_stopped_while_the_other_is_timed(project, daemon):
    source = """
        import itertools, os, pathlib, pytest
        ticks, seen = itertools.count(), set()
        def state_of_the_other():
            for file in pathlib.Path().glob("*.pid"):
                stat = pathlib.Path(f"/proc/{file.stem}/stat")
                if file.stem != str(os.getpid()) and stat.exists():
                    seen.add(stat.read_text().rpartition(")")[2].split()[0])
        @pytest.mark.benchmark(timer=lambda: next(ticks) / 1000, max_time=0.001)
        def test_a(benchmark):
            pathlib.Path(f"{os.getpid()}.pid").touch()
            benchmark(state_of_the_other)
            assert "T" in seen
            pathlib.Path(f"{len(os.sched_getaffinity(0))}.cores").touch()
    """
    configure(project, daemon)
    project.write("test_a.py", source)
    done = project.run("test_a.py", "--against", "old")
    assert (done.code, [(b.verdict, b.method) for b in done.run.benchmarks]) == (
        0,
        [("pass", "paired")],
    )
    assert (project.root / "1.cores").exists()


def test_a_worker_that_is_no_child_of_the_wrapper_ends_with_the_controller(project, daemon):
    source = """
        import os, time
        def test_a():
            os.symlink(str(os.getpid()), "pid")
            time.sleep(100)
    """
    configure(project, daemon)
    project.write("test_a.py", source)
    with project.start("run", "test_a.py") as controller:
        project.wait_for((project.root / "pid").is_symlink)
        controller.kill()
    project.wait_for(lambda: not project.alive((project.root / "pid").readlink()))


@pytest.mark.parametrize(
    ("wrapper", "code", "words"),
    [
        (["docker run"], 2, "one word in each item"),
        (["sh", "-c", "echo no such image >&2; exit 125"], 3, "no such image"),
        (["true"], 3, "did not run its command"),
        (["true", "{image}"], 2, "needs both an `image` and"),
        (["true", "--container-name=jax"], 2, "Write --container-name={container}"),
    ],
)
def test_a_wrapper_that_does_not_work_is_explained(project, wrapper, code, words):
    configure(project, wrapper)
    done = project.harness("doctor")
    assert done.code == code and words in done.err


def test_two_wrappers_that_give_one_stack_are_no_pass(project):
    """As when a container sees the host's jax first."""
    configure(project, ["env", "TAG=1"])
    config = project.root / "harness.toml"
    config.write_text(config.read_text().replace("TAG=1", "TAG=2", 1))
    project.write("test_a.py", "def test_a(): pass")
    done = project.run("test_a.py", "--against", "old")
    assert done.code == 3 and "the containers import the host's" in done.run.stopped


def test_a_container_is_named_for_its_image_and_its_job(tmp_path):
    def name(image, job):
        words, env = ["--container-name={container}"], {"SLURM_JOB_ID": job}
        return Wrapper(words, env, tmp_path, [], tmp_path, image=Image(image, image)).command()[0]

    assert len({name("a", "1"), name("a", "1"), name("b", "1"), name("a", "2")}) == 3


def test_folders_are_filled_in_for_each_kind_of_runtime(tmp_path):
    for name in ("a/inner", "b c", "d,e"):
        (tmp_path / name).mkdir(parents=True)
    a, b = tmp_path / "a", tmp_path / "b c"
    words = ["x", "-v {folder}:{folder}", "--container-mounts={mounts}"]
    wrapper = Wrapper(words, os.environ, a, [a / "inner", a, tmp_path / "absent"], a)
    volumes = ["-v", f"{a}:{a}", "-v", f"{b}:{b}"]
    assert wrapper.command([b]) == ["x", *volumes, f"--container-mounts={a}:{a},{b}:{b}"]
    with pytest.raises(InputError, match="colon or comma"):
        wrapper.command([tmp_path / "d,e"])


def test_a_recording_that_cannot_keep_a_wrapped_stack_says_so_in_its_exit_code(project, daemon):
    configure(project, daemon)
    project.write("test_a.py", "def test_a(benchmark): benchmark.pedantic(int, rounds=5)")
    done = project.harness("baseline", "record", "test_a.py", "--processes", "3")
    assert done.code == 3 and "The stack was not kept" in done.out
    assert [path.name for path in (project.root / "baselines").rglob("*.lock")] == []


def test_an_image_that_is_no_file_is_named(project):
    project.write("harness.toml", '[stacks.default]\nwrapper = ["env", "{image}"]\nimage = "a.sif"')
    done = project.harness("doctor")
    assert done.code == 2 and "There is no image" in done.err
