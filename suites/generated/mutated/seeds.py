"""Gathers the real programs to mutate: those of JAX's tests, captures, and tests that are named."""

import base64
import contextlib
import gc
import json
import lzma
import os
import random
import re
import sys
import time
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import pytest

from harness.programs import portable, watching
from harness.programs.modules import GENERIC
from harness.shared.captures import DATA, INDEX

from ..device import Device
from .pieces import Corpus

VARIABLE = "HARNESS_SEARCH_SEEDS"
WITHOUT_ECOSYSTEM = "HARNESS_SEARCH_WITHOUT_ECOSYSTEM"
"""For scoring: those captures are from a later release than most of the faults."""
RECORDING_SHARE = 0.15
MAX_RECORDING_SECONDS = 30

SHIPPED = Path(__file__).with_name("jax_tests.json.xz")
"""Programs of JAX's own tests, which scripts/record-seeds makes."""

_SUITES = Path(__file__).parents[2]


def gather(device: Device, scratch: Path, origin: str, seconds: float) -> Corpus:
    """For a search of so many seconds. Raises ValueError if the variable names nothing usable."""
    named = named_seeds()
    tests = [path for path in named if not (path / INDEX).is_file()]
    if tests:
        limit = min(RECORDING_SHARE * seconds, MAX_RECORDING_SECONDS)
        texts = recorded(device, tests, scratch, origin, limit)
        if not texts:
            raise ValueError(f"The tests in {VARIABLE} ran no program. Try pytest on them.")
    else:
        texts = list(readable(json.loads(lzma.decompress(SHIPPED.read_bytes()))["modules"]))
    if not os.environ.get(WITHOUT_ECOSYSTEM):
        indexes = sorted(_SUITES.glob(f"ecosystem/*/{INDEX}"))
        texts += [text for index in indexes for text in captured(index.parent)]
    corpus = Corpus()
    for text in texts:
        corpus.add(text)
    for folder in own_captures():
        for text in captured(folder):
            corpus.add(text, own=True)
    gc.freeze()  # or each collection would visit it
    return corpus


def own_captures() -> list[Path]:
    """Those in the project's `captures/`, and those that the variable names."""
    folders = [*sorted(Path("captures").glob("*")), *named_seeds()]
    return [folder for folder in dict.fromkeys(folders) if (folder / INDEX).is_file()]


def readable(artifacts: Iterable[str]) -> Iterator[str]:
    """The text of those that this stack can read."""
    for artifact in artifacts:
        with contextlib.suppress(Exception):  # each jaxlib has its own for "too new"
            yield portable.from_artifact(artifact)


def captured(folder: Path) -> Iterator[str]:
    """The modules of a capture that this stack can read. Its arrays are never opened."""
    with zipfile.ZipFile(folder / DATA) as data:
        for saved in json.loads((folder / INDEX).read_text(encoding="utf-8-sig"))["programs"]:
            if module := saved["modules"].get(GENERIC) or saved["modules"].get("cpu"):
                yield from readable([base64.b64encode(data.read(module["digest"])).decode()])


def recorded(
    device: Device, tests: list[Path], folder: Path, origin: str, seconds: float
) -> list[str]:
    """The modules that a sample of the tests compile. What a crash or a hang leaves will do."""
    device.refresh()
    device.call(_record, [str(path.absolute()) for path in tests], folder, origin, seconds)
    device.refresh()
    return modules_in(folder)


def modules_in(folder: Path) -> list[str]:
    files = (folder / watching.PROGRAMS).glob("*.json")
    return sorted({json.loads(file.read_text())["text"] for file in files})


def _record(tests: list[str], folder: Path, origin: str, seconds: float) -> None:
    watching.install(watching.Watch(str(folder), "all"))
    jax.config.update("jax_disable_most_optimizations", True)
    os.environ |= {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "PYTEST_PLUGINS": "",
    }
    sys.argv = ["pytest"]  # tests that use absl read it
    options = ["-qq", "--noconftest", "--assert=plain", "--tb=no", "-pno:cacheprovider", "-Wignore"]
    options += [f"--config-file={os.devnull}", "--continue-on-collection-errors"]
    pytest.main([*options, *tests], plugins=[_Sample(origin, seconds)])


class _Sample:
    """Runs one case of each test function before a second of any, until the time is up."""

    def __init__(self, origin: str, seconds: float) -> None:
        self._origin, self._seconds, self._deadline = origin, seconds, 0.0

    @pytest.fixture
    def backend(self) -> Any:
        device = jax.local_devices()[0]
        return SimpleNamespace(device=device, devices=[device], name=device.platform, seed=0)

    @pytest.fixture
    def model_size(self) -> str:
        return "small"

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        random.Random(self._origin).shuffle(items)
        seen, turns = Counter[str](), {}
        for item in items:
            function = re.sub(r"\[.*|\d+$", "", item.nodeid)
            seen[function] += 1
            turns[item] = seen[function]
        items.sort(key=turns.__getitem__)
        self._deadline = time.monotonic() + self._seconds

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if time.monotonic() > self._deadline:
            item.session.shouldstop = "the time is up"


def named_seeds() -> list[Path]:
    """The captures and tests that the user has named. Raises ValueError if one is absent."""
    named = [Path(path) for path in os.environ.get(VARIABLE, "").split(os.pathsep) if path.strip()]
    if absent := [path for path in named if not path.exists()]:
        raise ValueError(f"{VARIABLE} names {absent[0]}, which is absent. Give captures or tests.")
    return named
