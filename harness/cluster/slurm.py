"""Slurm, through its own commands."""

import re
from collections.abc import Mapping

from harness.cluster.scheduler import (
    GONE,
    OUTPUT,
    RUNNING,
    SCRIPT,
    Status,
    call,
    exited,
    held,
    queued,
)
from harness.config.sites import SiteConfig, words_of
from harness.util.errors import StackError

_CUT_OFF = {
    "TIMEOUT": "reached its walltime",
    "DEADLINE": "reached its deadline",
    "NODE_FAIL": "lost a node",
    "BOOT_FAIL": "had a node that did not boot",
    "PREEMPTED": "was preempted",
    "OUT_OF_MEMORY": "ran out of memory",
}
_HELD = r"(?i)held|DependencyNeverSatisfied"


class Slurm:
    def submit_command(self, site: SiteConfig, name: str, tasks: int) -> list[str]:
        gres = ":".join(filter(None, ["gpu", site.gpu_type, str(site.gpus)]))
        flags = {
            "job-name": name,
            "account": site.account,
            "partition": site.queue,
            "nodes": site.nodes,
            "ntasks-per-node": tasks,
            "gres": site.gpus and gres,
            "cpus-per-task": site.cpus_per_task,
            "mem-per-cpu": site.memory_per_cpu,
            "time": site.walltime_text,
            "output": OUTPUT,
        }
        return [
            # --no-kill: the job outlives a node, and the run goes on without it.
            *("sbatch", "--parsable", "--export=NONE", "--no-requeue", "--no-kill"),
            *(f"--{key}={value}" for key, value in flags.items() if value),
            *words_of(site.options),
            SCRIPT,
        ]

    def id_in(self, output: str) -> str:
        found = re.findall(r"^\d+(?:;\S+)?$", output, re.M)
        return found[-1] if found else ""

    def find(self, name: str) -> str:
        return self.id_in(call(["squeue", "--noheader", f"--name={name}", "--format=%A"]).stdout)

    def status(self, job: str) -> Status:
        cluster, number = _split(job)
        reply = call(["scontrol", *cluster, "--oneliner", "show", "job", number])
        fields = dict(reversed(re.findall(r"(?:^| )(\w+)=(\S*)", reply.stdout)))
        if "JobState" in fields:
            return status_of(fields["JobState"], fields.get("ExitCode", ""), fields.get("Reason"))
        if "Invalid job id" not in reply.stderr + reply.stdout:
            return Status("unreachable", reply.last_error)
        # The controller forgets a job after five minutes. Accounting, if it is on, does not.
        accounted = call(
            ["sacct", *cluster, "-n", "-P", "-X", "-j", number, "--format=State,ExitCode"]
        )
        row = re.match(r"([A-Z_]+)[^|\n]*\|(\S*)", accounted.stdout)
        status = status_of(row[1], row[2], "") if row else GONE
        return status if status.over else GONE

    def cancel_command(self, job: str) -> list[str]:
        cluster, number = _split(job)
        return ["scancel", *cluster, number]

    def current_job(self, environ: Mapping[str, str]) -> str:
        return environ.get("SLURM_JOB_ID", "") if environ.get("SLURM_JOB_NODELIST") else ""

    def nodes(self, environ: Mapping[str, str]) -> list[str]:
        done = call(["scontrol", "show", "hostnames", environ.get("SLURM_JOB_NODELIST", "")])
        if done.code != 0 or not done.stdout.split():
            raise StackError(f"scontrol cannot list the job's nodes: {done.last_error}")
        return done.stdout.split()


def status_of(state: str, exit_code: str, reason: str | None) -> Status:
    """Convert Slurm's state. It outranks the exit code, which can be 0:0 after a timeout."""
    if state in _CUT_OFF:
        return Status("cut-off", _CUT_OFF[state])
    if state == "CANCELLED":
        return Status("cancelled", "was cancelled")
    if state in ("COMPLETED", "FAILED"):
        code, signal = (int(n) for n in [*re.findall(r"\d+", exit_code), 0, 0][:2])
        if state == "FAILED" and not (code or signal):
            return Status("cut-off", "failed, with no exit code")
        return exited(128 + signal if signal else code)
    if state.endswith("_HOLD") or (state == "PENDING" and re.search(_HELD, reason or "")):
        return held(reason or "")
    return queued(reason or "") if state == "PENDING" else RUNNING


def _split(job: str) -> tuple[list[str], str]:
    """Split an id of the form `number;cluster` into the --clusters option and the number."""
    number, _, cluster = job.partition(";")
    return [f"--clusters={cluster}"] if cluster else [], number
