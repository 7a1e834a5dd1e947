"""What a Jenkins build is to run: from its parameters and harness.toml to a list of runs.

The Jenkinsfile gets each run as variables, and gives them back to the steps on the run's agent.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from pathlib import Path

from harness.config.settings import DAYS, DEFAULT_STACK, Config
from harness.util.errors import InputError, suggest
from harness.util.text import name_of

HOUR = 3600
_LIMITS = {"preci": HOUR, "weekly": 20 * HOUR, "upgrade": 32 * HOUR}
_USUAL_LIMIT = 10 * HOUR
"""For a tier with no `max_time`. The stacks of one backend share it."""
REPORTS = "harness-report"


@dataclass(frozen=True, kw_only=True)
class BuildRun:
    """One run of a build. Each field is the variable of its name in capitals."""

    title: str = ""
    task: str
    """A tier or suite; or `upgrade`, `bisect` or `accept`."""
    backend: str
    stack: str
    site: str
    agent: str
    stamp: str
    target_branch: str
    """The branch that is built, or that a pull request is for."""
    change_id: str
    """The number of the pull request, if it is one."""
    limit_seconds: str = ""
    report: str = REPORTS
    """The folder in the workspace that is archived."""
    delivery: str = ""
    """What follows the run, in words, if anything needs a credential."""
    login: str = ""
    """The id of that credential. A name with "credential" in it would make the id a secret."""
    login_kind: str = ""
    schedule: str

    @property
    def line(self) -> str:
        return "\t".join(f"{name.upper()}={value}" for name, value in vars(self).items())

    @classmethod
    def of(cls, env: Mapping[str, str]) -> "BuildRun":
        """Raises InputError outside the Jenkinsfile."""
        if not (env.get("TASK") and env.get("STAMP")):
            raise InputError("This step takes its variables from the Jenkinsfile. Run it there.")
        return cls(**{field.name: env.get(field.name.upper(), "") for field in fields(cls)})

    @property
    def label(self) -> str:
        """What tells it from the build's other runs."""
        return self.backend if self.stack == DEFAULT_STACK else f"{self.stack}-{self.backend}"

    def branch_runs(self, config: Config) -> Path:
        return config.jenkins.history / "branches" / self.target_branch

    def series(self, config: Config) -> Path:
        """The folder of runs that it joins. A pull request's stays in its workspace."""
        if self.change_id:
            return config.reports / "pull-request"
        apart = {"upgrade": "upgrades", "bisect": "bisections"}.get(self.task)
        return config.jenkins.history / apart if apart else self.branch_runs(config)

    def wheels(self, config: Config) -> Path:
        """Its branch's saved wheels. Another site or stack may have another Python."""
        name = self.backend
        if self.site:
            name += f"@{self.site}"
        if self.stack != DEFAULT_STACK:
            name += f"+{self.stack}"
        return self.branch_runs(config) / "wheels" / name


def plan_build(config: Config, env: Mapping[str, str], now: datetime) -> list[BuildRun]:
    """The runs of the build that has these variables. Raises InputError for a wrong parameter."""
    settings = config.jenkins
    change = _pull_request(env)
    given = {} if change else {name: value.strip() for name, value in env.items()}
    task = _task(config, given, now)
    backends = _names(given.get("BACKEND")) or settings.backends or [config.backend]
    stacks = _names(given.get("NEW_STACK" if task == "upgrade" else "STACKS")) or settings.stacks
    site = name_of(given.get("SITE", "")) or ("" if change else settings.site)
    if task == "upgrade" and not given.get("NEW_STACK"):
        raise InputError("An upgrade needs NEW_STACK: a stack in harness.toml.")
    if not (given.get("SCHEDULED") or given.get("BACKEND")):
        backends = backends[:1]
    if task in ("preci", "bisect") and not given.get("STACKS"):
        stacks = stacks[:1]
    _check(config, backends, stacks, site)
    tier = config.tiers.get(task)
    shared = _LIMITS.get(task, _USUAL_LIMIT) // len(stacks)
    own = env.get("GIT_BRANCH", "").removeprefix("origin/")
    entries = [
        BuildRun(
            task=task,
            backend=backend,
            stack=stack,
            site=site,
            agent=settings.agent.replace("{backend}", site or backend),
            stamp=f"{now:%Y%m%d-%H%M%S}",
            target_branch=(env.get("CHANGE_TARGET") if change else own) or settings.branch,
            change_id=change,
            limit_seconds=str(round((tier and tier.max_time) or shared)),
            schedule=settings.schedule,
        )
        for backend in backends
        for stack in stacks
    ]
    return [_described(entry, config, given, several=len(entries) > 1) for entry in entries]


