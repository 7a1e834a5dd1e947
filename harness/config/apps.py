"""The keys of an [apps.NAME] table, and the same from `--app`."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from harness.config.values import ListOf, Location, Name, Table, Text, among, between, matching
from harness.util.errors import InputError

DEFAULT_TIMEOUT = 4 * 3600.0

_OF_TESTS = re.compile(
    rb"def +(test|check_|bench)|class +Test|TestCase|pytest|unittest|absltest|>>> |import +\*"
    rb"|import[^\n]*\b[Tt]est"
)

Tolerance = Annotated[float, between(0, 1e30)]


@dataclass(frozen=True)
class AppConfig(Table):
    command: Annotated[Text, matching(r"(?s).+", 'must be a shell line, such as "python run.py"')]
    """A line of bash in which `python` is the stack's. It stops at the first command that fails."""
    cwd: Location | None = None
    """Where it runs, by default the config's folder."""
    outputs: ListOf[Text] = field(default_factory=list)
    """Globs or folders to compare, in place of all that it writes. What it prints always counts."""
    rtol: Tolerance | None = None
    """As in `numpy.allclose`, in place of the old stack's spread."""
    atol: Tolerance | None = None
    """Likewise. If only one is given, the other is 0."""
    timeout: Annotated[float, between(0.1, 10_000_000)] | None = None
    """Seconds. By default ten times the old stack's time, at least 60; with no old stack, 4
    hours."""
    timing: Annotated[Name, among(["whole", "programs"])] = "whole"
    """With `programs`, only its hottest compiled programs are timed, which takes seconds."""

    @property
    def shell_line(self) -> str:
        """Its command, with `python` before it if it starts with a script or with `-m`."""
        words = shlex.shlex(self.command, posix=True)
        words.whitespace_split = True
        try:
            first = words.get_token() or ""
        except ValueError:  # the shell will say what is wrong
            first = ""
        return f"python {self.command}" if first == "-m" or _names_script(first) else self.command


def parse_app(text: str, cwd: Path) -> tuple[str, str]:
    """The name and the command of an `--app`. Raises InputError."""
    text = text.strip()
    command = shlex.quote(text) if os.path.isfile(cwd / text) else text  # noqa: PTH113 (any length)
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--app {text!r} is no shell line: {str(error).lower()}.") from None
    if not words or words == ["-m"]:
        raise InputError('--app needs a script and its arguments, such as "train.py --steps 400".')
    if _names_script(words[0]) and not os.path.isfile(cwd / os.path.expanduser(words[0])):  # noqa: PTH111, PTH113
        raise InputError(f"--app names the script {words[0]}, which is not in {cwd}.")
    stems = (
        word.rpartition(".")[2] if before == "-m" else Path(word).stem
        for before, word in zip(["", *words], words, strict=False)
        if before == "-m" or word.lower().endswith((".py", ".sh"))
    )
    stem = next(stems, Path(words[0]).stem)
    return re.sub(r"[^\w.-]+", "-", stem.lower()).strip(".-")[:60] or "app", command


def is_script(file: Path) -> bool:
    """Whether a Python file has nothing to do with tests. To collect it would be to run it."""
    return b"test" not in file.name.lower().encode() and not _OF_TESTS.search(file.read_bytes())


def _names_script(word: str) -> bool:
    return word.lower().endswith(".py") and "=" not in word
