"""Renders the Jinja templates of the HTML pages and the Markdown reports."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from harness.report import coverage, facts, outputs
from harness.shared.signature import headline
from harness.util import formatting
from harness.util.credentials import scrub
from harness.util.files import write_text
from harness.util.text import clean, printable

_TEMPLATES = Path(__file__).with_name("templates")
STYLE = "report.css"
MAX_TEXT = 300


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        bytecode_cache=_cache(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_cleaned,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        interval=formatting.interval, facts=facts, coverage=coverage, outputs=outputs
    )
    environment.filters.update(
        counted=formatting.count,
        duration=formatting.duration,
        change=formatting.change,
        times=formatting.times,
        number="{:,}".format,
        headline=headline,
        output_row=outputs.row,
        text=escape_text,
        code=code_span,
    )
    return environment


def _cache() -> jinja2.BytecodeCache | None:
    """Cache compiled templates in __pycache__, if it is writable: compiling is the slow part."""
    folder = _TEMPLATES.with_name("__pycache__")
    return jinja2.FileSystemBytecodeCache(str(folder)) if os.access(folder, os.W_OK) else None


def _cleaned(value: object) -> object:
    return clean(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def write_markdown(path: Path, **values: Any) -> None:
    """Render the template that has the same name as `path`."""
    environment = _environment().overlay(autoescape=False, finalize=None)
    text = environment.get_template(f"{path.name}.jinja").render(values)
    write_text(path, re.sub(r"\n{3,}", "\n\n", text).strip("\n") + "\n")


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render an HTML template to `path`, and copy the style sheet beside it."""
    write_text(path.with_name(STYLE), (_TEMPLATES / STYLE).read_text(encoding="utf-8"))
    write_text(path, _environment().get_template(template).render(values))


def _line(text: str) -> str:
    line = " ".join(printable(scrub(text)).split())
    return line if len(line) <= MAX_TEXT else f"{line[:MAX_TEXT]}..."


def escape_text(text: str) -> str:
    """One line of prose, with each word that Markdown or a code host would act on set as code."""
    return " ".join(map(_word, _line(text).replace("`", "").split()))


def _word(word: str) -> str:
    plain = re.fullmatch(r"[('\"]?(?:[^\W_]|[-+.,/%']|:(?=\d))*[)'\"]?[.,:;]?|->", word)
    return word if plain and not word.lower().startswith("www.") else code_span(word)


def code_span(text: str) -> str:
    """One line as inline code, whatever backticks it holds."""
    line = _line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
