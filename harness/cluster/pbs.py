"""PBS Pro and OpenPBS, through their own commands."""

import re
from collections.abc import Mapping
from pathlib import Path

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
    -29: "reached its walltime",
    -28: "used up its CPU time",
    -27: "ran out of memory",
    -26: "ran out of memory",
    -20: "lost a node",
    -14: "lost a node",
}


class Pbs:
    def submit_command(self, site: SiteConfig, name: str, tasks: int) -> list[str]:
        cpus = site.cpus_per_task * tasks
        # Without a count of CPUs, the site gives whole nodes.
        parts = {"ncpus": cpus, "ngpus": cpus and site.gpus}
        select = "".join(f":{name}={number}" for name, number in parts.items() if number)
        if megabytes := cpus * site.memory_per_cpu:
            select += f":mem={megabytes}mb"
        return [
            *("qsub", "-N", name, "-r", "n", "-j", "oe", "-o", OUTPUT),
            *(("-A", site.account) if site.account else ()),
            *(("-q", site.queue) if site.queue else ()),
            *("-l", f"select={site.nodes}{select}", "-l", f"walltime={site.walltime_text}"),
            *words_of(site.options),
            SCRIPT,
        ]

    def id_in(self, output: str) -> str:
        found = re.findall(r"^\d+(?:\.\S+)?$", output, re.M)
        return found[-1] if found else ""

    def find(self, name: str) -> str:
        return self.id_in(call(["qselect", "-N", name]).stdout)

    def status(self, job: str) -> Status:
        # Not the JSON form, which a job's variables can make unparsable.
        reply = call(["qstat", "-f", "-x", job])
        if "not configured to maintain job history" in reply.stderr:
            reply = call(["qstat", "-f", job])
        fields = dict(re.findall(r"^ +(\w+) = (.*)$", reply.stdout.replace("\n\t", ""), re.M))
        if "job_state" in fields:
            return status_of(fields)
        forgotten = re.search("Unknown Job Id|Job has finished", reply.stderr)
        return GONE if forgotten else Status("unreachable", reply.last_error)

    def cancel_command(self, job: str) -> list[str]:
        return ["qdel", job]

    def current_job(self, environ: Mapping[str, str]) -> str:
        return environ.get("PBS_JOBID", "") if environ.get("PBS_NODEFILE") else ""

    def nodes(self, environ: Mapping[str, str]) -> list[str]:
        try:
            return list(dict.fromkeys(Path(environ["PBS_NODEFILE"]).read_text().split()))
        except (KeyError, OSError) as error:
            raise StackError(f"Cannot read the job's nodes from PBS_NODEFILE: {error}") from None


def status_of(fields: Mapping[str, str]) -> Status:
    """The status that the fields of `qstat -f` describe."""
    state, comment = fields["job_state"].strip(), fields.get("comment", "").strip()
    if state == "H" and "depend" not in fields:  # one that waits for another job is held too
        return held(comment)
    if state != "F":
        return queued(comment) if state in ("Q", "H", "W") else RUNNING
    if not re.fullmatch(r"\s*-?\d+\s*", fields.get("Exit_status", "")):
        return Status("cancelled", f"was deleted before it started ({comment or 'no comment'})")
    code = int(fields["Exit_status"])
    if code < 0:
        return Status("cut-off", _CUT_OFF.get(code, f"was ended by PBS, with status {code}"))
    # Preemption deletes a job too, in the scheduler's name.
    owner = fields.get("Job_Owner", "").partition("@")[0]
    return Status("cancelled", "was cancelled") if f" by {owner}@" in comment else exited(code)
