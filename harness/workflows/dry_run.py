"""`--dry-run`: says what a run would do, and checks the files that it names."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.config.plan import check_paths, with_globs_expanded
from harness.shared.ids import file_of
from harness.stack.opening import open_stack
from harness.stack.probing import probe
from harness.stack.sources import stage_source
from harness.util.errors import StackError, UnavailableError
from harness.util.formatting import duration
from harness.workflows.inputs import Inputs
from harness.workflows.time_left import describe_estimate


def describe_run(inputs: Inputs) -> list[str]:
    return [*_describe_plan(inputs), *_unchecked_paths(inputs), describe_estimate(inputs)]


def _unchecked_paths(inputs: Inputs) -> Iterator[str]:
    """A sentence for each suite that cannot be had. Raises InputError for a file that one lacks.

    It stages the source of a suite that was narrowed to files, and starts no backend.
    """
    config = inputs.config
    for suite in inputs.plan.suites.values():
        if suite.settings.outside and any(file_of(s).endswith(".py") for s in suite.scopes):
            try:
                stack = probe(open_stack(config, inputs.request.stack), "cpu", start=False)
                jax = stack.fingerprint.packages.get("jax", "")
                source = stage_source(suite, config, jax, refresh=False)
            except (StackError, UnavailableError) as error:
                yield f"The files of {suite.name} were not checked: {error}"
            else:
                check_paths(with_globs_expanded(replace(suite, root=source.root)), config)


def _describe_plan(inputs: Inputs) -> Iterator[str]:
    request, plan = inputs.request, inputs.plan
    sizes = {request.size or plan.size(backend) for backend in ("cpu", "cuda")}
    size = request.size or plan.size(request.backend)
    if request.backend == "auto" and len(sizes) > 1:
        size += f" ({plan.size('cpu')} on the CPU)"
    yield f"Stack '{request.stack}' on {request.backend}, model size {size}"
    if request.compile_for:
        yield f"Each program is also compiled for the {request.compile_for}"
    if request.against:
        wheels = "".join(f", with {Path(wheel).name}" for wheel in request.against_install)
        yield f"Timings are paired with stack '{request.against}'{wheels}"
    yield f"The gate may measure again for {duration(inputs.budget)}"
    for suite in plan.suites.values():
        if suite.app:
            yield f"{suite.name} in {suite.app_folder}: {suite.app.shell_line}"
            continue
        settings = suite.settings
        origin = str(settings.checkout or settings.ref).replace("{jax}", "<the stack's jax>")
        source = f" from {origin}" if settings.outside else ""
        sample = f", a sample of {plan.samples[suite.name]}" if suite.name in plan.samples else ""
        yield f"{suite.name}{source}{sample}, {settings.timeout:g} s a test"
        yield from (f"  {scope}" for scope in suite.scopes)
