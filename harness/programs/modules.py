"""Reads StableHLO modules, as JAX hands them to the compiler."""

import re
from collections.abc import Iterator
from typing import Any

from .places import is_users, line_name

GENERIC = "generic"
"""JAX knows no such platform, so it lowers for it as for a plugin with no rules of its own."""


def module_and_options(arguments: Any, keywords: Any) -> tuple[Any, Any]:
    """Find them among the arguments of `compile_or_get_cached`, whose order has changed."""
    given = (*arguments, *keywords.values())
    return (
        next(value for value in given if hasattr(value, "body")),
        next(value for value in given if hasattr(value, "executable_build_options")),
    )


def main_function(module: Any) -> Any:
    functions = (op.operation for op in module.body.operations)
    return next(f for f in functions if str(f.attributes["sym_name"]) == '"main"')


def operations_of(operation: Any) -> list[Any]:
    """The operations directly inside an operation's regions."""
    blocks = (block for region in operation.regions for block in region.blocks)
    return [inner.operation for block in blocks for inner in block.operations]


def walk(operation: Any) -> Iterator[Any]:
    for inner in operations_of(operation):
        yield inner
        yield from walk(inner)


def text_of(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=False))  # old parsers refuse locations


def describe(module: Any, options: Any) -> dict[str, Any]:
    """The fields of a Program that are known before it is compiled."""
    build = options.executable_build_options
    top = [(op, str(op.location)) for op in operations_of(main_function(module))]
    return {
        "name": str(module.operation.attributes["sym_name"]).strip('"'),
        "text": text_of(module),
        "devices": build.num_partitions * build.num_replicas,
        "replicas": build.num_replicas,
        "propagation": [
            list(getattr(build, f"allow_spmd_sharding_propagation_to_{side}"))
            for side in ("parameters", "output")
        ],
        "operations": [_primitive(operation, place) for operation, place in top],
        "lines": [_users_line(place) for _, place in top],
    }


def program_bytes(executable: Any) -> int:
    """The memory that a compiled program needs on each device, as the compiler counts it."""
    stats = executable.get_compiled_memory_stats()
    size = stats.argument_size_in_bytes + stats.output_size_in_bytes + stats.temp_size_in_bytes
    return int(size - stats.alias_size_in_bytes)


def lowerings(module: Any) -> dict[str, list[str]]:
    """For each of JAX's primitives in a module, the operations that it was lowered to."""
    found: dict[str, set[str]] = {}
    for operation in walk(module.operation):
        if operation.name.startswith(("stablehlo.", "chlo.", "mhlo.")):
            primitive = _primitive(operation, str(operation.location))
            found.setdefault(primitive, set()).add(operation.name.partition(".")[2])
    return {name: sorted(operations) for name, operations in found.items() if name}


def _primitive(operation: Any, location: str) -> str:
    """The primitive that an operation came from; for a call, the function."""
    if operation.name == "func.call":
        return re.sub(r'^@"?_*|(_\d+)?"?$', "", str(operation.attributes["callee"]))
    place = re.match(r'loc\("([^"-][^"]*)"', location)
    return place[1].partition("[")[0].rpartition("/")[2].rstrip(":") if place else ""


def _users_line(location: str) -> str:
    places = re.finditer(r'"([^"]+\.py)":(\d+)', location)
    return next((line_name(*place.groups()) for place in places if is_users(place[1])), "")
