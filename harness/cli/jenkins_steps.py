"""`harness jenkins step`: the Jenkinsfile's steps. Each calls the commands that a person would."""

import os
import shutil
import time
from datetime import datetime, timezone
from pathlib import Path

from harness.cli import main, options
from harness.config.plan import make_plan
from harness.config.settings import Config
from harness.history.store import History
from harness.jenkins import agent
from harness.jenkins.earlier_runs import find_base
from harness.jenkins.pipeline import BuildRun, plan_build, review_branch
from harness.jenkins.wheels import save_wheels, target_commit, wheels_of_commit
from harness.report.progress import tell
from harness.results.folder import JOURNAL, RESULTS, SEARCH_STATE
from harness.runner.journal import read_state
from harness.util.errors import HarnessError, InputError

STEPS = ("plan", "run", "deliver", "collect")
MIN_SECONDS_TO_RESUME = 600
_WRONG_INPUT = InputError.exit_code


def take_step(name: str, config: Config) -> int:
    if name == "plan":
        entries = plan_build(config, os.environ, datetime.now(timezone.utc))
        print("\n".join(entry.line for entry in entries))
        return 0
    steps = _Steps(config, BuildRun.of(os.environ))
    return {"run": steps.run, "deliver": steps.deliver, "collect": steps.collect}[name]()


def _given(parameter: str) -> str:
    return os.environ.get(parameter, "").strip()


class _Steps:
    def __init__(self, config: Config, entry: BuildRun) -> None:
        self._config, self._entry = config, entry
        self._patch = config.reports / f"{entry.stamp}-{entry.label}.patch"

    def _harness(self, *words: object) -> int:
        arguments = [
            *map(str, words),
            *(["--config", str(self._config.file)] if self._config.file else []),
        ]
        tell(f"+ harness {' '.join(arguments)}")
        return main(arguments)

    def _folders(self) -> tuple[Path, Path]:
        """The folder of the run's last attempt, which may not exist, and that of the next."""
        entry, series = self._entry, self._entry.series(self._config)
        ending = f"{entry.task}-{entry.label}-{_given('BUILD_NUMBER')}"
        last = following = series / f"{entry.stamp}-{ending}"
        attempt = 1
        while following.exists():
            attempt += 1
            last, following = following, series / f"{entry.stamp}.{attempt}-{ending}"
        return last, following

    def run(self) -> int:
        config, entry = self._config, self._entry
        if entry.change_id:
            agent.require_isolation(config)
            shutil.rmtree(entry.series(config), ignore_errors=True)
        os.environ["HARNESS_KEPT"] = str(entry.series(config) / SEARCH_STATE)
        # A cluster's jobs have their nodes to themselves.
        lock = config.jenkins.lock / entry.label if entry.site else config.jenkins.lock
        with agent.alone_on_the_machine(lock):
            code = self._accept() if entry.task == "accept" else self._resume_or_start()
        if entry.task == "weekly":
            self._harness("prune", config.jenkins.history)
        return code

    def _resume_or_start(self) -> int:
        last, following = self._folders()
        if (last / JOURNAL).is_file():
            began = datetime.fromisoformat(read_state(last)[0].started).timestamp()
            limit = float(self._entry.limit_seconds)
            left = max(limit - (time.time() - began), min(limit, MIN_SECONDS_TO_RESUME))
            code = main(["run", f"--resume={last}", f"--max-time={left:.0f}s"])
            if code != _WRONG_INPUT:
                return code
            options.warn("It cannot be resumed on this agent, so it starts again.")
        entry = self._entry
        where = [f"--backend={entry.backend}", f"--out={following}"]
        if entry.site:
            where.append(f"--site={entry.site}")
        if entry.task == "bisect":
            return self._harness(*self._bisection(), *where)
        where += [f"--jobs={_given('HARNESS_JOBS') or self._config.jenkins.jobs}"]
        where += [f"--max-time={entry.limit_seconds}s"]
        if entry.task == "upgrade":
            old = _given("OLD_STACK") or entry.branch_runs(self._config)
            targets = [f"./{t}" if t.startswith("-") else t for t in _given("TARGETS").split()]
            return self._harness(
                "upgrade", *targets, f"--to={entry.stack}", f"--from={old}", *where
            )
        where += [f"--stack={entry.stack}", *self._wheels(), *self._target_branch()]
        return self._harness("run", entry.task, "--strict", *where)

    def _bisection(self) -> list[str]:
        if not self._config.jenkins.build:
            raise InputError("BISECT builds commits, and jenkins.build does not say how.")
        ends, _, target = _given("BISECT").partition(" ")
        good, _, bad = ends.partition("..")
        build = f"--build={self._config.jenkins.build}"
        stack = f"--stack={self._entry.stack}"
        return [
            "bisect",
            target.strip(),
            "--repo=.",
            f"--good={good}",
            f"--bad={bad}",
            build,
            stack,
        ]

    def _wheels(self) -> list[str]:
        """Build the plugin, if the site does. A branch's are saved where any agent can resume."""
        if not self._config.jenkins.build:
            return []
        agent.build_wheels(self._config.jenkins.build)
        folder, commit = agent.BUILT, agent.head_commit()
        if not self._entry.change_id:
            try:
                folder = save_wheels(folder, self._entry.wheels(self._config), commit)
            except HarnessError as error:
                options.warn(f"The wheels could not be saved. {error}")
        return [f"--install={folder}", f"--commit={commit}"]

    def _target_branch(self) -> list[str]:
        """For a pull request: its base, and the wheels to pair it with."""
        config, entry, found = self._config, self._entry, []
        if not entry.change_id:
            return []
        history, plan = History(entry.branch_runs(config)), make_plan(config, ["preci"], Path.cwd())
        if base := find_base(history, plan, entry.backend, entry.stack):
            found.append(f"--base={base}")
        else:
            options.warn(f"No run of {entry.target_branch} covers preci, so every failure counts.")
        if config.jenkins.build:
            try:
                wheels = wheels_of_commit(entry.wheels(config), target_commit(entry.target_branch))
                # Without the baseline, which would also count what the branch has lost since.
                found += [f"--against={wheels}", "--no-baseline"]
            except InputError as error:
                options.warn(f"{error} The timings are compared with the baseline instead.")
        return found

    def _accept(self) -> int:
        config, entry = self._config, self._entry
        build, reason = _given("ACCEPT"), _given("REASON")
        code = self._harness(
            *("jenkins", "accept", entry.branch_runs(config), config.jenkins.history / "upgrades"),
            *(f"--build={build}", f"--backend={entry.backend}", f"--stack={entry.stack}"),
            *(f"--wheels={entry.wheels(config)}", f"--reason={reason}"),
        )
        if code != _WRONG_INPUT:
            subject = f"Accept build {build} as the {entry.label} baseline"
            agent.commit_baselines(config, subject, reason, self._patch)
        return code

    def deliver(self) -> int:
        if self._entry.task == "accept":
            if not self._patch.is_file():
                raise InputError("No baseline was accepted, so there is none to push.")
            agent.push(branch := review_branch(self._entry, _given("BUILD_NUMBER")))
            options.show([f"Review and merge the branch {branch}"])
            return 0
        last, _ = self._folders()
        return self._harness("tickets", last) if (last / RESULTS).is_file() else 0

    def collect(self) -> int:
        out = Path(self._entry.report)
        if self._entry.task != "accept":
            agent.collect(self._folders()[0], out)
        elif self._patch.is_file():
            out.mkdir(parents=True)
            shutil.move(self._patch, out / agent.PATCH)
        return 0
