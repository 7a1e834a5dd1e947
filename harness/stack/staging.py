"""Makes a planned suite ready to run in a stack."""

from collections.abc import Iterator
from dataclasses import replace

from harness.config.plan import Plan, Suite, check_paths, with_globs_expanded
from harness.config.settings import Config
from harness.results.run import SuiteRecord
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack, open_stack
from harness.stack.patches import added_requirements
from harness.stack.probing import probe
from harness.stack.requirements import PYTEST_REQUIREMENTS, stage_packages
from harness.stack.sources import stage_source
from harness.util.errors import StackError, UnavailableError
from harness.util.files import read_text


def requirements_of(suite: Suite) -> list[str]:
    """All that its workers import, beyond jax. An application brings its own."""
    return [] if suite.app else [*suite.settings.requires, *PYTEST_REQUIREMENTS]


def stage(
    suite: Suite, config: Config, stack: Stack, fingerprint: Fingerprint, *, refresh: bool = False
) -> tuple[Suite | None, SuiteRecord]:
    """The suite with its source and dependencies in place, or None if they cannot be had."""
    record = SuiteRecord(suite.name, list(suite.scopes), optional=suite.settings.optional)
    try:
        if suite.settings.outside:
            jax = fingerprint.packages.get("jax", "")
            source = stage_source(suite, config, jax, refresh=refresh)
            suite, record = replace(suite, root=source.root), replace(record, source=source.facts)
            suite = with_globs_expanded(suite)
            record = replace(record, paths=list(suite.scopes))
            check_paths(suite, config)
        requires = suite.settings.requires
        if patch := suite.settings.patch:
            requires = [*requires, *added_requirements(read_text(patch))]
            suite = replace(suite, settings=replace(suite.settings, requires=requires))
        requires = requirements_of(suite)
        packages = stage_packages(requires, stack, fingerprint, config.cache, patient=refresh)
    except UnavailableError as error:
        return None, replace(record, unavailable=str(error))
    return replace(suite, packages=packages), record


def stage_ahead(
    plan: Plan, config: Config, name: str, *, refresh: bool
) -> Iterator[tuple[Suite | None, SuiteRecord]]:
    """Stage each suite for a stack without starting its backend, as on a login node.

    Raises StackError if the stack's packages cannot be read.
    """
    stack = open_stack(config, name)
    found = probe(stack, "cpu", start=False)
    if found.error or "jax" not in found.fingerprint.packages:
        cause = found.error or "it has no jax"
        raise StackError(f"Cannot read stack '{name}': {cause}. Try `harness doctor`.")
    for suite in plan.suites.values():
        yield stage(suite, config, stack, found.fingerprint, refresh=refresh)
