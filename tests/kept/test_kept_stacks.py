"""Baselines that keep their stack, end to end. A made-up clock gives the timings.

A call costs the product of the plugin's COST, the benchmark's WORK, and three variables.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness.analysis.causes import find_causes
from tests.small_stack import small_stack

BENCHMARK = """
    import itertools, math, os, pathlib, pytest, plugin
    WORK = 1
    ticks = itertools.count()
    def clock():
        variables = (float(os.getenv(name, "1")) for name in ("DECLARED", "XLA_COST", "CALLERS"))
        return next(ticks) * plugin.COST * WORK * math.prod(variables) / 1000
    @pytest.mark.benchmark(timer=clock)
    def test_step(benchmark): benchmark.pedantic(int, rounds=3)
"""
NAME = "checks/test_a.py::test_step"


class Lab:
    def __init__(self, project, store):
        self.project = project
        self.site = small_stack(project)
        self.store = store
        self.configure()
        self.plugin(1)
        self.source()

    def configure(self, stack="", gate="", more=""):
        self.project.write(
            "harness.toml",
            f'[stacks.default]\npython = "{self.project.python}"\n{stack}\n'
            f'[gate]\nprocesses = 3\nbudget = 0\nmachine = "lab"\n'
            f'store = "{self.store}"\n{gate}\n{more}',
        )

    def use_own_store(self):
        self.store = self.project.root / "store"
        self.configure()

    def plugin(self, cost):
        (self.site / "plugin.py").write_text(f"COST = {cost}\n")
        shutil.rmtree(self.site / "__pycache__", ignore_errors=True)

    def source(self, *changes):
        text = BENCHMARK
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            text = text.replace(old, new)
        self.project.write("checks/test_a.py", text)
        shutil.rmtree(self.project.root / "checks" / "__pycache__", ignore_errors=True)

    def record(self, *arguments, **env):
        done = self.project.harness("baseline", "record", "checks", *arguments, **env)
        assert done.code == 0, done.out + done.err
        return done

    def run(self, *arguments, **env):
        done = self.project.run(*(arguments or ["checks"]), **env)
        assert done.code != 2, done.err
        done.found = done.run.benchmarks[0]
        done.factors = {factor.name: round(factor.ratio, 3) for factor in done.found.factors}
        return done

    @property
    def baseline(self):
        return self.project.root / "baselines" / "cpu-lab.json"


@pytest.fixture
def lab(project, tmp_path_factory):
    """Its store and cache serve every test, so that the kept pytest is compiled only once."""
    shared = tmp_path_factory.getbasetemp()
    project.env["XDG_CACHE_HOME"] = str(shared / "kept-cache")
    return Lab(project, shared / "kept-store")


def test_a_stack_that_is_changed_in_place_or_deleted_is_still_paired_with(lab):
    lab.use_own_store()
    assert "The stack is kept in" in lab.record().out
    assert lab.baseline.stat().st_size < 8000
    same = lab.run(".")
    assert (same.code, same.found.method, same.found.ratio) == (0, "paired", pytest.approx(1))
    assert "paired with its kept stack" in same.out and len(same.run.cases) == 1
    assert not (same.folder / ".kept-stacks").exists()
    lab.plugin(1.1)
    home = lab.project.python.parents[1]
    lab.project.python = home.rename(home.with_name("other")) / "bin" / "python"
    lab.configure()
    assert lab.run().found.ratio == pytest.approx(1.1)


@pytest.mark.slow
def test_a_change_of_source_is_gated_and_a_lighter_benchmark_hides_no_slower_stack(lab):
    lab.record()
    lab.source("WORK = 1", "WORK = 1.1")
    heavier = lab.run()
    assert (heavier.code, heavier.factors) == (1, {"stack and source": 1.1, "stack alone": 1.0})
    assert (
        "checks/test_a.py has changed: +10.0% from the source, +0.0% from the stack" in heavier.out
    )
    lab.source("WORK = 1", "WORK = 0.5")
    lab.plugin(1.2)
    hidden = lab.run()
    assert (hidden.code, hidden.factors) == (1, {"stack and source": 0.6, "stack alone": 1.2})


@pytest.mark.slow
def test_the_users_modules_data_and_conftests_are_source_too(lab):
    project = lab.project
    project.write("mine/__init__.py", "WORK = 1")
    project.write("checks/work.txt", "1")
    project.write("credentials.txt", "hunter2")
    read = "pathlib.Path('credentials.txt').read_text() and float(open('checks/work.txt').read())"
    lab.source("WORK = 1", f"WORK = __import__('mine').WORK * ({read})")
    lab.record()
    assert not [f for f in lab.store.rglob("*") if f.name == "credentials.txt"]
    for file, text in [
        ("mine/__init__.py", "WORK = 1.25"),
        ("checks/work.txt", "1.25"),
        ("checks/conftest.py", "import plugin; plugin.COST *= 1.25"),
    ]:
        path = project.root / file
        before = path.read_text() if path.exists() else ""
        path.write_text(text)
        done = lab.run()
        assert (done.code, done.found.ratio) == (1, pytest.approx(1.25)), file
        assert f"{file} has changed" in done.out
        path.write_text(before)


def test_an_editable_install_and_a_wheel_are_kept(lab):
    project = lab.project
    (lab.site / "plugin.py").unlink()
    checkout = project.write(
        "../checkout/plugin/__init__.py", "from extra import MORE; COST = MORE"
    )
    (lab.site / "_plugin.pth").write_text(f"{checkout.parents[1].resolve()}\n")

    def wheel(cost):
        return project.wheel("extra", "1", {"extra.py": f"MORE = {cost}"})

    lab.record("--install", wheel(1))
    checkout.write_text("from extra import MORE; COST = MORE * 1.5")
    done = lab.run("checks", "--install", wheel(2))
    assert (done.found.ratio, done.run.outside_changes) == (pytest.approx(3), [])


def test_what_a_set_up_leaves_is_kept_and_only_harmless_values_are_in_the_baseline(lab):
    secrets = 'env.MY_TOKEN = "s3cret-1"\nenv.INDEX = "https://me:s3cret-2@host/"'
    script = lab.project.write("env.sh", "export API_KEY=s3cret-3 CALLERS=2.0000")
    launcher = lab.project.write(
        "launch", f'#!/bin/sh\nGH_PAT=s3cret-4 ODD=s3cret-5 exec {lab.project.python} "$@"'
    )
    launcher.chmod(0o755)
    lab.project.python = launcher
    lab.configure(f'env.DECLARED = 2\nsetup = ["source env.sh"]\n{secrets}')
    lab.source("WORK = 1", "WORK = 1; assert os.environ['MY_TOKEN'] and os.environ['INDEX']")
    lab.record(XLA_COST="2")
    assert "s3cret" not in lab.baseline.read_text()
    (values,) = (f for f in lab.store.glob("v1/variables/*") if f.name in lab.baseline.read_text())
    assert values.stat().st_mode & 0o077 == 0 and re.findall(r"s3cret-.", values.read_text()) == [
        "s3cret-5"
    ]
    script.write_text("export CALLERS=16")
    lab.configure(f'setup = ["source env.sh"]\n{secrets}')
    done = lab.run(CHANGE_ID="7")
    assert (done.code, done.found.method, done.found.ratio) == (1, "paired", pytest.approx(2))


def test_code_behind_a_link_is_kept_and_what_is_private_is_not(lab):
    project, built = lab.project, lab.project.root.parent / "built"
    built.mkdir()
    (project.root / "bazel-bin").symlink_to(built)
    library = built / "libkernel.so"
    shutil.copy(re.search(r"/\S+/libm\.so\S*", Path("/proc/self/maps").read_text())[0], library)
    private = ["lib/mine/.env", "lib/mine/deploy.pem", "lib/mine/.ssh/id_rsa", "lib/mine/local.py"]
    for name in (*private, "local.txt"):
        project.write(name, "hunter2")
    project.write("lib/mine/__init__.py", "from . import built_here").chmod(0o600)
    project.write("lib/mine/built_here.py", "")
    project.write(".gitignore", "bazel-bin\nlocal.*\nbuilt_here.py\n")
    assert project.call(["git", "init", "-q"]).code == 0
    lab.configure('env.PYTHONPATH = "lib"\nenv.LD_LIBRARY_PATH = "bazel-bin"')
    # The library that is really loaded says what a call costs, in the bytes added to its end.
    work = """import ctypes, re, mine; open('local.txt').read(); ctypes.CDLL('libkernel.so')
    loaded = re.search(r'/\\S+/libkernel.so', open('/proc/self/maps').read())[0]
    WORK = 2 if os.path.getsize(loaded) > SIZE else 1"""
    lab.source("WORK = 1", work.replace("SIZE", str(library.stat().st_size)))
    lab.record()
    kept = [file for file in lab.store.glob("v1/trees/**/*") if file.is_file()]
    assert not [file for file in kept if file.stat().st_size == 7 and file.read_text() == "hunter2"]
    (module,) = lab.store.glob("v1/trees/*/lib/*/site-packages/mine/__init__.py")
    assert module.stat().st_mode & 0o777 == 0o400
    with library.open("ab") as file:
        file.write(b"slower")
    done = lab.run(CHANGE_ID="7")
    assert (done.code, done.found.ratio, done.found.outside) == (1, pytest.approx(2), False)


def test_a_stack_in_the_old_place_is_moved_and_only_its_own_project_prunes_it(lab):
    project, data = lab.project, lab.project.root.parent / "data/jax-harness/store"
    project.env["XDG_CACHE_HOME"] = str(project.root.parent / "cache")
    lab.store = project.root.parent / "cache/jax-harness/store"
    lab.configure()
    lab.record()
    config = (project.root / "harness.toml").read_text()
    project.write("harness.toml", re.sub(r"store = .*", "", config))
    assert project.harness("baseline", "prune", "--days=0").code == 0
    shutil.rmtree(lab.store)
    assert f"kept in {data}" in project.harness("baseline", "show").out
    other = project.write("../other/harness.toml", "")
    assert (
        "Removed 0 folders"
        in project.harness("baseline", "prune", "--days=0", "--config", other).out
    )
    lab.baseline.unlink()
    assert "Removed 2 folders" in project.harness("baseline", "prune", "--days=0").out


def test_a_recording_that_cannot_keep_its_stack_is_no_success(lab):
    lab.store = lab.project.write("file", "") / "store"
    lab.configure()
    done = lab.project.harness("baseline", "record", "checks")
    assert done.code == 3 and "The stack was not kept" in done.out and lab.baseline.exists()


@pytest.mark.slow
def test_a_slower_machine_gets_one_ticket_and_a_pull_request_is_excused_only_by_its_base(lab):
    lab.use_own_store()
    lab.source(
        "def test_step(benchmark)",
        "@pytest.mark.parametrize('n', 'ab')\n    def test_step(benchmark, n)",
    )
    lab.record()
    done = lab.run(CALLERS="1000")
    assert done.code == 1 and all(
        b.outside and len(b.kept_samples) >= 6 for b in done.run.benchmarks
    )
    (cause,) = find_causes(done.run, done.folder)
    assert "The machine is slower, outside the stack" in cause.title and len(cause.ids) == 2
    used = {file: file.stat().st_mtime_ns for file in lab.store.rglob("*")}
    assert lab.run("checks", "-k", "test_step[a]", CALLERS="1000", CHANGE_ID="7").code == 1
    pull = lab.run("checks", "-k", "test_step[a]", "--base", done.folder, CALLERS="1000")
    assert pull.code == 0 and "the pull request is not blamed" in pull.out
    assert find_causes(pull.run, pull.folder) == []
    assert "only reads the store" in lab.record(CHANGE_ID="7").out
    assert {file: file.stat().st_mtime_ns for file in lab.store.rglob("*")} == used


@pytest.mark.slow
def test_a_changed_library_outside_the_stack_is_noticed(lab):
    library = lab.project.root.parent / "libtoolkit.so.1"
    shutil.copy(re.search(r"/\S+/libm\.so\S*", Path("/proc/self/maps").read_text())[0], library)
    lab.source("WORK = 1", f"WORK = 1; __import__('ctypes').CDLL({str(library)!r})")
    lab.record()
    assert lab.run().found.kept_samples == []
    with library.open("ab") as file:
        file.write(b"newer")
    done = lab.run()
    assert done.run.outside_changes == [f"libtoolkit has changed ({library})"]
    assert "Outside the stack, since the baseline" in done.out and done.found.kept_samples


def test_without_its_stack_a_run_says_so_and_fetch_rebuilds_it(lab):
    lab.use_own_store()
    lab.record()
    (stored,) = lab.store.glob("v1/trees/*/lib/*/site-packages/plugin.py")
    stored.chmod(0o644)
    stored.write_text("COST = 9\n")
    damaged = lab.run()
    assert damaged.found.method == "stored" and "it is damaged in" in damaged.out
    assert "is rebuilt" in lab.project.harness("fetch", "checks").out
    assert lab.run().found.method == "paired"
    shutil.rmtree(lab.store)
    lab.plugin(1000)
    absent = lab.run()
    assert (absent.code, absent.found.method) == (1, "stored") and "it is absent in" in absent.out
    refused = lab.project.harness("fetch", "checks", PIP_NO_INDEX="1", PIP_FIND_LINKS="")
    assert refused.code == 3 and "was not rebuilt" in refused.out
    assert "missing from" in lab.project.harness("baseline", "show").out


def test_a_kept_stack_that_cannot_start_leaves_it_to_the_stored_timings(lab):
    (lab.site / "plugin.py").write_text("import os; assert not os.getenv('NEW_DRIVER'); COST = 1")
    lab.record()
    lab.plugin(1000)
    done = lab.run(NEW_DRIVER="1")
    assert (done.code, done.found.method) == (1, "stored")
    assert "its kept stack cannot run it (AssertionError)" in done.found.reason


@pytest.mark.slow
def test_accept_keeps_the_new_stack_and_prune_removes_the_old(lab):
    lab.use_own_store()
    project = lab.project
    lab.record()
    lab.plugin(1.5)
    slower = lab.run()
    accept = "baseline", "accept", slower.folder, "--reason", "meant"
    lab.source("WORK = 1", "WORK = 2")
    assert "checks/test_a.py has changed since run" in project.harness(*accept).err
    lab.source()
    assert "The stack is kept" in project.harness(*accept).out
    assert "Removed 0 folders" in project.harness("baseline", "prune").out
    assert (
        "Would remove 2 folders"
        in project.harness("baseline", "prune", "--days=0", "--dry-run").out
    )
    assert "Removed 2 folders" in project.harness("baseline", "prune", "--days=0").out
    done = lab.run()
    assert (done.code, done.found.method, done.found.ratio) == (0, "paired", pytest.approx(1))


def test_any_run_catches_a_loss_of_threading_by_a_variable_of_the_callers(lab):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes two cores")
    lab.plugin("1; import os; COST /= int(os.getenv('PJRT_NPROC') or len(os.sched_getaffinity(0)))")
    lab.record()
    done = lab.run(PJRT_NPROC="1")
    assert done.code == 1 and "may have lost its threading" in done.out


def test_x64_has_a_baseline_of_its_own(lab):
    lab.use_own_store()
    lab.configure(gate="keep_stack = false")
    lab.record()
    other = lab.run(JAX_ENABLE_X64="1")
    assert other.code == 3 and "with x64 off" in other.found.reason and not lab.store.exists()
    before = lab.baseline.read_text()
    assert "cpu-lab.x64.json" in lab.record(JAX_ENABLE_X64="1", CALLERS="1000").out
    assert lab.run(JAX_ENABLE_X64="1").found.verdict == "improved"
    assert lab.baseline.read_text() == before and json.loads(before)["format"] == 3


@pytest.mark.slow
def test_plain_pytest_pairs_with_the_kept_stack(lab):
    lab.record()
    lab.project.env["PYTHONPATH"] += f":{lab.site}"
    lab.project.write("harness.toml", f'[gate]\nmachine = "lab"\nstore = "{lab.store}"')
    lab.plugin(1.1)
    done = lab.project.pytest("checks")
    assert done.code == 1 and "paired with its kept stack" in done.out


def test_an_interrupted_recording_is_resumed_and_a_repeated_one_adds_a_sitting(lab):
    lab.source("WORK = 1", "WORK = 1; os.getenv('STOP') and os.kill(os.getppid(), 15)")
    stopped = lab.project.harness("baseline", "record", "checks", "--reason", "first", STOP="1")
    assert stopped.code == 3 and not lab.baseline.exists()
    resumed = lab.project.resume(stopped.out.split()[-1])
    assert resumed.code == 0 and "A new driver could be judged, from 1 sitting" in resumed.out
    assert '"reason": "first"' in lab.baseline.read_text()

    def earlier(**env):
        lab.record(**env)
        return len(json.loads(lab.baseline.read_text())["benchmarks"][NAME]["earlier"])

    assert (earlier(), earlier(CALLERS="2")) == (1, 0)


def test_a_kept_stack_of_real_jax_catches_heavier_source(real):
    """Its clock counts the operations of the compiled program, so nothing here is timed."""
    source = """
        import jax, numpy as np, pytest
        matrix, flops = np.eye(SIZE, dtype=np.float32), [0.0]
        square = jax.jit(lambda x: x @ x).lower(matrix).compile()
        def step(): flops[0] += square.cost_analysis()["flops"]
        @pytest.mark.benchmark(timer=lambda: flops[0] / 1e6)
        def test_step(benchmark): benchmark.pedantic(step, rounds=3)
    """
    real.write("harness.toml", "[gate]\nprocesses = 3\nbudget = 0")
    real.write("checks/test_a.py", source.replace("SIZE", "10"))
    assert real.harness("baseline", "record", "checks").code == 0
    real.write("checks/test_a.py", source.replace("SIZE", "11"))
    done = real.run("checks")
    assert done.code == 1
    assert "test_a.py has changed: +33.1% from the source, +0.0% from the stack" in done.out


def test_a_module_that_no_version_speaks_for_is_part_of_the_stack(lab):
    lab.record()
    lab.project.write("patches/sitecustomize.py", "import hotfix, other")
    lab.project.write("patches/hotfix.py", "import plugin; plugin.COST = 2")
    lab.project.write("patches/other-1.dist-info/RECORD", "other.py,,")
    lab.project.write("patches/other.py", "import multiprocessing")
    done = lab.run(PYTHONPATH=f"{lab.project.root}/patches:{lab.project.env['PYTHONPATH']}")
    assert done.found.ratio == pytest.approx(2) and "python runs sitecustomize: none ->" in done.out
    assert done.run.stack.startup.keys() == {"sitecustomize", "hotfix"}


def test_a_kept_stack_loads_the_runtime_that_intels_wheels_put_in_lib(lab):
    (runtime := lab.site.parents[1] / "libsycl.so.8").write_text("1")
    (info := lab.site / "intel_sycl_rt-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: intel-sycl-rt\nVersion: 1\n")
    (info / "RECORD").write_text("../../libsycl.so.8,,\n")
    (lab.site / "plugin.py").write_text(
        "import sys\nCOST = float(open(sys.prefix + '/lib/libsycl.so.8').read())"
    )
    lab.record()
    runtime.write_text("3")
    found = lab.run().found
    assert (found.method, found.ratio) == ("paired", pytest.approx(3))
