"""What counts as the cure of a slowdown."""

from types import SimpleNamespace

import pytest

from harness.diagnose.explain.symptoms import Failure, Slowdown
from harness.results.run import Pair
from harness.runner.trials import Setting, Trial, Trials

BAD, GOOD = Setting("bad"), Setting("good")


def compile_seconds(setting):
    """The bad stack's new pass doubles the time. Without optimization, any takes a quarter."""
    doubled = setting.context == "bad" and "--no-new-pass" not in setting.flags
    return (2 if doubled else 1) / (4 if "--O0" in setting.flags else 1)


def pair(setting, anchor, *_, **__):
    seconds = compile_seconds(setting), compile_seconds(anchor)
    return Pair(1, 1, compile_seconds=seconds[0], reference_compile_seconds=seconds[1])


@pytest.mark.parametrize(
    ("flag", "anchor", "cures"),
    [("--no-new-pass", GOOD, True), ("--O0", GOOD, False), ("--O0", BAD, False)],
)
def test_a_cure_must_remove_the_difference_between_the_stacks(monkeypatch, flag, anchor, cures):
    monkeypatch.setattr("harness.diagnose.explain.symptoms.replay", lambda *_: [])
    target = 0.0 if anchor is GOOD else -0.69
    trials = SimpleNamespace(pair=pair)
    slowdown = Slowdown(trials, BAD, "compile_seconds", anchor, 0.69, target, 0.25, 1)
    assert bool(slowdown.proof(BAD.with_flags(flag))) == cures


def test_a_cure_may_take_far_longer_than_a_failure_that_came_early(monkeypatch):
    trials, failed = Trials("a", "b", None, None, print), Trial("failed", "early", "", 1)

    def run(setting, **_):
        if not setting.flags:
            return failed
        hangs = "--hang" in setting.flags or trials.limit < 30
        return Trial("timeout", "", "", trials.limit) if hangs else Trial("passed", "", "", 30)

    monkeypatch.setattr(trials, "run", run)
    trials.limit_to(failed)
    failure = Failure(trials, BAD, failed)
    assert failure.effect(BAD.with_flags("--hang")) == "other" and trials.limit == 8
    assert failure.effect(BAD.with_flags("--passes=a,b")) == "other"  # a group gets no second try
    assert failure.effect(BAD.with_flags("--cure")) == "cured"
    assert failure.proof(BAD.with_flags("--cure"))
