"""A worker: one pytest process inside a stack, which does one task."""

import faulthandler
import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from harness.programs import watching
from harness.shared.messages import WorkerTask
from harness.worker import captures, first_failure, no_cache, stablehlo_checks
from harness.worker.fixtures import fixtures_for
from harness.worker.on_demand import OnDemand
from harness.worker.operations import Operations
from harness.worker.reporter import Reporter
from harness.worker.session import run_pytest


def main(task_file: str, on_import: Callable[[], None] = lambda: None) -> int:
    task = WorkerTask(**json.loads(Path(task_file).read_text()))
    # The controller sends SIGUSR2 before it kills a worker that hangs. This handler is in C, so
    # it works while native code holds the GIL.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2, all_threads=True)
    sys.path.append(str(Path.cwd()))  # last, so that it cannot hide the stack's packages
    if task.cores:
        os.sched_setaffinity(0, task.cores)
    sys.argv[:] = ["pytest"]  # absl parses these
    # Importing jax makes a great many objects and next to no garbage.
    gc.disable()
    if task.watch:  # and so are the processes that its tests start
        watching.install(watch := watching.Watch(**task.watch))
        os.environ.update(watch.environment(os.environ))
    reporter = Reporter(task, Path(task_file).with_name("events.jsonl"), on_import)
    reporter.check_stack()
    fixtures = fixtures_for(task.backend, task.size, task.seed, task.gated)
    on_demand = OnDemand(task.tests or task.scopes, reporter.announce)
    plugins = [reporter, fixtures, on_demand, Operations(reporter.send), no_cache]
    plugins += [captures, stablehlo_checks]
    if task.exit_first:
        plugins.append(first_failure)
    ended = run_pytest(task.arguments, plugins)
    reporter.send(ended)
    gc.freeze()  # spares the interpreter's exit a walk over all that JAX has cached
    return ended.status
