"""A `[sites.NAME]` table: a cluster, and the job that a run asks of it."""

import datetime
import re
import shlex
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from harness.config.values import (
    Environment,
    Fraction,
    ListOf,
    Name,
    Table,
    Text,
    TextOrNumber,
    among,
    between,
    matching,
)
from harness.util.errors import InputError


def _walltime(value: Any) -> Any:
    text = str(value).strip() if isinstance(value, str | datetime.time) else ""
    # Slurm and PBS read shorter forms differently, so only the full one is taken.
    parts = re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,4}):([0-5]\d):([0-5]\d)", text, re.A)
    days, hours, minutes, seconds = (int(n or 0) for n in parts.groups()) if parts else [0] * 4
    if total := ((days * 24 + hours) * 60 + minutes) * 60 + seconds:
        return total
    raise ValueError('must be hours, minutes and seconds, such as "12:00:00"')


def _arguments(text: str) -> str:
    try:
        shlex.split(text)
    except ValueError:
        raise ValueError("must close each quote that it opens") from None
    return text


Word = Annotated[TextOrNumber, matching(r"(\w\S*)?", "must be one word")]
Count = Annotated[int, between(0, 100_000)]
Arguments = ListOf[Annotated[Text, AfterValidator(_arguments)]]
_GPU_TYPE = matching(
    r"[\w.-]*", 'must be one type of GPU, such as "ampere_a100": a job cannot mix two'
)


@dataclass(frozen=True)
class SiteConfig(Table):
    scheduler: Annotated[Name, among(["slurm", "pbs"])]
    """`slurm` or `pbs`."""
    launcher: Annotated[Name, among(["srun", "mpiexec"])] | None = None
    """`srun`, or `mpiexec`, which is the default under PBS."""
    account: Word = ""
    """The account to charge."""
    queue: Word = ""
    """Slurm calls it a partition."""
    nodes: Annotated[int, between(1, 1024)] = 1
    """How many to ask for."""
    gpus: Annotated[int, between(0, 64)] = 0
    """The cards on each node. Without any, a node has `--jobs` tasks."""
    max_gpus: Count = 0
    """The most that `gpus` may be."""
    gpu_type: Annotated[Text, _GPU_TYPE] = ""
    """One type, for Slurm's `--gres`."""
    tiles: Annotated[int, between(1, 8)] = 1
    """The devices on each card. Each device is a task."""
    cpus_per_task: Count = 0
    """Without it, PBS is asked for whole nodes."""
    memory_per_cpu: Annotated[int, between(0, 10_000_000)] = 0
    """In MB."""
    numa: ListOf[Count] = field(default_factory=list)
    """For each device, the NUMA node to which `numactl` binds its processes."""
    walltime: Annotated[int, BeforeValidator(_walltime)] = 3600
    """The limit of each job, as `H:MM:SS` or `D-H:MM:SS`. By default, an hour."""
    follow_ups: Annotated[int, between(0, 100)] = 2
    """The further jobs that a run may submit when one ends early."""
    setup: ListOf[Text] = field(default_factory=list)
    """Bash lines, run before the stack's own."""
    modules: ListOf[Word] = field(default_factory=list)
    """Loaded after `setup`."""
    env: Environment = field(default_factory=dict)
    """Variables, set after `modules`."""
    options: Arguments = field(default_factory=list)
    """More arguments for `sbatch` or `qsub`, split into words with nothing expanded."""
    launcher_options: Arguments = field(default_factory=list)
    """The same, for the launcher."""
    min_efficiency: Fraction = 0.8
    """The lowest scaling efficiency with which `distributed` passes."""
    poll: Annotated[float, between(0.05, 3600)] = 30.0
    """The seconds between polls of the scheduler."""

    @property
    def devices(self) -> int:
        """The number of devices on each node. 0 for a site without GPUs."""
        return self.gpus * self.tiles

    @property
    def launcher_name(self) -> str:
        return self.launcher or {"slurm": "srun", "pbs": "mpiexec"}[self.scheduler]

    @property
    def walltime_text(self) -> str:
        """The walltime, in the form that both schedulers read alike."""
        return f"{self.walltime // 3600}:{self.walltime // 60 % 60:02}:{self.walltime % 60:02}"


def words_of(arguments: list[str]) -> list[str]:
    return [word for text in arguments for word in shlex.split(text)]


def check_site(site: SiteConfig, where: str) -> None:
    """Raise InputError if keys contradict one another. `where` names the file and the table."""
    asks_again = re.compile(r"--gres=.*gpu|--gpus|-G")
    problems = {
        f"gpus is {site.gpus}, and a node here has at most {site.max_gpus}. Ask for more nodes.": (
            0 < site.max_gpus < site.gpus
        ),
        "gpu_type needs `gpus` beside it.": site.gpu_type and not site.gpus,
        "gpu_type has no standard name in PBS. Ask for it in `options`.": (
            site.gpu_type and site.scheduler == "pbs"
        ),
        "options asks for GPUs, as `gpus` does. Use `gpus` and `gpu_type` alone.": (
            site.gpus and any(map(asks_again.match, words_of(site.options)))
        ),
        'launcher cannot be "srun" under PBS. Use "mpiexec".': (
            site.scheduler == "pbs" and site.launcher_name == "srun"
        ),
        "memory_per_cpu needs `cpus_per_task` beside it under PBS.": (
            site.scheduler == "pbs" and site.memory_per_cpu and not site.cpus_per_task
        ),
        f"numa needs one number for each of a node's {site.devices} devices, or none.": (
            site.numa and len(site.numa) != site.devices
        ),
    }
    for problem, found in problems.items():
        if found:
            raise InputError(f"{where}.{problem}")
