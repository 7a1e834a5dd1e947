"""`harness doctor`."""

import argparse
import shlex
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping

from harness.analysis.known import all_entries
from harness.cli import options
from harness.config.loading import load_config
from harness.config.settings import Config
from harness.gate.baseline import baseline_path, load_baseline
from harness.report.terminal import table
from harness.shared.fingerprint import Fingerprint
from harness.stack.diagnosis import NEEDED, mismatches, why_not_started
from harness.stack.opening import Stack, open_stack
from harness.stack.patches import half_applied
from harness.stack.probing import Probe, probe
from harness.stack.requirements import can_run_tests
from harness.util.files import shown
from harness.util.formatting import count
from harness.workflows.self_test import self_test


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "--config", "--stack", "--env", "--backend")
    parser.add_argument(
        "--self-test",
        action="store_true",
        help="also try what the harness assumes of the device, which takes a few minutes",
    )


def handle(arguments: argparse.Namespace) -> int:
    config, name = options.with_stack(arguments, load_config(arguments.config))
    stack = open_stack(config, name)
    found = probe(stack, arguments.backend or config.backend)
    options.show(table([("", ""), *_facts(config, stack, found.fingerprint)], indent="")[1:])
    backend = found.fingerprint.backend
    if causes := why_not_started(found):
        head, problems = f"The {backend} backend does not start.", causes
    else:
        head, problems = f"The {backend} backend works.", mismatches(found.fingerprint)
    problems += _patch_problems(config, found)
    options.show(["", head, *(f"- {problem}" for problem in problems)])
    if not causes and not can_run_tests(stack, found.fingerprint):
        options.show(["It can run only applications. For suites, add pip to its image."])
    if arguments.self_test and not causes:
        problems += _self_test(config, stack, found.fingerprint)
    return 3 if problems else 0


def _self_test(config: Config, stack: Stack, found: Fingerprint) -> list[str]:
    """Print each result as it comes, and return the names of those that failed."""
    # Not in reports/, where history would count the planted faults.
    folder = config.cache / "self-test" / uuid.uuid4().hex[:8]
    options.show(["", "What the harness assumes of the device:"])
    failed = []
    for tried in self_test(config, stack, found, folder):
        options.show([f"  {tried.result:<9}  {tried.name}: {tried.detail}"])
        if tried.result == "FAILED":
            failed.append(tried.name)
    if failed:
        options.show([f"Did not hold: {', '.join(failed)}. The runs are in {shown(folder)}"])
    else:
        options.show(["All that was tried held."])
        shutil.rmtree(folder)
    return failed


def _listing(values: Mapping[str, str], between: str = " ") -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _facts(config: Config, stack: Stack, found: Fingerprint) -> Iterator[tuple[str, str]]:
    core = (*NEEDED, "numpy", "scipy", "ml-dtypes")
    yield "config", shown(config.file) if config.file else "the packaged defaults"
    yield "stack", f"{stack.name}: {stack.python} {found.python}"
    if stack.wrapper:
        yield "wrapper", shlex.join(stack.wrapper.command())
    yield "packages", _listing({n: found.packages[n] for n in core if n in found.packages})
    if found.jax_modified:
        names = ", ".join(found.jax_modified[:5])
        yield "jax", f"modified in {count(len(found.jax_modified), 'file')}: {names}"
    yield "backend", found.backend + (f" (JAX calls it {found.platform})" if found.platform else "")
    if found.backend != "cpu":
        yield "plugin", " ".join(found.plugin.values()) or "none"
        if library := (found.definition and found.definition.library) or found.library_digest:
            yield "library", " ".join(dict.fromkeys([library, found.library_digest]))
        yield "driver", _listing(found.driver) or "none found"
        yield "toolkit", _listing(found.toolkit) or "none found"
    yield "devices", ", ".join(f"{n} x {k}" for k, n in Counter(found.devices).items()) or "none"
    yield "variables", _listing(found.env, "=") or "none that matter"
    if found.devices:
        path = baseline_path(config, found)
        baseline = load_baseline(path)
        held = count(len(baseline.benchmarks), "benchmark") if baseline else "not recorded yet"
        mode = ", in exclusive-process mode" if found.exclusive else ""
        yield "hardware", found.hardware + mode
        yield "baseline", f"{shown(path)}: {held}"
    entries = [entry for entry in all_entries(config) if entry.applies_to(found)]
    yield "known", f"{count(sum(len(e.tests) for e in entries), 'pattern')} for this stack"


def _patch_problems(config: Config, found: Probe) -> list[str]:
    patches = [suite.patch for suite in config.suites.values() if suite.patch]
    problems = list(filter(None, (half_applied(patch, found, config.cache) for patch in patches)))
    if found.fingerprint.jax_modified and not patches:
        problems.append(
            "jax is modified, but no suite has a `patch`, so a patch may be half applied. If the "
            "same patch edits JAX's tests, name it as suites.jax-ut.patch."
        )
    return problems
