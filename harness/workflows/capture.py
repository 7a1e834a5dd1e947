"""`harness capture`: runs an application once, and saves its compiled programs."""

import functools
import shutil
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness.apps.capturing import Capturer
from harness.apps.oracle import oracle_in
from harness.config.plan import capture_at
from harness.programs.watching import Watch
from harness.report import facts
from harness.report.progress import progress
from harness.results.capture import load_capture, save_capture
from harness.runner.journal import Journal
from harness.runner.nodes import Machine
from harness.runner.replays import CaseRunner
from harness.runner.trials import Setting, Trials
from harness.shared import apps
from harness.shared.captures import DATA, FORMAT, INDEX, RECORDING, Capture
from harness.util.cache import cache_key, scratch_folder
from harness.util.errors import InputError, LaterFormatError, StackError
from harness.util.files import shown, writing
from harness.workflows.inputs import Inputs
from harness.workflows.prepare import prepare


def capture_application(inputs: Inputs, folder: Path, *, made_up: bool, max_bytes: int) -> Capture:
    """Write the capture to `folder`, in place of an earlier one by the same command.

    If the application fails, the programs up to then are saved. Raises StackError if it had none,
    or if they would replace a whole capture.
    """
    suite, *others = inputs.plan.suites.values()
    if others or not suite.app:
        raise InputError("A capture is of one application. Give one --app, or one [apps.NAME].")
    app = suite.name.removeprefix(apps.PREFIX)
    earlier = _earlier_capture(folder, app, command := cache_key(suite.app.command))
    inputs = replace(inputs, request=replace(inputs.request, use_baseline=False))
    machine, recording = Machine(), folder / RECORDING
    with (
        scratch_folder(inputs.config.cache) as scratch,
        closing(Journal(Path(scratch))) as journal,
        closing(machine.local.servers) as servers,
        progress(sys.stderr) as show,
    ):
        context = prepare(inputs, journal, machine, show).candidate
        with writing(recording):
            recording.mkdir(parents=True, exist_ok=True)
        context = replace(context, more_folders=(folder,))
        report = functools.partial(show, f"capturing {suite.name}")
        case, setting = apps.case_id(suite.name), Setting(context)
        trials = Trials(case, suite.name, Path(scratch, "work"), servers, report)
        runner = CaseRunner(trials, setting)
        failure = runner.observe(Watch(str(recording), "all", portable=True))
        oracle = oracle_in(recording, "", runner, outputs=False)
        backend = context.fingerprint.backend
        programs, data = Capturer(oracle, runner, backend, made_up, max_bytes).capture()
    spared = bool(failure and earlier and not earlier.failure)
    if programs and not spared:
        # An error may quote the user's data.
        said = "It failed." if failure and made_up else failure
        stack = facts.describe_stack(context.fingerprint)
        capture = Capture(FORMAT, app, stack, made_up, programs, said, command)
        save_capture(capture, data, folder)
    shutil.rmtree(recording)
    if spared:
        raise StackError(
            f"{suite.name} failed, so its earlier capture stays. To capture the failure, give "
            f"--out another folder. {failure}"
        )
    if not programs:
        raise StackError(f"{suite.name} compiled no program, so nothing was captured. {failure}")
    return capture


def _earlier_capture(folder: Path, app: str, command: str) -> Capture | None:
    """The application's capture in the folder, if any. Raises InputError for anything else."""
    own = {INDEX, DATA, RECORDING} if capture_at(folder) else set()
    if folder.is_file() or any(entry.name not in own for entry in folder.glob("*")):
        raise InputError(f"{shown(folder)} holds other files. Give --out a new or empty folder.")
    try:
        earlier = load_capture(folder)
    except LaterFormatError:
        raise
    except InputError:  # there is none, or it is damaged and is to be made anew
        return None
    if earlier.application != app or earlier.command_digest not in ("", command):
        raise InputError(
            f"{shown(folder)} holds a capture of {earlier.application}, by another command. "
            "Give --out another folder, or delete that one."
        )
    return earlier
