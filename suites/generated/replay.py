"""Runs again the programs that passed in earlier runs.

Two stacks share a driver and a card, so a finding that both have may still be new. A program that
passed before, and fails now, shows that.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from .device import Device
from .enumerated import search as enumerated_search
from .enumerated import walk
from .parts import Part, Passed, Tally
from .store import write

MAX_SECONDS = 600
"""Within the suite's time-out, with room to shrink what it finds."""


def save(folder: Path, label: str, version: int, tally: Tally) -> None:
    """Note what one part's generator, of this version, has passed."""
    groups = [[group.seeds, group.quick] for group in tally.passed if group.seeds]
    write(folder / f"passed-{label}.json", json.dumps({"version": version, "groups": groups}))


def run(device: Device, folder: Path, part: Part) -> Tally:
    """Take programs from each file in the folder in turn, until one fails or the time is up."""
    files = map(_groups, sorted(folder.glob("*passed-*.json")))
    for version, group in filter(None, itertools.chain(*itertools.zip_longest(*files))):
        if part.tally.failed or (part.tally.programs and not part.has_time()):
            break
        if version == walk.VERSION:
            enumerated_search.screen_again(device, group, part)
    return part.tally


def _groups(file: Path) -> Iterator[tuple[int, Passed]]:
    stored = json.loads(file.read_text(encoding="utf-8"))
    return ((stored["version"], Passed(seeds, quick)) for seeds, quick in stored["groups"])
