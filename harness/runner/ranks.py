"""What a suite with `ranks = true` is told of the devices, and the figures that it returns.

Both are files in the run's folder. suites/distributed/layout.py is the other end.
"""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.results.folder import FIGURES
from harness.util.files import write_json

FORMAT = 1
FOLDER = "ranks"


@dataclass(frozen=True)
class RankSlot:
    """The node and device of one rank."""

    mask: dict[str, str]
    prefix: tuple[str, ...] = ()
    node: str = ""
    host: str = ""
    """What the node calls itself, which need not be what the planner calls it."""


@dataclass(frozen=True)
class RankLayout:
    nodes: list[list[RankSlot]]
    seed: int
    launchers: list[list[str]] = field(default_factory=list)
    """The commands that start ranks on the first node, and on all. None for a local run."""
    rank_variables: tuple[str, ...] = ()
    min_efficiency: float = 0.0
    missing: int = 0
    """How many nodes were left out."""
    format: int = FORMAT


@contextlib.contextmanager
def layout_file(layout: RankLayout, run: Path) -> Iterator[None]:
    """Write the layout, and remove its folder afterwards, which ends any rank that is left."""
    write_json(run / FOLDER / "layout.json", layout)
    (run / FIGURES).mkdir(exist_ok=True)
    try:
        yield
    finally:
        shutil.rmtree(run / FOLDER, ignore_errors=True)
