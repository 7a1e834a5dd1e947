"""Reports XLA's flags and their values in this stack, which no public function lists.

jaxlib's largest library embeds the descriptor of xla.proto, which has their names and types. The
values come from serialised compile options.
"""

import json
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_BOOL, _ENUM, _INTEGERS, _REPEATED = 8, 14, (3, 5), 3


def main(output: str) -> None:
    """Write each flag's value as XLA_FLAGS takes it. A list is `[N items]`."""
    import jaxlib
    from jaxlib import xla_client

    options = xla_client.CompileOptions()
    debug = options.executable_build_options.debug_options
    debug.xla_cpu_enable_fast_math = debug.xla_cpu_enable_fast_math  # or none is serialised
    build = dict(_fields(options.SerializeAsString()))[3]
    values: dict[int, list[Any]] = {}
    for number, value in _fields(dict(_fields(build))[3]):
        values.setdefault(number, []).append(value)
    libraries = sorted(Path(jaxlib.__path__[0]).glob("*.so*"), key=os.path.getsize, reverse=True)
    descriptor = next(filter(None, map(_debug_options, libraries)))
    Path(output).write_text(json.dumps(dict(_flags(descriptor, values))))
    os._exit(0)


def _flags(descriptor: bytes, values: dict[int, list[Any]]) -> Iterator[tuple[str, str]]:
    parts = list(_fields(descriptor))
    enums = {
        dict(_fields(enum))[1]: {
            (item := dict(_fields(value))).get(2, 0): item[1].decode()
            for number, value in _fields(enum)
            if number == 2
        }
        for kind, enum in parts
        if kind == 4
    }
    for field in (dict(_fields(part)) for kind, part in parts if kind == 2):
        name, given = field[1].decode(), values.get(field[3], [])
        value = given[-1] if given else 0
        if field[4] == _REPEATED:
            if field[5] == _ENUM:
                packed = sum(len(item) if isinstance(item, bytes) else 1 for item in given)
                yield name, f"[{packed} items]" if packed else ""
        elif field[5] == _BOOL:
            yield name, "true" if value else "false"
        elif field[5] in _INTEGERS:
            yield name, str(value - (value >> 63 << 64))
        elif field[5] == _ENUM and value in (enum := enums.get(field[6].split(b".")[-1], {})):
            yield name, enum[value]


def _debug_options(library: Path) -> bytes:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        start = data.find(b"\n\rxla/xla.proto\x12")
        if start >= 0:
            for kind, part in _fields(data[start : start + (1 << 20)]):
                if kind == 4 and next(_fields(part))[1] == b"DebugOptions":
                    return bytes(part)
    return b""


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """The number and value of each field of a protocol buffer: an integer, or bytes."""
    place = 0

    def varint() -> int:
        nonlocal place
        value = shift = 0
        while True:
            byte, place = message[place], place + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while place < len(message):
        number, kind = divmod(varint(), 8)
        if kind == 0:
            yield number, varint()
        else:
            size = varint() if kind == 2 else 8 if kind == 1 else 4
            place += size
            yield number, message[place - size : place]
