"""Paired measurement, end to end. A made-up clock gives the timings, so no test here is timed."""

import json
import os
import signal

import pytest

from harness.gate.evidence import Evidence
from harness.results.records import Measure
from harness.results.run import Pair
from harness.workflows.assess import _no_free_cores

HEAD = """
    import itertools, json, os, pathlib, pytest
    SIDE = os.getenv("SIDE", "new")
    ticks = itertools.count()
    def clock(): return next(ticks) * float(os.getenv("COST", "1")) / 1000
    pytestmark = pytest.mark.benchmark(timer=clock, max_time=0.001, calibration_precision=1)
"""
BOTH_KINDS = """
    def test_called(benchmark): assert benchmark(lambda: 7) == 7
    @pytest.fixture
    def timed(benchmark): return benchmark.pedantic(lambda: 7, rounds=3)
    def test_pedantic_in_a_fixture(timed): assert timed == 7
"""
CONFIG = (
    '[stacks.old]\nenv = { SIDE = "old", COST = "1" }\n[gate]\nprocesses = 3\nkeep_stack = false\n'
)


@pytest.fixture
def paired(project):
    def run(source, *arguments, **env):
        project.write("checks/test_a.py", HEAD + source)
        done = project.run("--against", "old", "checks", *arguments, **env)
        done.timings = {b.id.rpartition("::")[2]: b for b in done.run.benchmarks}
        done.verdicts = {name: benchmark.verdict for name, benchmark in done.timings.items()}
        return done

    project.write("harness.toml", CONFIG)
    return run


@pytest.mark.parametrize(("cost", "code", "verdict"), [(1.02, 0, "pass"), (1.2, 1, "regression")])
def test_both_kinds_of_plain_benchmark_are_paired(paired, cost, code, verdict):
    done = paired(BOTH_KINDS, COST=str(cost))
    assert (done.code, set(done.verdicts.values())) == (code, {verdict})
    for benchmark in done.timings.values():
        assert (benchmark.method, len(benchmark.pairs)) == ("paired", 3)
        assert benchmark.ratio == pytest.approx(cost)
    assert [b.pairs[0].rounds > 1 for b in done.timings.values()] == [True, False]
    assert "paired with stack 'old' on 1 core" in done.out
    assert not [path for path in done.folder.rglob("*") if path.is_fifo()]


def test_a_pass_on_a_machine_with_no_free_core_says_that_threading_was_not_checked():
    found = Evidence()
    for queue, notes in ((3.0, 1), (0.5, 0)):
        found.pairs[Measure.ALL_CORES].append(Pair(1, 1, queue=queue))
        assert len(list(_no_free_cores({"b": found}))) == notes


def test_real_jax_takes_turns(real):
    source = "import jax\ndef test_a(jax_benchmark): assert jax_benchmark(jax.jit(abs), -2.0) == 2"
    real.write("test_a.py", source)
    real.write("harness.toml", '[gate]\nreference = "default"\nadvisory = "test_a.py"')
    done = real.run("test_a.py")
    pairs = done.run.benchmarks[0].pairs
    assert done.code == 0 and len(pairs) == 3
    assert all(pair.rounds >= 3 and pair.reference_compile_seconds > 0 for pair in pairs)


def test_the_sides_share_a_core_in_random_order_and_the_one_that_waits_is_stopped(project, paired):
    source = """
    import time
    def stopped(pid):
        for _ in range(2000):  # a signal takes a moment to arrive
            if pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T":
                return True
            time.sleep(0.005)
    def test_a(benchmark):
        pathlib.Path(SIDE).write_text(str(os.getpid()))
        def look():
            other = pathlib.Path("old" if SIDE == "new" else "new").read_text()
            seen = [SIDE, list(os.sched_getaffinity(0)), stopped(other)]
            print(json.dumps(seen), file=open("seen", "a"))
        benchmark.pedantic(look)
    for n in range(9): globals()[f"test_{n}"] = lambda benchmark: test_a(benchmark)
    """
    assert paired(source).code == 0
    seen = [json.loads(line) for line in (project.root / "seen").read_text().splitlines()]
    pinned, usable = seen[:60], sorted(os.sched_getaffinity(0))
    assert all(cores == usable[-1:] and stopped for _, cores, stopped in pinned)
    assert {side for side, *_ in pinned[::2]} == {"new", "old"}
    assert all(cores == usable for _, cores, _ in seen[60:]) and (seen[60:] or len(usable) == 1)


def test_a_side_that_crashes_hangs_or_lacks_a_benchmark_is_an_outcome(project, paired):
    project.write("harness.toml", CONFIG + '[suites.s]\npaths = ["checks"]\ntimeout = 2')
    source = """
    import time
    def on(side, fault): return lambda: fault() if SIDE == side else None
    def test_old_crashes(benchmark): benchmark.pedantic(on("old", os.abort))
    def test_old_hangs(benchmark): benchmark.pedantic(on("old", lambda: time.sleep(600)))
    def test_new_crashes(benchmark): benchmark.pedantic(on("new", os.abort))
    def test_new_raises(benchmark): benchmark.pedantic(on("new", lambda: 1 / 0))
    def test_old_skips(benchmark): benchmark.pedantic(on("old", pytest.skip))
    def test_new_skips(benchmark): benchmark.pedantic(on("new", pytest.skip))
    def test_both_skip(benchmark): pytest.skip()
    globals()[f"test_only_{SIDE}"] = lambda benchmark: benchmark.pedantic(int)
    def test_fine(benchmark): benchmark.pedantic(int)
    """
    done = paired(source)
    assert done.verdicts == {
        "test_old_crashes": "inconclusive",
        "test_old_hangs": "inconclusive",
        "test_new_crashes": "missing",
        "test_new_raises": "missing",
        "test_old_skips": "new",
        "test_new_skips": "missing",
        "test_only_new": "new",
        "test_only_old": "missing",
        "test_fine": "pass",
    }
    assert "SIGABRT" in done.timings["test_old_crashes"].reason
    assert "hung" in done.timings["test_old_hangs"].reason
    failing = {name: o for name, o in done.outcomes.items() if o not in ("passed", "skipped")}
    assert failing == {"test_new_crashes": "crashed", "test_new_raises": "failed"}


