"""Arguments that several commands share, and the functions that commands print with."""

import argparse
import itertools
import os
import random
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from harness.backends import BACKENDS
from harness.cli import stacks
from harness.config.apps import parse_app
from harness.config.backends import BACKEND_NAME
from harness.config.plan import check_unambiguous
from harness.config.settings import MAX_SEED, SIZES, Config
from harness.config.values import seconds_of
from harness.programs.cards import CARDS
from harness.results.run import GivenApp, Request
from harness.shared.apps import PREFIX
from harness.shared.ids import file_of
from harness.stack.derived import with_stacks
from harness.stack.wheels import find_wheels
from harness.util.credentials import scrub
from harness.util.errors import InputError, suggest
from harness.util.files import read_text
from harness.util.text import name_of, printable

MAX_JOBS = 1024


class Parser(argparse.ArgumentParser):
    """Adds --verbose, and raises InputError instead of exiting on a wrong argument."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **options)
        self.add_argument(
            "-v",
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="log each step and each process",
        )

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """As `parse_args`, with a hint if the words left over may be an application's."""
        arguments, rest = self.parse_known_args(words)
        if rest:
            message = f"unrecognized arguments: {' '.join(rest)}"
            if vars(arguments).get("apps"):
                message += '. If they are the application\'s, quote it whole: --app "a.py --n 4"'
            self.error(message)
        return arguments

    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            choices = re.findall(r"[\w-]+", wrong[2])
            message = f"there is no '{wrong[1]}'. {suggest(wrong[1], choices)}"
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def one_of(choices: Sequence[str]) -> Callable[[str], str]:
    """An argparse type that accepts one of `choices`, in any letter case."""

    def parse(text: str) -> str:
        if name_of(text) not in choices:
            raise argparse.ArgumentTypeError(f"cannot be '{text}'. {suggest(text, choices)}")
        return name_of(text)

    return parse


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,12}", text.strip()) or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}, not '{text}'")
        return int(text)

    return parse


def seconds(purpose: str) -> dict[str, Any]:
    def parse(text: str) -> float:
        if not re.fullmatch(r"[0-9]{1,7}(\.[0-9]+)?", text.strip()):
            raise argparse.ArgumentTypeError(f"must be a number of seconds, not '{text}'")
        return float(text)

    return {"type": parse, "metavar": "SECONDS", "help": purpose}


def _duration(text: str) -> float:
    try:
        return seconds_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error}, not '{text}'") from None


def choice(choices: Sequence[str], purpose: str) -> dict[str, Any]:
    return {"type": one_of(choices), "metavar": "|".join(choices), "help": purpose}


def backend(purpose: str) -> dict[str, Any]:
    """Any name will do here, since a plugin may have any."""

    def parse(text: str) -> str:
        if not re.fullmatch(BACKEND_NAME, name_of(text)):
            raise argparse.ArgumentTypeError(f"cannot be '{text}'. {suggest(text, BACKENDS)}")
        return name_of(text)

    return {"type": parse, "metavar": "|".join([*BACKENDS, "NAME"]), "help": purpose}


def number(low: int, high: int, purpose: str) -> dict[str, Any]:
    return {"type": whole_number(low, high), "metavar": "N", "help": purpose}


def name(purpose: str) -> dict[str, Any]:
    return {"type": name_of, "metavar": "NAME", "help": purpose}


def stack(purpose: str) -> dict[str, Any]:
    return {"type": str.strip, "metavar": "STACK", "help": purpose}


def path(metavar: str, purpose: str) -> dict[str, Any]:
    return {"type": Path, "metavar": metavar, "help": purpose}


_SHARED: dict[str, dict[str, Any]] = {
    "targets": {
        "nargs": "+",
        "metavar": "TARGET",
        "help": "a tier, suite, application, capture, path or id; "
        "@FILE reads one from each line of FILE",
    },
    "--app": {
        "dest": "apps",
        "action": "append",
        "metavar": '"SCRIPT ARGS"',
        "help": "a script, `-m MODULE` or a shell line, to check as it is; can be repeated",
    },
    "--compile-for": choice(list(CARDS), "only compile the programs, for this card; needs no GPU"),
    "run": path("RUN", "a run's folder"),
    "--config": path("FILE", "in place of the project's harness.toml"),
    "--stack": stack("a stack in the config, or the path of a Python (default: this Python)"),
    "--env": {
        "type": stacks.variable,
        "action": "append",
        "metavar": "NAME=VALUE",
        "help": "a variable for the stack under test, and not for its reference; can be repeated",
    },
    "-m": {"dest": "marker", "metavar": "EXPR", "help": "select tests by marker, as pytest does"},
    "--budget": seconds("how long the gate may measure again, in place of the tier's budget"),
    "--max-time": {
        "type": _duration,
        "metavar": "TIME",
        "help": "end the whole run by then, such as 10m; tests that do not fit wait for the next",
    },
    "--backend": backend("auto, the default, goes by the plugin that is installed"),
    "-k": {"dest": "keyword", "metavar": "EXPR", "help": "select tests as pytest does"},
    "--size": choice(SIZES, "the models' size"),
    "--seed": number(0, MAX_SEED, "for random inputs (default 0)"),
    "--install": path(
        "WHEEL",
        "lay this wheel, or a folder's wheels, over the stack for this run; can be repeated",
    )
    | {"action": "append"},
    "--commit": {"metavar": "SHA", "help": "the wheel's commit, if it does not say"},
    "--jobs": number(1, MAX_JOBS, "workers at once; several may share a GPU (default 1)"),
    "--site": name("run in a job on this cluster of the config"),
    "--out": path("DIR", "the run's own folder"),
    "--processes": number(3, 100, "times to measure each benchmark (default: gate.processes)"),
}
SELECTION = ("--config", "--backend", "--env", "-k", "-m", "--size", "--seed")
"""The options of every command that starts a run."""


