"""`harness doctor --self-test`: tries each thing that the harness assumes of a device."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from harness.backends import backend_of
from harness.config.settings import PACKAGE, Config
from harness.results.run import DerivedStack, Request, Run
from harness.runner.nodes import device_masks
from harness.runner.pairing import why_in_turn
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack
from harness.stack.probing import try_on_device
from harness.util.formatting import change, count
from harness.workflows.inputs import read_inputs
from harness.workflows.run import start_run

GATE_SECONDS = 45
MAX_MASKS = 4
_SLOW = {"HARNESS_PLANTED_SLOWDOWN": "1"}
_FILE = "test_planted.py"


@dataclass(frozen=True)
class Assumption:
    name: str
    result: Literal["held", "FAILED", "not tried"]
    detail: str


def self_test(config: Config, stack: Stack, found: Fingerprint, out: Path) -> Iterator[Assumption]:
    """Try each in turn, in a stack whose backend starts. The runs go into `out`."""
    yield _masks(stack, found)
    sharing = _tried(stack, found, "second-process", "two processes", "no search can run")
    why = why_in_turn(found)
    yield replace(
        sharing, detail=sharing.detail + (f"; pairs run in turn, as {why}" if why else "")
    )
    if found.on_cpu:
        yield Assumption("memory statistics", "not tried", "on the CPU, the process's are used")
        yield Assumption("clocks", "not tried", "on the CPU, the controls take their place")
    else:
        yield _tried(stack, found, "memory", "memory statistics", "memory is not gated")
        yield _tried(stack, found, "clock", "clocks", "throttling will look like a regression")
    yield _tried(stack, found, "profile", "a profile", "`explain` names no slow operation")
    out.mkdir(parents=True)
    shutil.copy(PACKAGE / "worker" / "planted.py", out / _FILE)
    (out / "pytest.ini").touch()
    request = Request([], found.backend, stack.name, config=str(config.file or ""), cwd=str(out))
    yield _crash(_run(config, replace(request, keyword="crash"), out / "crash"))
    for name, env in (("no false regression", {}), ("a planted slowdown", _SLOW)):
        stacks = {"planted": DerivedStack(stack.name, env=env)}
        paired = replace(request, keyword="speed", stack="planted", against=stack.name)
        run = _run(config, replace(paired, stacks=stacks), out / name.split()[-1])
        yield _timing(name, run, slower=bool(env))


def _tried(stack: Stack, found: Fingerprint, action: str, name: str, otherwise: str) -> Assumption:
    done = try_on_device(stack, found, action)
    if done.code == 0:
        return Assumption(name, "held", done.stdout.strip().rpartition("\n")[2])
    return Assumption(name, "FAILED", f"{done.last_error.rstrip('.')}; so {otherwise}")


def _masks(stack: Stack, found: Fingerprint) -> Assumption:
    name, variable = "masks", backend_of(found).mask_variable
    if not variable or len(found.devices) == 1:
        why = "there is one device" if variable else "the backend has no device mask"
        return Assumption(name, "not tried", why)
    masks = device_masks(found, stack.env, len(found.devices))
    tried = masks if len(masks) <= MAX_MASKS else [*masks[: MAX_MASKS - 1], masks[-1]]
    for mask in tried:
        done = try_on_device(stack, found, "count-devices", mask)
        seen = done.stdout.split()[-1] if done.code == 0 else ""
        if seen != "1":
            said = f"{seen} devices are left" if seen else done.last_error.rstrip(".")
            detail = f"with {variable}={mask[variable]}, {said}; so do not use --jobs"
            return Assumption(name, "FAILED", detail)
    return Assumption(name, "held", f"{count(len(tried), 'value')} of {variable} left one device")


def _run(config: Config, request: Request, folder: Path) -> Run:
    """Run planted tests with the gate's default settings, which the slowdown is sized for."""
    config = replace(config, gate=replace(config.gate, threshold=0.05, thresholds={}, advisory=[]))
    request = replace(request, targets=[_FILE], use_baseline=False, budget=GATE_SECONDS)
    return start_run(read_inputs(config, request), folder)


def _crash(run: Run) -> Assumption:
    outcomes = [case.outcome for case in run.cases]
    if outcomes == ["crashed", "passed"]:
        return Assumption("a planted crash", "held", "it was reported, and the next test passed")
    return Assumption("a planted crash", "FAILED", run.stopped or f"it gave {', '.join(outcomes)}")


def _timing(name: str, run: Run, *, slower: bool) -> Assumption:
    timed = [benchmark for benchmark in run.benchmarks if benchmark.ratio]
    if not timed:
        why = [run.stopped, *(case.message for case in run.cases), *run.reasons, "it was not timed"]
        return Assumption(name, "FAILED", next(filter(None, why)).splitlines()[0])
    found = timed[0]
    said = (
        f"{found.verdict}, at {change(found.ratio)} ({change(found.low)} to {change(found.high)})"
    )
    return Assumption(name, "held" if (found.verdict == "regression") == slower else "FAILED", said)
