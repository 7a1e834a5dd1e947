"""Arguments that several commands share."""

import argparse
import os
import random
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from harness.config import BACKEND_CHOICES, DEFAULT_STACK, MAX_SEED, SIZES, Config
from harness.errors import InputError, suggest
from harness.files import read_text
from harness.report.terminal import printable
from harness.results import Request
from harness.runner.wheels import find_wheels
from harness.schema import name_of

MAX_JOBS = 1024


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            choices = re.findall(r"[\w-]+", wrong[2])
            message = f"there is no '{wrong[1]}'. {suggest(wrong[1], choices)}"
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def one_of(choices: Sequence[str]) -> Callable[[str], str]:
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


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="in place of ./harness.toml")


def add_stack(parser: argparse.ArgumentParser, *, backend: bool = True) -> None:
    add_config(parser)
    parser.add_argument(
        "--stack", type=name_of, metavar="NAME", help="a stack in the config (default: this Python)"
    )
    if backend:
        add_backend(parser)


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        type=one_of(BACKEND_CHOICES),
        metavar="|".join(BACKEND_CHOICES),
        help="auto, the default, goes by the plugin that is installed",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=whole_number(1, MAX_JOBS),
        metavar="N",
        help="workers at once, one to a GPU (default 1)",
    )


def add_targets(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument(
        "targets",
        nargs=nargs,
        metavar="TARGET",
        help="a tier, suite, path or case id; @FILE reads one from each line of FILE",
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", dest="keyword", metavar="EXPR", help="select tests as pytest does")
    parser.add_argument(
        "--size", type=one_of(SIZES), metavar="|".join(SIZES), help="the models' size"
    )
    parser.add_argument(
        "--seed", type=whole_number(0, MAX_SEED), metavar="N", help="for random inputs (default 0)"
    )


def add_processes(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--processes",
        type=whole_number(3, 100),
        metavar="N",
        help=f"{purpose} (default: gate.processes)",
    )


def add_site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--site", type=name_of, metavar="NAME", help="run in a job on this cluster of the config"
    )


def add_install(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        type=Path,
        action="append",
        default=[],
        metavar="WHEEL",
        help="lay this wheel, or a folder's wheels, over the stack for this run; can be repeated",
    )
    parser.add_argument("--commit", metavar="SHA", help="the wheel's commit, if it does not say")


def targets_of(arguments: argparse.Namespace) -> list[str]:
    targets = []
    for given in arguments.targets:
        lines = read_text(Path(given[1:])).split("\n") if given.startswith("@") else [given]
        targets += [line.strip() for line in lines if line.strip()]
    if not targets:
        raise InputError("Name a tier, suite or path to run, such as `harness run preci`.")
    return targets


def request_of(arguments: argparse.Namespace, config: Config, **more: Any) -> Request:
    if arguments.commit and not arguments.install:
        raise InputError("--commit describes the wheel of --install. Give both, or neither.")
    kept = os.environ.get("HARNESS_KEPT", "").strip()
    return Request(
        targets=targets_of(arguments),
        backend=arguments.backend or config.backend,
        stack=arguments.stack or DEFAULT_STACK,
        keyword=(arguments.keyword or "").strip(),
        site=getattr(arguments, "site", None) or "",
        size=arguments.size or "",
        seed=arguments.seed or 0,
        draw=random.randint(1, MAX_SEED),
        kept=str(Path(kept).absolute()) if kept else "",
        install=[str(wheel) for wheel in find_wheels(arguments.install)],
        commit=(arguments.commit or "").strip(),
        config=str(config.file or ""),
        cwd=str(Path.cwd()),
        **more,
    )


def show(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)), flush=True)
