"""A run from start to finish: prepare, execute, record, assess and publish."""

import logging
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path

from harness.cluster import jobs
from harness.cluster.follow import JobFollower
from harness.report.progress import progress, tell
from harness.results import records
from harness.results.causes_file import with_saved_causes
from harness.results.folder import JOURNAL
from harness.results.run import Request, Run, load_run
from harness.runner.journal import Journal, read_request
from harness.runner.nodes import Machine
from harness.runner.time_limit import TimeLimit
from harness.util.errors import DiskFullError, InputError, StackError, UnavailableError
from harness.util.files import shown
from harness.util.formatting import duration
from harness.util.interrupts import INTERRUPTED, TimeIsUp, interruptible
from harness.workflows.assess import assess
from harness.workflows.execute import execute
from harness.workflows.inputs import Criteria, Inputs, criteria_from_journal, stored_inputs
from harness.workflows.prepare import prepare, scratch_folders
from harness.workflows.publish import publish
from harness.workflows.record import record
from harness.workflows.time_left import ProgressEstimate

log = logging.getLogger(__name__)

NEW_STACKS_SHARE = 0.9
JOBS_SHARE = 0.98


def run_here(inputs: Inputs, journal: Journal, machine: Machine) -> Run:
    """Prepare and execute a run, then conclude it: also after an interrupt or a dead device."""
    started, criteria, stopped = time.monotonic(), None, ""
    limit = journal.state.limit
    with interruptible(alarm=limit.alarm() if limit else None) as ignore_signals:
        try:
            with (
                scratch_folders(inputs.config, journal.folder),
                _progress_of(inputs, journal) as show,
            ):
                prepared = prepare(inputs, journal, machine, show)
                criteria = prepared.criteria
                execute(inputs, prepared, journal, machine, show)
                ignore_signals()
        except StackError as error:
            ignore_signals()
            stopped = str(error)
            criteria = criteria or criteria_from_journal(inputs, journal, error)
        except KeyboardInterrupt as error:
            ignore_signals()
            stopped = INTERRUPTED
            if isinstance(error, TimeIsUp):
                stopped = "" if journal.state.turns else _cut_short(journal)
            journal.reload()  # the interrupt may have fallen inside a record
            if (
                inputs.request.site and stopped == INTERRUPTED
            ):  # a scheduler signals the workers too
                journal.withdraw_unchecked()
            criteria = criteria or criteria_from_journal(inputs, journal)
        journal.add(records.TimeElapsed(time.monotonic() - started))
        return conclude(inputs, criteria, journal, stopped)


def _cut_short(journal: Journal) -> str:
    assert journal.state.limit
    return (
        f"The limit of {duration(journal.state.limit.seconds)} cut into what must always run: "
        "starting the stack, recent failures, applications and benchmarks. Give it more time."
    )


def conclude(inputs: Inputs, criteria: Criteria, journal: Journal, stopped: str = "") -> Run:
    """Record, assess and publish, which need no device. `stopped` is why the run ended early."""
    found = record(inputs, criteria, journal, stopped)
    run = with_saved_causes(assess(found, inputs, criteria, journal.folder), journal.folder)
    publish(run, found.evidence, journal.folder)
    log.info("Wrote %s: %s", journal.folder, run.verdict)
    return run


def start_run(inputs: Inputs, folder: Path) -> Run:
    """Begin a run in a new folder: here, or in a cluster's jobs. Raises InputError."""
    made = not folder.exists()
    with _resumable(folder), closing(Journal(folder)) as journal:
        journal.begin(inputs.request)
        seconds = _own_share(inputs.request, inputs.request.max_time)
        _set_limit(journal, inputs.request, seconds)
        try:
            if not inputs.request.site:
                return run_here(inputs, journal, Machine())
            journal.close()
            return _run_at_site(inputs, folder, TimeLimit.from_now(seconds))
        except InputError:
            # If nothing ran, the corrected command must be able to use the same folder.
            if not (journal.state.done or jobs.load_jobs(folder).jobs):
                (folder / JOURNAL).unlink()
                for part in [folder] if made else [folder / "workers", folder / jobs.FOLDER]:
                    shutil.rmtree(part, ignore_errors=True)
            raise


def resume_run(folder: Path, budget: float | None = None, max_time: float | None = None) -> Run:
    """Go on with the run in a folder as it began; with `budget`, for that much more measuring.

    A run with a limit gets as long again, unless `max_time` is given.
    """
    request = read_request(folder)
    seconds = _own_share(request, max_time or request.max_time)
    attaching = bool(request.site) and any(not job.over for job in jobs.load_jobs(folder).jobs)
    if budget is not None or (seconds and not attaching):
        with closing(Journal(folder)) as journal:
            journal.reload()
            _set_limit(journal, request, seconds)
            if budget is not None:
                journal.add(records.BudgetAdded(budget))
    if request.site:
        limit = TimeLimit.from_now(seconds)
        return _run_at_site(stored_inputs(request), folder, limit, measure_more=bool(budget))
    with _resumable(folder), closing(Journal(folder)) as journal:
        inputs = stored_inputs(journal.reload())
        journal.add(records.Requeued())
        return run_here(inputs, journal, Machine())


def _set_limit(journal: Journal, request: Request, seconds: float | None) -> None:
    """A cluster's job ends a little before its follower would cancel it."""
    journal.set_limit(seconds * JOBS_SHARE if seconds and request.site else seconds)


def _own_share(request: Request, seconds: float | None) -> float | None:
    """An upgrade of live stacks leaves some of its limit to the old one."""
    if seconds and request.is_live_upgrade:
        seconds *= NEW_STACKS_SHARE
    return seconds


def new_folder(inputs: Inputs, label: str = "") -> Path:
    """A path for a run's folder, which sorts by time and which no other run will pick."""
    label = re.sub(r"\W+", "-", label or inputs.request.targets[0].lower())[-30:].strip("-")
    stamp = datetime.now(timezone.utc).strftime("%Y%m%d-%H%M%S")
    return inputs.config.reports / f"{stamp}-{label}-{uuid.uuid4().hex[:4]}"


def _run_at_site(
    inputs: Inputs, folder: Path, limit: TimeLimit | None, *, measure_more: bool = False
) -> Run:
    """Run in a cluster's jobs, which each call `run_here`. If none finishes, conclude it here."""
    follower = JobFollower(inputs.config, inputs.request, folder, tell)
    stopped = follower.follow(
        inputs.plan, inputs.expected, measure_more, limit.ends if limit else None
    )
    try:
        journal = Journal(folder, jobs.RELEASE_SECONDS)
    except InputError as error:
        raise UnavailableError(f"{stopped} {error}".strip()) from None
    with closing(journal):
        if not stopped:
            return load_run(folder)
        journal.reload()
        journal.withdraw_unchecked()
        for reason in follower.jobs.stop_reasons:
            if reason not in stopped:
                journal.add(records.Note(reason))
        return conclude(inputs, criteria_from_journal(inputs, journal), journal, stopped)


@contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    """Add to a full disk's error how to go on."""
    try:
        yield
    except DiskFullError as error:
        if not (folder / JOURNAL).exists():
            raise
        resume = f"Then go on with `harness run --resume {shown(folder)}`."
        raise DiskFullError(f"{error} {resume}") from None


@contextmanager
def _progress_of(inputs: Inputs, journal: Journal) -> Iterator[Callable[..., None]]:
    standing = ProgressEstimate(inputs, journal)
    with progress(sys.stderr) as show:
        yield lambda activity, now="": show(
            activity, lambda: standing.describe() + (f"; now {now}" if now else "")
        )
