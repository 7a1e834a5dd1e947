"""Tests that stop running, and drivers that change, between one run and the next."""

import shutil
from dataclasses import replace

import pytest

from harness.analysis.losses import find_losses, losses_since_base
from harness.analysis.upgrade import compare_with_old
from harness.analysis.verdict import with_verdict
from harness.history.lost_tests import Acceptance, unaccepted
from harness.results.run import Case, Loss, SuiteRecord
from tests.made_up import SEARCH, night

A, B = "s/test_a.py::T::test_a[x/y]", "s/test_b.py::test_b"
BOTH = [Case(A, "passed"), Case(B, "passed")]


@pytest.mark.parametrize(
    ("case", "lost"),
    [
        (Case(A, "passed"), []),
        (Case(A, "failed"), []),
        (Case(A, "known-failure"), []),
        (Case(A, "skipped"), ["skipped"]),
        (Case("s/test_a.py", "skipped"), ["skipped"]),
        (Case("s/test_a.py", "failed"), []),
        (Case("s", "not-run"), []),
        (Case("s/test_a.py::T::test_a[z]", "passed"), ["gone"]),
    ],
)
def test_what_counts_as_lost(case, lost):
    found = find_losses(night(1, [case, BOTH[1]]), [night(0, BOTH)])
    assert [loss.now for loss in found] == lost


@pytest.mark.parametrize(
    "between",
    [
        night(1, [], stopped="Interrupted."),
        night(1, [Case("s/test_a.py", "failed")]),
        night(1, [Case(A, "not-run")]),
        night(1, [], suites=[SuiteRecord("s", ["s"], unavailable="offline")]),
    ],
)
def test_a_run_that_did_not_reach_a_test_does_not_hide_its_loss(between):
    assert A not in [loss.id for loss in find_losses(between, [night(0, BOTH)])]
    (loss,) = find_losses(night(2, BOTH[1:]), [between, night(0, BOTH)])
    assert (loss.id, loss.passed_in) == (A, "xpu-0")


def test_a_dropped_seed_or_a_shorter_search_is_no_loss():
    names = ("test_seed[v1-5]", "test_search[1]", "test_search[11]", "test_sharded_search[2]")
    cases = [Case(f"{SEARCH}::{name}", "passed") for name in names]
    for roles in ({}, night(1, []).search_tests):  # the functions may have been renamed since
        now = replace(night(1, []), search_tests=roles)
        assert [loss.id for loss in find_losses(now, [night(0, cases)])] == [cases[1].id]


def test_a_pull_request_loses_only_what_it_was_asked_to_run():
    run = night(1, [], suites=[SuiteRecord("s", ["s/test_b.py"])])
    assert [loss.id for loss in losses_since_base(run, night(0, BOTH))] == [B]
    assert losses_since_base(run, night(0, BOTH, size="large")) == []


def test_a_test_that_came_back_can_be_lost_again():
    accepted = [Acceptance("r", "2026-01-05T00:00:00+00:00", "why", [A])]
    before, after = ([Loss(A, "gone", "r", f"2026-01-0{day}T00:00:00+00:00")] for day in (4, 6))
    assert unaccepted(before, accepted, candidate=False) == []
    assert unaccepted(after, accepted, candidate=False) == after
    assert unaccepted(after, accepted, candidate=True) == []
    assert unaccepted([Loss(A, "gone", "r", "2026-04-01")], accepted, candidate=True)


def test_a_run_stays_undecided_until_the_loss_is_accepted(project):
    project.write("checks/test_a.py", "def test_a(): pass\ndef test_b(): pass")
    assert project.run("checks", "--strict").code == 0
    assert project.run("checks", "--strict", "-k", "test_a and not test_b").code == 0
    project.write("checks/test_a.py", "def test_a(): pass")
    strict = project.run("./checks/")
    assert strict.code == 3 and "checks/test_a.py::test_b (passed in 1)" in strict.out
    assert "test_b" in (strict.folder / "summary.md").read_text()
    hint = strict.out.partition("If that is meant: ")[2].splitlines()[0]
    assert "--reason is empty" in project.shell(hint).err
    assert project.shell(hint.replace("...", "merged into test_a")).code == 0
    assert project.run("checks", "--strict").code == 0
    next(project.root.glob("baselines/lost-tests/*.json")).write_text('{"format": 2}')
    assert "Upgrade the harness" in project.run("checks").err


def test_a_baseline_lists_the_tests_that_passed_for_a_new_checkout_and_any_subfolder(project):
    source = "import os, pytest\ndef test_a(): pass\ndef test_b(): os.getenv('S') and pytest.skip()"
    project.write("checks/test_a.py", source)
    recorded = project.harness("baseline", "record", "checks")
    assert recorded.code == 0 and "Listed 2 passing tests" in recorded.out
    shutil.rmtree(project.root / "reports")
    project.root /= "checks"
    done = project.run("test_a.py", S="1")
    assert (done.code, [loss.id for loss in done.run.lost]) == (3, ["checks/test_a.py::test_b"])


def test_a_bundled_known_failure_excuses_no_test_that_passed_before():
    old, new = night(0, BOTH), night(1, [Case(A, "known-failure", unreviewed=True), BOTH[1]])
    assert [loss.now for loss in find_losses(new, [old])] == ["unreviewed"]
    upgrade = with_verdict(compare_with_old(new, old), [])
    assert (upgrade.verdict, upgrade.upgrade.newly_broken) == ("fail", [A])


def test_each_tier_says_first_that_the_driver_changed(project):
    project.stand_in("cuda").tool("nvidia-smi", 'echo "$DRIVER"')
    project.write(
        "checks/test_a.py",
        """
        import os
        def test_new(): assert os.environ["DRIVER"] == "550.1"
        def test_old(): assert False
        """,
    )
    assert project.run("checks", DRIVER="550.1").run.driver_changes == []
    quick = project.run("checks/test_a.py::test_old", DRIVER="560.2")
    done = project.run("checks", DRIVER="560.2")
    alert = "The driver has changed since 1: nvidia: 550.1 -> 560.2."
    assert [d.out.strip().splitlines()[0] for d in (quick, done)] == [alert, alert]
    assert (done.folder / "summary.md").read_text().startswith(f"> **{alert}**")
    assert done.run.new_faults == ["checks/test_a.py::test_new"]
    assert project.run("checks", DRIVER="560.2").run.driver_changes == []
    dead = project.stand_in("cuda", count=0).run("checks", DRIVER="570.3")
    assert dead.code == 3 and "560.2 -> 570.3" in dead.out.strip().splitlines()[0]


@pytest.mark.slow
def test_only_passing_tests_count_towards_coverage(real):
    real.write(
        "test_a.py",
        """
        import jax, jax.numpy as jnp, numpy as np
        def test_fails():
            jax.jit(jnp.cos)(np.float32(1))
            assert False
        def test_passes():
            jax.jit(lambda x: jax.lax.fori_loop(0, 2, lambda _, x: jnp.sin(x), x))(np.float16(1))
        """,
    )
    done = real.run("test_a.py")
    assert (done.run.primitives["sin"], done.run.primitives["cos"]) == (["float16"], [])
    assert done.run.primitives["cholesky"] == []


def test_a_test_that_stops_failing_on_the_same_stack_is_mentioned(project):
    project.write("test_a.py", "import os\ndef test_a(): assert os.environ['OK']")
    assert project.run("test_a.py", OK="").code == 1
    done = project.run("test_a.py", OK="1")
    assert done.code == 0 and "1 test failed in 1 and passed now, on the same stack" in done.out
    assert "passed now" not in project.run("test_a.py", OK="1").out