def test_where_two_workers_do_not_fit_the_gpu_whole_processes_alternate(project, paired):
    source = """
    import fcntl
    def test_large(benchmark):
        with open("memory", "w") as memory:
            try: fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError: raise RuntimeError("RESOURCE_EXHAUSTED: 30GiB") from None
            benchmark.pedantic(int)
    def test_small(benchmark):
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
        benchmark.pedantic(int)
    """
    project.stand_in("cuda")
    done = paired(source, COST="1.2")
    assert set(done.verdicts.values()) == {"regression"} and done.run.counts() == {"passed": 2}
    assert [{pair.live for pair in b.pairs} for b in done.timings.values()] == [{False}, {True}]


def test_the_baseline_screens_and_the_pairing_confirms(project, paired):
    source = "\n    def test_a(benchmark): benchmark.pedantic(int)"
    project.write("checks/test_a.py", HEAD + source)
    assert project.harness("baseline", "record", "checks").code == 0
    screened = paired(source, COST="0.01").timings["test_a"]
    assert (screened.verdict, screened.method, screened.pairs) == ("improved", "stored", [])
    confirmed = paired(source, COST="1000").timings["test_a"]
    assert (confirmed.verdict, confirmed.method) == ("regression", "paired")
    # A reference that is as slow as the new stack cannot clear it.
    project.write("harness.toml", CONFIG.replace('COST = "1"', 'COST = "1000", JAX_NEWER = "1"'))
    assert paired(source, COST="1000").verdicts == {"test_a": "regression"}


def test_a_reference_that_does_not_start_leaves_the_run_undecided(project, paired):
    project.write("harness.toml", '[stacks.old]\npython = "false"')
    done = paired(BOTH_KINDS)
    assert done.code == 3 and "The reference stack 'old' cannot be used" in done.out


def test_sigkill_leaves_no_stopped_worker(project):
    source = """
    def test_a(benchmark):
        print(os.getpid(), file=open("pids", "a"), flush=True)
        benchmark.pedantic(lambda: (open("turn", "w"), __import__("time").sleep(600)))
    """
    project.write("harness.toml", CONFIG)
    project.write("checks/test_a.py", HEAD + source)
    with project.start("run", "checks", "--against", "old") as controller:
        project.wait_for((project.root / "turn").exists)
        controller.send_signal(signal.SIGKILL)
    pids = (project.root / "pids").read_text().split()
    assert len(pids) == 2
    project.wait_for(lambda: not any(map(project.alive, pids)))


def test_calibrate_reports_both_resolutions_and_writes_no_baseline(project):
    noisy = """
    import random
    os.environ["COST"] = str(2 ** len(os.listdir("seen")))
    open(f"seen/{os.getpid()}", "w")
    def test_a(benchmark): benchmark.pedantic(int)
    """
    (project.root / "seen").mkdir()
    project.write("checks/test_a.py", HEAD + noisy)
    done = project.harness("calibrate", "checks", "--processes", "3")
    assert done.code == 0 and "3 processes, or 3 pairs" in done.out
    (row,) = [line.split() for line in done.out.splitlines() if "%  " in line]
    assert float(row[0].rstrip("%")) > 100 and "Noise in checks/test_a.py::test_a" in done.out
    assert not (project.root / "baselines").exists()


ALONE = """
    def test_a(benchmark, backend): benchmark(lambda: 7)
"""


def test_on_a_card_that_takes_one_process_the_sides_run_in_turn(project, paired):
    project.stand_in("cuda", exclusive=True).tool("nvidia-smi", "echo Exclusive_Process")
    project.write("harness.toml", f"{CONFIG}[suites.many]\npaths = 'many'\nranks = true")
    project.write("many/test_b.py", "def test_b(): pass")
    done = paired(ALONE, "many")
    assert done.verdicts == {"test_a": "pass"} and not any(
        p.live for p in done.timings["test_a"].pairs
    )
    assert done.code == 3 and "exclusive-process mode" in " ".join(done.run.reasons)


def test_exclusive_mode_is_no_obstacle_where_mps_lets_two_processes_in(project, paired):
    project.stand_in("cuda").tool("nvidia-smi", "echo Exclusive_Process")
    assert all(pair.live for pair in paired(ALONE).timings["test_a"].pairs)


def test_intels_extension_never_has_two_processes_on_a_tile(project, paired):
    project.stand_in("xpu")
    done = paired(ALONE)
    assert done.verdicts == {"test_a": "pass"} and "takes 75% of the device" in done.out
    assert not any(pair.live for pair in done.timings["test_a"].pairs)
