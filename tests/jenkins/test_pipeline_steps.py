"""What a build plans, and the commands that its steps give."""

import os
from datetime import datetime
from pathlib import Path

import pytest

from harness.cli import build_parser
from harness.config.loading import load_config
from harness.gate.baseline import hardware_path
from harness.jenkins.pipeline import plan_build
from harness.shared.fingerprint import Fingerprint
from harness.util.errors import InputError
from tests.made_up import command

AWKWARD = "-a'\";$(touch${IFS}injected)*"
FRIDAY, SATURDAY = datetime(2026, 1, 2, 12), datetime(2026, 1, 3, 12)
CONFIG = """
stacks.old.own_baseline = true
stacks.new = {}
tiers.weekly.max_time = "3h"
[jenkins]
history = "history"
lock = "lock"
stacks = ["default", "old"]
backends = ["cuda", "cpu"]
build = "true"
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("harness.toml").write_text(CONFIG)
    return load_config()


@pytest.fixture
def step(config, monkeypatch):
    """Plans a build, takes its first run's step, and parses each command that it gives."""

    def take(**env):
        calls = []
        monkeypatch.setattr(os, "environ", dict(os.environ) | env)
        first = command("jenkins", "step", "plan")[1].splitlines()[0]
        os.environ.update(item.split("=", 1) for item in first.split("\t"))
        monkeypatch.setattr("harness.cli.jenkins_steps.main", lambda a: calls.append(a) or 0)
        code, said = command("jenkins", "step", "run")
        return code, said, [build_parser(call[:1]).parse_args(call) for call in calls]

    return take


@pytest.mark.parametrize(
    ("env", "now", "titles", "hours"),
    [
        ({}, FRIDAY, ["preci on cuda"], 1),
        ({"BRANCH_NAME": "PR-7", "TIER": "weekly", "ACCEPT": "1"}, FRIDAY, ["preci on cuda"], 1),
        ({"TIER": " Nightly"}, FRIDAY, ["nightly on cuda", "nightly of old on cuda"], 5),
        (
            {"TIER": "models", "STACKS": "new", "BACKEND": "cpu"},
            FRIDAY,
            ["models of new on cpu"],
            10,
        ),
        (
            {"SCHEDULED": "1", "STACKS": "default"},
            SATURDAY,
            ["weekly on cuda", "weekly on cpu"],
            3,
        ),
    ],
)
def test_what_a_build_runs(config, env, now, titles, hours):
    entries = plan_build(config, env, now)
    assert [entry.title for entry in entries] == titles
    assert {entry.limit_seconds for entry in entries} == {str(hours * 3600)}


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"TIER": "nigthly"}, "Did you mean 'nightly'"),
        ({"TIER": "upgrade"}, "needs NEW_STACK"),
        ({"ACCEPT": "4"}, "needs a REASON"),
        ({"BISECT": "v1"}, "GOOD..BAD"),
        ({"BACKEND": AWKWARD}, "BACKEND cannot be"),
        ({"SITE": "a\tB=c"}, r"has no \[sites"),
        ({"STACKS": "default,new"}, "own_baseline = true"),
    ],
)
def test_a_wrong_parameter_is_named(config, env, words):
    with pytest.raises(InputError, match=words):
        plan_build(config, env, FRIDAY)


def test_a_stack_that_stays_in_use_has_its_own_baseline(config):
    names = (
        hardware_path(config, Fingerprint(name, "cpu", hardware="X")).name
        for name in ("old", "new")
    )
    assert tuple(names) == ("old@cpu-x.json", "cpu-x.json")


def test_an_upgrade_takes_targets_and_builds_nothing(step, config):
    _, _, (call,) = step(TIER="upgrade", NEW_STACK="new", TARGETS=f"models {AWKWARD}", SITE="oci")
    assert (call.targets, call.stack, call.site) == (["models", f"./{AWKWARD}"], "new", "oci")
    assert call.old == str(config.jenkins.history / "branches/main") and not call.install
    assert call.out.parent == config.jenkins.history / "upgrades" and call.max_time == 32 * 3600


def test_a_bisection_takes_the_place_of_the_tier(step):
    _, _, (call,) = step(BISECT="v1..abc123 test_a.py::test[a b]")
    assert (call.targets, call.good, call.bad) == (["test_a.py::test[a b]"], "v1", "abc123")


def test_the_weekly_build_prunes(step, config):
    Path("harness.toml").write_text(CONFIG.replace('build = "true"', "jobs = 12"))
    _, _, (run, prune) = step(TIER="weekly")
    assert (run.targets, run.strict, run.jobs, run.install) == (["weekly"], True, 12, None)
    assert prune.folder == config.jenkins.history


def test_a_wheel_that_does_not_build_is_no_verdict(step):
    Path("harness.toml").write_text(CONFIG.replace('"true"', '"exit 7"'))
    code, said, calls = step()
    assert (code, calls) == (2, []) and "jenkins.build ended with status 7" in said


def test_a_pull_request_does_not_run_where_it_could_write_the_history(step):
    Path("history").mkdir()
    code, said, calls = step(CHANGE_ID="7")
    assert (code, calls) == (2, []) and "could write to" in said
