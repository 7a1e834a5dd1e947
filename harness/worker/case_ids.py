"""Gives each of pytest's items its case id."""

import functools
import math
import re
from collections import Counter
from pathlib import Path

import pytest

from harness.shared.ids import path_id

_PASSWORD = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*@")


class CaseIds:
    def __init__(self, root: Path, prefix: str) -> None:
        self.of_path = functools.cache(lambda path: path_id(path, root, prefix))
        self._places: dict[pytest.Item, int] = {}

    def of_node(self, node: pytest.Item | pytest.Collector) -> str:
        """A node's id, without any URL's password. Other items may have the same."""
        _, separator, name = node.nodeid.partition("::")
        return self.of_path(node.path) + separator + _PASSWORD.sub("", name)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._places.setdefault(item, len(self._places))

    def unique(self, items: list[pytest.Item]) -> dict[str, pytest.Item]:
        """The items by id, in their order. The second with one id gets `[duplicate 2]` after it.

        They are counted in the order of their collection, which no shuffling plugin changes.
        """
        ids, seen = [""] * len(items), Counter[str]()
        for n in sorted(range(len(items)), key=lambda n: self._places.get(items[n], math.inf)):
            name = self.of_node(items[n])
            seen[name] += 1
            ids[n] = name if seen[name] == 1 else f"{name}[duplicate {seen[name]}]"
        return dict(zip(ids, items, strict=True))
