"""The entry point of a cluster job's script: runs the controller inside the job."""

import os
import signal
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from harness.cluster.allocation import Allocation
from harness.cluster.jobs import RELEASE_SECONDS, JobEnd, JobList, load_jobs, save_end
from harness.cluster.launchers import for_launcher
from harness.diagnose.explain.faults import explain_new_faults
from harness.results import records
from harness.runner.journal import Journal
from harness.util.errors import InputError
from harness.util.interrupts import INTERRUPTED
from harness.workflows.inputs import stored_inputs
from harness.workflows.run import run_here

# Walltime reserved for ending the workers and writing the reports: the lesser of these.
SPARE_SECONDS = 300
SPARE_SHARE = 0.1
POLL_SECONDS = 2


def main(job: str, elapsed: str) -> int:
    """Run in the job's folder `job`, `elapsed` seconds into its walltime, and write end.json."""
    folder = Path(job)
    try:
        end = _run(folder, int(elapsed))
    except InputError as error:
        end = JobEnd(error=str(error))
    save_end(end, folder)
    return 0


def _run(folder: Path, elapsed: int) -> JobEnd:
    run, environ = folder.parent.parent, for_launcher(os.environ)
    os.environ.clear()
    os.environ.update(environ)
    jobs = load_jobs(run)
    if _is_abandoned(jobs, folder):
        raise InputError("This job was given up for lost, and the run has gone on without it.")
    threading.Thread(target=_stop_if_abandoned, args=(run, folder), daemon=True).start()
    began = time.monotonic() - elapsed
    with closing(Journal(run, RELEASE_SECONDS)) as journal:
        inputs = replace(stored_inputs(journal.reload()), expected=jobs.expected)
        config, request = inputs.config, inputs.request
        os.chdir(request.cwd)
        walltime = config.site(request.site).walltime
        left = walltime - min(SPARE_SECONDS, walltime * SPARE_SHARE) - (time.monotonic() - began)
        nodes = Allocation(config, request, folder, None if jobs.jobs[-1].held else left)
        journal.withdraw_unchecked()
        for reason in jobs.stop_reasons:
            journal.add(records.Note(reason))
        with closing(nodes):
            finished = run_here(inputs, journal, nodes)
            stopped, spare = (
                finished.stopped,
                began + walltime * (1 - SPARE_SHARE) - time.monotonic(),
            )
            most = None if jobs.jobs[-1].held else spare - SPARE_SECONDS
            explain_new_faults(finished, run, most, journal.state.limit)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # only end.json is left to write
        if stopped == INTERRUPTED:
            return JobEnd(unfinished="neared its walltime" if nodes.out_of_time else "was ended")
        # If the stack never started on these nodes, another job would fail the same way.
        if nodes.last_faults and journal.state.workers:
            why = " ".join(" ".join(nodes.last_faults).split())
            return JobEnd(unfinished=f"lost its nodes ({why.rstrip('.')})")
    return JobEnd()


def _is_abandoned(jobs: JobList, folder: Path) -> bool:
    """Whether the follower has marked this job as over, or has submitted a later one."""
    return str(len(jobs.jobs)) != folder.name or jobs.jobs[-1].over


def _stop_if_abandoned(run: Path, folder: Path) -> None:
    """End this process once it is abandoned: a job that the scheduler lost cannot be cancelled."""
    while True:
        time.sleep(POLL_SECONDS)
        with suppress(InputError, OSError):
            if (jobs := load_jobs(run)).jobs and _is_abandoned(jobs, folder):
                os.kill(os.getpid(), signal.SIGTERM)
                return
