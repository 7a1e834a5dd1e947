"""Writes the commands and keys in docs/reference.md from the code. Run it after changing either."""

import argparse
import ast
import dataclasses
import inspect
import itertools
import json
import re
import typing
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.cli import build_parser
from harness.config.settings import Settings

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
_POSITIONAL = {"*": "[{}...]", "+": "{}...", "?": "[{}]"}
_GENERATED = re.compile(r"(?<=<!-- scripts/reference.py writes from here -->\n).*(?=<!-- to)", re.S)


def current_page() -> str:
    """The page, with its generated part as the code now has it."""
    text = "\n".join([*_commands(), "## harness.toml", "", *_keys(Settings, ""), ""])
    return _GENERATED.sub(lambda _: text, PAGE.read_text(encoding="utf-8"))


def _leaves(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    groups = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    for command in (command for group in groups for command in group.choices.values()):
        yield from _leaves(command)
    if not groups:
        yield parser


def _commands() -> Iterator[str]:
    meanings: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    usages: dict[str, str] = {}
    yield from ["## Commands", "", "| Command | Options |", "|---|---|"]
    for command in _leaves(build_parser()):
        words, flags = [command.prog], []
        for action in command._actions:
            name = str(action.metavar or action.dest.upper())
            if not action.option_strings:
                words.append(_POSITIONAL.get(str(action.nargs), "{}").format(name))
            elif action.dest not in ("help", "verbose", "config"):
                flags.append(flag := action.option_strings[-1])
                usages.setdefault(flag, flag if action.nargs == 0 else f"{flag} {name}")
                meanings[flag][str(action.help)].append(command.prog.partition(" ")[2])
        yield f"| `{_cell(' '.join(words))}` | {' '.join(f'`{flag}`' for flag in flags)} |"
    yield from ["", "| Option | Meaning |", "|---|---|"]
    for flag in sorted(meanings, key=lambda flag: flag.lstrip("-")):
        (first, _), *others = meanings[flag].items()
        texts = [first, *(f"In `{'`, `'.join(commands)}`: {text}" for text, commands in others)]
        yield f"| `{_cell(usages[flag])}` | {_cell('. '.join(texts))} |"
    yield ""


def _keys(table: type, name: str) -> Iterator[str]:
    """Raises KeyError for a key that has no docstring."""
    meanings, types, inner = _docstrings(table), typing.get_type_hints(table), []
    yield from [f"### `[{name}]`", ""] if name else []
    yield from ["| Key | Default | Meaning |", "|---|---|---|"]
    for field in dataclasses.fields(table):
        kind, path = types[field.name], f"{name}.{field.name}".lstrip(".")
        if typing.get_origin(kind) is dict:
            kind, path = typing.get_args(kind)[1], f"{path}.NAME"
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            inner += ["", *_keys(kind, path)]
        else:
            yield f"| `{field.name}` | {_default(field)} | {_cell(meanings[field.name])} |"
    yield from inner


def _docstrings(table: type) -> dict[str, str]:
    """The string that follows each field. Python itself does not store those."""
    (definition,) = ast.parse(inspect.getsource(table)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _default(field: dataclasses.Field[Any]) -> str:
    value = field.default_factory() if callable(field.default_factory) else field.default
    # The walltime is held in seconds, which is not how it is written.
    if value is dataclasses.MISSING or not (value or value is False) or field.name == "walltime":
        return ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{json.dumps(value, default=str)}`"


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("%%", "%")


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
