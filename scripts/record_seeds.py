"""A pytest plugin that saves programs of JAX's tests as seeds to mutate. See scripts/record-seeds.

Each test ends at the first program that does more than convert or broadcast, before compiling it.
"""

import itertools
import json
import lzma
import random
import re
from collections.abc import Iterator
from typing import Any

import jax
import pytest
from jax._src import compiler

from harness.programs import editing, modules, portable
from suites.generated.mutated import graph, pieces, seeds

MAX_CHARACTERS = 30_000
CASES_OF_A_FUNCTION = 3
_PREPARING = {"convert", "broadcast_in_dim", "constant", "iota", "reshape"}

_compile = compiler.compile_or_get_cached
_texts: set[str] = set()


def _recording(*arguments: Any, **keywords: Any) -> Any:
    text = modules.text_of(modules.module_and_options(arguments, keywords)[0])
    _texts.add(text)
    if (
        set(re.findall(r"hlo\.(\w+)", text))
        - _PREPARING
        - {"layout_mode", "sharding"}
        - {
            "num_partitions",
            "num_replicas",
        }
    ):
        pytest.skip("recorded")
    return _compile(*arguments, **keywords)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A few cases of each function, and of each operation that a function takes as a parameter."""
    random.Random(0).shuffle(items)
    groups: dict[tuple[str, str], list[pytest.Item]] = {}
    for item in items:
        parameters = getattr(getattr(item, "cls", None), "_test_params_reprs", {}).get(
            item.name, ""
        )
        operation = re.search(
            r"\b(?:op_name|name|op)=(?:<\w+ (?:of <\w+ )?)?'?([\w.]+)", parameters
        )
        key = item.nodeid.rstrip("0123456789"), operation[1] if operation else ""
        groups.setdefault(key, []).append(item)
    items[:] = [item for group in groups.values() for item in group[:CASES_OF_A_FUNCTION]]
    compiler.compile_or_get_cached = _recording


def _features(program: graph.Block) -> Iterator[object]:
    steps = [step for step in graph.walk(program) if pieces.is_usable(step)]
    makers = {value: step.name for step in steps for value in step.results}
    for step in steps:
        yield pieces.kind_of(step)
        yield step.name, len(step.operands), re.sub(r"\d\d+|[2-9]", "2", step.attributes)[:60]
        yield from itertools.product([step.name], map(makers.get, step.operands))


def pytest_sessionfinish() -> None:
    """Shortest first, it keeps each with a new dtype, attribute or producer for some operation."""
    seen, kept = set[object](), []
    for text in sorted((t for t in _texts if len(t) < MAX_CHARACTERS), key=lambda t: (len(t), t)):
        if (program := pieces.read(text)) and (new := set(_features(program)) - seen):
            seen |= new
            kept.append(portable.to_artifact(editing.without_donation(text), 1))
    stored = {"format": 1, "jax": jax.__version__, "modules": kept}
    seeds.SHIPPED.write_bytes(lzma.compress(json.dumps(stored).encode()))
    print(f"\nKept {len(kept)} of {len(_texts)} programs.")
