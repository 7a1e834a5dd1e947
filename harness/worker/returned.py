"""The arrays that a benchmark returns, which are compared between stacks."""

import contextlib
import hashlib
import sys
from pathlib import Path
from typing import Any

MAX_DEPTH = 8


def arrays_returned(result: object) -> dict[str, Any]:
    """The numbers in a result, as NumPy arrays by their place in it. None if it holds no array."""
    if (np := sys.modules.get("numpy")) is None:
        return {}
    jax, found, has_array = sys.modules.get("jax"), {}, False
    for place, leaf in _leaves(result, "result", MAX_DEPTH):
        is_array = isinstance(leaf, (np.ndarray, np.generic, *([jax.Array] if jax else [])))
        if is_array or isinstance(leaf, float | complex):
            with contextlib.suppress(Exception):  # it was donated, or lies on other hosts too
                array = np.asarray(getattr(leaf, "_base_array", leaf))
                if array.dtype.name == "bfloat16" or array.dtype.kind in "biufc":
                    found[place], has_array = array, has_array or is_array
    return found if has_array else {}


def _leaves(value: Any, place: str, depth: int) -> list[tuple[str, Any]]:
    """JAX's own flattening would name the places differently in each release."""
    items: list[tuple[str, Any]]
    if isinstance(value, dict):
        items = [(f"[{key!r}]", item) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        items = [(f"[{number}]", item) for number, item in enumerate(value)]
    else:
        jax, leaves = sys.modules.get("jax"), [value]
        with contextlib.suppress(TypeError, ValueError):
            leaves = jax.tree_util.tree_leaves(value) if jax else leaves
        if len(leaves) == 1:
            return [(place, leaves[0])]
        return [(f"{place}[{number}]", leaf) for number, leaf in enumerate(leaves)]
    return [leaf for key, item in items if depth for leaf in _leaves(item, place + key, depth - 1)]


def digest_of(arrays: dict[str, Any]) -> str:
    """'' if there are none."""
    digest = hashlib.sha256()
    for place, array in sorted(arrays.items()):
        digest.update(f"{place} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view("u1") if array.flags.c_contiguous else array.tobytes())
    return digest.hexdigest()[:24] if arrays else ""


def save(arrays: dict[str, Any], file: Path) -> None:
    sys.modules["numpy"].savez(file, **arrays)
