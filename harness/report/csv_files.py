"""Writes tables as CSV."""

import re
from pathlib import Path

import pandas as pd

from harness.util.files import write_text

_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    escaped = table.replace(_FORMULA, "'", regex=True)
    write_text(path, escaped.to_csv(index=False, lineterminator="\r\n"))
