"""Runs `harness` in a process of its own, forked from one that has done the imports.

Imports are most of a short run on the stand-in, so its workers and probes can be forked too. They
start afresh with the real jax, on a cluster, under plain pytest and in any other Python.
"""

import atexit
import gc
import importlib
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import get_args

import pytest_benchmark.plugin

import harness.worker.main
import harness.worker.probe
from harness.analysis.known import all_entries
from harness.cli import main
from harness.config.loading import load_config
from harness.gate.baseline import Baseline
from harness.results.run import Run
from harness.shared.messages import Event, NotCollected, ProbeFacts
from harness.util.validation import _adapter

_INSIDE = {module.__name__: module for module in (harness.worker.main, harness.worker.probe)}
_LIBRARIES = [path for path in sys.path if path.startswith((sys.prefix, sys.base_prefix))]
_UNLISTED = []
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["scipy.special", "rich.console", "rich.table", __name__])


def run(arguments, cwd, env, timeout, fork_workers):
    """The exit code, the output and the errors."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("out", "err")]
        process = _CONTEXT.Process(target=_child, args=(arguments, cwd, env, files, fork_workers))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"harness {arguments} did not end"
        finally:
            process.kill()
        return process.exitcode, *(file.read_text() for file in files)


def _child(arguments, cwd, env, files, fork_workers):
    for descriptor, file in enumerate(files, 1):
        with file.open("w") as stream:
            os.dup2(stream.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if fork_workers:
        subprocess.Popen = _ForkingPopen
    sys.exit(main(arguments))


class _ForkingPopen(subprocess.Popen):
    """Runs what boot.py would in the forked child itself, before it gets as far as `exec`."""

    def __init__(self, command, **options):
        python, _, boot, *call = [*command[5:], "", "", ""]  # after the shell that guards it
        if (python, Path(boot).name) == (sys.executable, "boot.py") and call[0] in _INSIDE:
            options["preexec_fn"] = lambda: os._exit(_boot(command[8:], options["env"]))
        super().__init__(command, **options)


def _boot(call, env):
    """Undo what a new interpreter would not have inherited, and exit as one does."""
    subprocess.Popen = _ForkingPopen.__base__
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.closerange(3, 1024)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    atexit._clear()
    os.environ.clear()
    os.environ.update(env)
    sys.path[:] = [*filter(None, env.get("PYTHONPATH", "").split(os.pathsep)), *_LIBRARIES]
    importlib.invalidate_caches()
    for name in [name for name in sys.modules if name.startswith(("tests", "__mp_main__"))]:
        _UNLISTED.append(sys.modules.pop(name))  # or the probe would take it for the stack's
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(write_through=True)
    gc.freeze()  # the controller's files must not be closed a second time
    try:
        status = _INSIDE[call[0]].main(*call[1:])
    except BaseException:
        status = 1
        traceback.print_exc()
    atexit._run_exitfuncs()
    return status


# A command's modules are imported only when it is called.
for _command in ("run", "baseline", "upgrade"):
    with redirect_stdout(io.StringIO()), suppress(SystemExit):
        main([_command, "--help"])
# pydantic builds a validator when it is first used.
all_entries(load_config(folder=Path(__file__).parent))
for _type in (Run, Baseline, ProbeFacts, NotCollected, *get_args(Event)):
    _adapter(_type)
pytest_benchmark.plugin.__doc__ = "PYTEST_DONT_REWRITE"  # or pytest warns that it came too late
gc.freeze()