def add(parser: argparse.ArgumentParser, *flags: str, **changes: Any) -> None:
    """Add shared arguments to a command, with `changes` to their settings."""
    for flag in flags:
        parser.add_argument(flag, **_SHARED[flag] | changes)


def targets_of(arguments: argparse.Namespace) -> list[str]:
    """The targets given, with each @FILE expanded. Raises InputError if there are none."""
    targets = []
    for given in arguments.targets:
        lines = read_text(Path(given[1:])).split("\n") if given.startswith("@") else [given]
        targets += [line.strip() for line in lines if line.strip()]
    if not (targets or any(map(vars(arguments).get, ["last_failed", "apps"]))):
        raise InputError("Name a tier, suite or path to run, such as `harness run preci`.")
    return targets


def _with_apps(
    targets: list[str], texts: list[str], config: Config
) -> tuple[list[str], dict[str, GivenApp]]:
    """Add each `--app` to the targets, unless one of them already names a part of it."""
    apps: dict[str, GivenApp] = {}
    for text in dict.fromkeys(texts):
        if name_of(text) in config.apps:
            targets = [*targets, text]
            continue
        if scrub(text) != text:
            raise InputError(
                "--app would store a secret in the run's record. Export it, and write $NAME."
            )
        stem, command = parse_app(text, Path.cwd())
        names = (f"{PREFIX}{stem}-{n}" if n > 1 else PREFIX + stem for n in itertools.count(1))
        taken = {*apps, *(PREFIX + name for name in config.apps if name in map(name_of, targets))}
        target = next(name for name in names if name not in taken)
        apps[target] = GivenApp(command, str(Path.cwd()))
    return [*targets, *(name for name in apps if name not in map(file_of, targets))], apps


def request_of(
    arguments: argparse.Namespace, config: Config, against: str = "", **more: Any
) -> Request:
    """Build a run's request from the command line. `more` sets further fields."""
    given = vars(arguments).get  # not every command takes every option
    if given("commit") and not given("install"):
        raise InputError("--commit describes the wheel of --install. Give both, or neither.")
    targets = targets_of(arguments)
    check_unambiguous(config, targets, Path.cwd())
    card = given("compile_for") or ""
    if card and arguments.backend not in (None, "auto", "cuda", "cpu"):
        raise InputError("--compile-for is for NVIDIA's cards. Leave --backend out.")
    search_state = os.environ.get("HARNESS_KEPT", "").strip()
    targets, apps = _with_apps(targets, given("apps") or [], config)
    return Request(
        targets=targets,
        apps=apps,
        backend="cpu" if card else arguments.backend or config.backend,
        compile_for=card,
        **vars(stacks.choose_stacks(config, arguments.stack, against, dict(given("env") or []))),
        marker=(given("marker") or "").strip(),
        budget=given("budget"),
        max_time=given("max_time"),
        keyword=(arguments.keyword or "").strip(),
        site=given("site") or "",
        jobs=given("jobs") or 1,
        size=arguments.size or "",
        seed=arguments.seed or 0,
        draw=random.randint(1, MAX_SEED),
        kept=str(Path(search_state).absolute()) if search_state else "",
        install=[str(wheel) for wheel in find_wheels(given("install") or [])],
        commit=(given("commit") or "").strip(),
        config=str(config.file or ""),
        cwd=str(Path.cwd()),
        **more,
    )


def with_stack(arguments: argparse.Namespace, config: Config) -> tuple[Config, str]:
    """For a command that starts no run: the config with the stack asked for, and its name."""
    chosen = stacks.choose_stacks(config, arguments.stack, "", dict(arguments.env or []))
    return with_stacks(config, chosen.stacks), chosen.stack


def show(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)), flush=True)


def warn(message: str) -> None:
    print(f"harness: {printable(scrub(message))}", file=sys.stderr)
