"""The follower, on the login node: submits a run's jobs in turn until one finishes the run.

All of its state is in the run's folder, so `--resume` can replace it at any time.
"""

import os
import shlex
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from harness.cluster import SCHEDULERS
from harness.cluster.batch import BatchJob, HeldJob, Notify
from harness.cluster.jobs import FOLDER, Job, load_jobs, save_jobs
from harness.cluster.launchers import launcher_words
from harness.cluster.scheduler import SCRIPT
from harness.cluster.script import job_script, staging_script
from harness.config.plan import Plan
from harness.config.settings import Config
from harness.results.run import Request, load_run
from harness.shared.fingerprint import Fingerprint
from harness.util import processes
from harness.util.errors import InputError
from harness.util.files import shown, write_text
from harness.util.interrupts import INTERRUPTED, TimeIsUp, interruptible

STAGING_SECONDS = 7200


class JobFollower:
    def __init__(self, config: Config, request: Request, folder: Path, notify: Notify) -> None:
        self._config = config
        self._request = request
        self._site = config.site(request.site)
        self._scheduler = SCHEDULERS[self._site.scheduler]
        self._held = self._scheduler.current_job(os.environ)
        self._folder = folder
        self._notify = notify
        self._batch: BatchJob | None = None
        self.jobs = load_jobs(folder)

    def preview(self) -> Iterator[str]:
        """The lines of a dry run: the submit command and the job's script."""
        job = self._job_folder(1)
        yield f"In {job}:"
        if self._held:
            yield f"  bash -l {SCRIPT}  # inside job {self._held}, which you hold"
        else:
            yield f"  {shlex.join(self._command(_new_name()))}"
        yield from self._launching(job)
        yield f"{SCRIPT}:"
        yield from (f"  {line}" for line in self._script(job).splitlines())

    def _launching(self, job: Path) -> Iterator[str]:
        nodes = [f"NODE{number + 1}" for number in range(self._site.nodes)]
        agent = launcher_words(self._site, nodes[:1], 1, job, mpi=False)
        ranks = launcher_words(self._site, nodes, self._site.devices or self._request.jobs, job)
        yield "In the job, to start the workers of each node, and then any ranks:"
        yield from (f"  {shlex.join(words)} ..." for words in (agent, ranks))

    @property
    def attaching(self) -> bool:
        """Whether an earlier follower left a job that may still be queued or running."""
        return any(not (job.over or job.held) for job in self.jobs.jobs[-1:])

    def follow(
        self, plan: Plan, expected: Fingerprint | None, measure_more: bool, ends: float | None
    ) -> str:
        """Submit and watch jobs. Returns why the run stopped early, or '' if a job finished it.

        A job keeps to the run's limit by itself. If that `ends` first, it is cancelled.
        """
        if not (self.attaching or measure_more) and _is_finished(self._folder):
            return ""
        # A lost terminal is no reason to give up a place in the queue.
        with self._lock(), interruptible(hangup=False, alarm=ends) as disarm:
            self.jobs = load_jobs(self._folder)
            self.jobs.expected = expected or self.jobs.expected
            try:
                stopped = self._follow(plan)
                disarm()
                return stopped
            except KeyboardInterrupt as error:
                disarm()
                if (batch := self._batch) and not batch.job.over:
                    self._notify(f"Cancelling job {batch.job.id or batch.job.name}")
                    batch.cancel()
                    self._mark_over(batch.job, "was cancelled")
                if isinstance(error, TimeIsUp):
                    return "The limit ran out before a job could finish the run."
                return INTERRUPTED

    def _follow(self, plan: Plan) -> str:
        if self.attaching:
            self._batch = batch = self._batch_job(self.jobs.jobs[-1])
            batch.recover()
        else:
            self.jobs.follow_ups = 0 if self._held else self._site.follow_ups
            self._stage(plan)
            batch = self._submit()
        while True:
            end, status = batch.watch(self._notify)
            if end and not end.unfinished:
                self._mark_over(batch.job, "")
                if end.error:
                    raise InputError(end.error)
                return ""
            if status.state == "gone":
                batch.stop()  # in case it still runs, unknown to the scheduler
            own_reason = end and status.state not in ("cancelled", "cut-off")
            self._mark_over(batch.job, end.unfinished if end and own_reason else status.description)
            if status.state == "failed" and not end:
                return f"{batch.job.mishap} Check the site's `setup`.\n{batch.log_tail()}"
            if status.state == "cancelled" or batch.job.held:
                return batch.job.mishap
            if not self.jobs.follow_ups:
                return f"{batch.job.mishap} No follow-up job is left."
            self._notify(batch.job.mishap)
            self.jobs.follow_ups -= 1
            try:
                batch = self._submit()
            except InputError as error:
                return f"{batch.job.mishap} {error}"

    def _stage(self, plan: Plan) -> None:
        """Stage the suites here, as compute nodes seldom have a network. The job tries again."""
        if any(s.settings.outside or s.settings.requires for s in plan.suites.values()):
            self._notify("Staging the suites")
            script = staging_script(self._site, self._config.root, self._folder, os.environ)
            done = processes.run(["bash", "-l", "-c", script], STAGING_SECONDS, os.environ)
            if done.code != 0:
                self._notify(f"Not all could be staged here: {done.last_error}")

    def _submit(self) -> BatchJob:
        job = Job(_new_name(), self._held, held=bool(self._held))
        self.jobs.jobs.append(job)
        self._batch = batch = self._batch_job(job)
        shutil.rmtree(batch.folder, ignore_errors=True)  # left by a refused submission
        write_text(batch.folder / SCRIPT, self._script(batch.folder))
        self._save()
        try:
            batch.submit(self._command(job.name))
        except InputError:
            self.jobs.jobs.pop()
            self._batch = None
            raise
        finally:
            self._save()
        if not job.held:
            self._notify(f"Submitted. To attach again: harness run --resume {shown(self._folder)}")
        return batch

    def _batch_job(self, job: Job) -> BatchJob:
        folder = self._job_folder(len(self.jobs.jobs))
        return (HeldJob if job.held else BatchJob)(job, folder, self._scheduler, self._site.poll)

    def _mark_over(self, job: Job, reason: str) -> None:
        job.over, job.mishap = True, reason and f"Job {job.id or job.name} {reason}."
        self._save()

    def _save(self) -> None:
        save_jobs(self.jobs, self._folder)

    def _job_folder(self, number: int) -> Path:
        return self._folder / FOLDER / str(number)

    def _script(self, job: Path) -> str:
        return job_script(self._site, self._config.root, job, os.environ)

    def _command(self, name: str) -> list[str]:
        tasks = self._site.devices or self._request.jobs
        return self._scheduler.submit_command(self._site, name, tasks)

    def _lock(self) -> AbstractContextManager[object]:
        """Become the run's only follower. Raises InputError if it has one."""
        (self._folder / FOLDER).mkdir(exist_ok=True)
        try:
            return FileLock(self._folder / FOLDER / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another harness is following {self._folder}.") from None


def _is_finished(folder: Path) -> bool:
    """Whether the run has reached its end, and so is not worth a wait in the queue."""
    try:
        run = load_run(folder)
    except InputError:
        return False
    left = any(case.outcome == "not-run" and not case.waiting for case in run.cases)
    return not (run.stopped or run.rotates or left)


def _new_name() -> str:
    return f"harness-{uuid.uuid4().hex[:7]}"  # older PBS takes 15 characters