def _pull_request(env: Mapping[str, str]) -> str:
    """Its number. Any job of a multibranch project counts as one, whatever its name."""
    name = env.get("CHANGE_ID") or env.get("BRANCH_NAME", "").removeprefix("PR-")
    return re.sub(r"\W", "-", name.strip())


def _task(config: Config, given: Mapping[str, str], now: datetime) -> str:
    if given.get("SCHEDULED"):
        weekly = DAYS[now.astimezone().weekday()] == config.jenkins.weekly_day
        return "weekly" if weekly else "nightly"
    if given.get("ACCEPT"):
        if not given.get("REASON"):
            raise InputError("ACCEPT needs a REASON: a reviewer will read it.")
        return "accept"
    if given.get("BISECT"):
        if not re.fullmatch(r"\S+\.\.\S+ +\S.*", given["BISECT"]):
            raise InputError("BISECT must be two commits and a target: GOOD..BAD TARGET.")
        return "bisect"
    task, known = name_of(given.get("TIER") or "preci"), [*config.tiers, *config.suites, "upgrade"]
    if task not in known:
        raise InputError(f"TIER cannot be '{task}'. {suggest(task, known)}")
    return task


def _names(text: str | None) -> list[str]:
    return list(dict.fromkeys(map(name_of, (text or "").replace(",", " ").split())))


def _check(config: Config, backends: list[str], stacks: list[str], site: str) -> None:
    for backend in backends:
        if backend == "auto":
            raise InputError(
                "Jenkins picks an agent by its backend. Set `backend` in harness.toml."
            )
        if backend not in config.backend_names:
            hint = suggest(backend, config.backend_names[1:])
            raise InputError(f"BACKEND cannot be '{backend}'. {hint}")
    if site:
        config.site(site)
    sharing = [name for name in stacks if not config.stack(name).own_baseline]
    if len(sharing) > 1:
        raise InputError(
            f"Stacks '{sharing[0]}' and '{sharing[1]}' would be held to one baseline. Set "
            f"`own_baseline = true` under [stacks.{sharing[1]}], and record one for it."
        )


def _described(
    entry: BuildRun, config: Config, given: Mapping[str, str], *, several: bool
) -> BuildRun:
    settings = config.jenkins
    task = f"accept build {given['ACCEPT']}" if entry.task == "accept" else entry.task
    if entry.stack != DEFAULT_STACK:
        task += f" of {entry.stack}"
    entry = replace(entry, title=" ".join(f"{task} on {entry.backend}".split()))
    if several:
        entry = replace(entry, report=f"{REPORTS}/{entry.label}")
    if entry.task == "accept":
        delivery = f"pushing {review_branch(entry, given.get('BUILD_NUMBER', ''))}"
        return replace(entry, delivery=delivery, login=settings.push_credential, login_kind="git")
    if entry.change_id or entry.task == "bisect":
        return entry
    return replace(
        entry,
        delivery="filing tickets",
        login=settings.jira_credential if config.jira.url else "",
        login_kind=settings.jira_login,
    )


def review_branch(entry: BuildRun, build: str) -> str:
    """Where an accepted baseline is pushed."""
    return f"baseline/{entry.label}-{build}"
