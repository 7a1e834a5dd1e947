"""A test for several devices gets them, or the run says that it is not covered."""

from dataclasses import replace

import pytest

from harness.results.records import Attempt, Stage
from harness.results.run import save_run
from harness.runner.device_needs import wants_more_devices

TESTS = """
    import jax, pytest
    def needs(count):
        if len(jax.local_devices()) < count: pytest.skip(f"Test requires >= {count} devices")
    def test_wrong(): needs(2); assert "the sum" is None
    def test_right(): needs(2)
    def test_eight(): needs(8)
    @pytest.mark.multiaccelerator
    def test_marked(): pass
"""


@pytest.mark.parametrize(
    ("reason", "wanted"),
    [
        ("Requires >=4 devices.", True),
        ("Test requires 8 global devices and found 1.", True),
        ("Test requires 2 or more devices", True),
        ("Test only works with >1 devices", True),
        ("need an even number of devices", True),
        ("pmap test requires 2 GPUs", True),
        ("Need TPU devices", False),
        ("Only 1 device is supported.", False),
        ("Only works on >= sm80 GPUs", False),
    ],
)
def test_the_reason_for_a_skip_is_read(reason, wanted):
    assert wants_more_devices(Attempt("a", "skipped", 1, Stage.FIRST, reason)) == wanted


def test_a_test_that_its_mask_made_skip_runs_again_with_every_device(project):
    project.stand_in("cuda", count=2).write("checks/test_a.py", TESTS)
    done = project.run("checks", "--jobs=2")
    assert done.outcomes == {
        "test_wrong": "failed",
        "test_right": "passed",
        "test_eight": "skipped",
        "test_marked": "passed",
    }
    assert "Not covered: 1 test skipped for too few devices." in done.run.notes


def test_one_gpu_is_a_gap_only_on_a_machine_that_has_had_more(project):
    project.stand_in("cuda").write("checks/test_a.py", TESTS)
    done = project.run("checks", "--strict")
    assert done.code == 0 and "not covered: 4 tests for several devices" in done.run.notes[0]
    two = replace(done.run.stack, devices=done.run.stack.devices * 2)
    save_run(replace(done.run, stack=two), done.folder)
    done = project.run("checks", "--strict")
    assert done.code == 3 and "This machine has had 2" in done.run.reasons[0]


SHARING = """
    import os, pytest
    @pytest.mark.parametrize("n", range(6))
    def test_small(n): assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    def test_large():
        if os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE"): raise RuntimeError("RESOURCE_EXHAUSTED")
"""


def test_workers_share_a_gpu_and_a_test_that_runs_out_of_memory_gets_it_alone(project):
    project.stand_in("cuda").write("checks/test_a.py", SHARING)
    done = project.run("checks", "--jobs=3")
    assert (done.code, done.run.counts()) == (0, {"passed": 7}) and "became" not in done.out
