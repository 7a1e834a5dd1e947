"""The stacks in which a case that has gone wrong may still pass."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.backends import MASK_VARIABLES
from harness.history.last_results import last_passes
from harness.results.changes import stack_changes
from harness.results.run import Benchmark, Case, Run
from harness.runner.trials import Setting
from harness.runner.worker import WorkerContext
from harness.shared.fingerprint import Fingerprint
from harness.stack.installing import install_releases
from harness.stack.opening import open_stack
from harness.stack.probing import probe
from harness.util.errors import HarnessError
from harness.workflows.inputs import Inputs
from harness.workflows.prepare import Prepared


def good_stacks(
    run: Run, folder: Path, inputs: Inputs, prepared: Prepared, member: Case | Benchmark
) -> Iterator[tuple[str, WorkerContext]]:
    """The reference, the baseline's kept stack, and the stack of the last run that passed it."""
    candidate, baseline = prepared.candidate, prepared.criteria.gate.baseline
    if reference := prepared.references.against:
        yield f"stack '{reference.context.stack.name}'", reference.context
    if baseline:
        suite = candidate.suites[member.suite]
        for kept in prepared.kept_stacks.with_todays_source(baseline, suite):
            yield "the baseline's kept stack", kept
    (past,) = last_passes(run, folder, [member])
    for old in filter(None, [inputs.old, inputs.base, past.head if past else None]):
        if stack_changes(old.stack, run.stack):
            with suppress(HarnessError):
                yield f"the stack of run {old.id}", _as_it_was(old.stack, inputs, candidate)


def _as_it_was(old: Fingerprint, inputs: Inputs, candidate: WorkerContext) -> WorkerContext:
    """An earlier run's stack: from the config, or else today's with its versions and variables."""
    if old.name in inputs.config.stacks and old.name != candidate.stack.name:
        stack = open_stack(inputs.config, old.name, inputs.environ)
        if not stack_changes(old, probe(stack, old.backend).fingerprint):
            return replace(candidate, stack=stack, fingerprint=old)
    new = candidate.fingerprint
    names = {*old.env, *new.env} - set(MASK_VARIABLES)
    setting = Setting(candidate).with_variables({name: old.env.get(name) for name in names})
    pins = [f"{n}=={v}" for n, v in old.packages.items() if new.packages.get(n, v) != v]
    if pins:
        overlay = install_releases(candidate.stack, new.python, pins, inputs.config.cache)
        setting = setting.with_overlay(overlay)
    return replace(setting.context, fingerprint=replace(old, python=new.python))
