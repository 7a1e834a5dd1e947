"""Runs a case with its compiled programs saved, and runs such programs again by themselves."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.programs.watching import Watch
from harness.runner.trials import Setting, Trials
from harness.shared.apps import RETURNED
from harness.shared.programs import Program, Replayed
from harness.stack.opening import boot_command
from harness.util.processes import Finished, describe_exit
from harness.util.validation import parse

MAX_CRASHES = 2


@dataclass(frozen=True)
class CaseRunner:
    """Runs one case, and replays its programs, in one stack."""

    trials: Trials
    setting: Setting

    def observe(self, watch: Watch) -> str:
        """Run it, watched. Returns its error, or ''. A benchmark need only reach its result."""
        is_app = self.setting.context.suites[self.trials.suite].app is not None
        trial = self.trials.run(self.setting, watch=replace(watch, returned=not is_app))
        if is_app and trial.outcome == "passed":
            return ""
        return "" if Path(watch.folder, RETURNED).is_file() else trial.message or "It gave nothing."

    def replay(self, programs: Sequence[Program], action: str = "run") -> list[Replayed]:
        return replay(self.trials, self.setting, programs, action)


def replay(
    trials: Trials, setting: Setting, programs: Sequence[Program], action: str = "run"
) -> list[Replayed]:
    """Run each program. If one ends the process, that is its error, and the rest run in another."""
    found: list[Replayed] = []
    for _ in range(MAX_CRASHES):
        if len(found) < len(programs):
            lines, done = run_action(trials, setting, programs[len(found) :], action)
            found += [parse(Replayed, json.loads(line)) for line in lines]
            if len(found) < len(programs):
                found.append(Replayed(f"The process {describe_exit(done.code)}"))
    return found + [Replayed("It was not reached")] * (len(programs) - len(found))


def edited(trials: Trials, setting: Setting, program: Program, how: str) -> list[Program]:
    """The programs that one of the edits in programs/actions.py makes of it."""
    return [
        parse(Program, json.loads(line)) for line in run_action(trials, setting, [program], how)[0]
    ]


def run_action(
    trials: Trials, setting: Setting, programs: Sequence[Program], action: str
) -> tuple[list[str], Finished]:
    """Run an action of programs/actions.py. Returns a line of JSON for each result."""
    folder = trials.new_folder()
    source, target = folder / "programs.jsonl", folder / "results.jsonl"
    source.write_text("".join(json.dumps(program, default=vars) + "\n" for program in programs))
    target.touch()
    python = setting.context.stack.python
    command = boot_command(python, "harness.programs.actions", action, str(source), str(target))
    done = trials.command(setting, command)
    lines = target.read_text().split("\n")[:-1]
    source.unlink()
    target.unlink()
    return lines, done
