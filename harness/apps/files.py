"""Reads the numbers and the labels in the files that an application writes."""

import csv
import io
import json
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.apps.text import NUMBER, numbers_in, series_in, words_in
from harness.shared.digests import file_digest
from harness.shared.values import Array, Values, is_numeric, of_array, of_texts

Parts = Iterator[tuple[str, Values]]
"""Each array in a file, with its name there."""
WORDS = "(words)"
"""Ends the name of an output that stands for text."""

_ABOUT_THE_RUN = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z]))"
    r"(?i:(host|user|node|file)(name)?|device|platform|version|commit|(file)?path|dir(ectory)?)"
    r"s?(?![a-z])"
)
"""Text under a name with one of these words differs from run to run, so it is not compared."""


def read_file(name: str, file: Path) -> dict[str, Values]:
    """The outputs in a file that the application called `name`.

    One of another kind, or that holds no number or is damaged, is one output with no array.
    """
    reader = _READERS.get(Path(name).suffix.lower())
    try:
        parts = list(reader(file)) if reader else []
    except Exception:  # each library has errors of its own
        parts = []
    found = {f"{name}: {part}" if part else name: values for part, values in parts}
    return found or {name: Values(file_digest(str(file)))}


def _words(name: str, texts: Iterable[str]) -> Parts:
    """Labels, each as the bits of a checksum, so that any two differ by as much."""
    words = list(map(words_in, texts))
    if any(words) and not _ABOUT_THE_RUN.search(name):
        sums = np.array([zlib.crc32(text.encode(errors="replace")) for text in words], "<u4")
        bits = np.unpackbits(sums.view(np.uint8)).reshape(-1, 32)
        yield f"{name} {WORDS}".strip(), of_array(bits)


def _arrays(name: str, array: Array) -> Parts:
    if array.dtype.names:
        for column in array.dtype.names:
            yield from _arrays(f"{name}.{column}".lstrip("."), array[column])
    elif is_numeric(array):
        yield name, of_array(array)
    elif array.dtype.kind in "SU":
        yield from _words(name, map(str, array.ravel().tolist()))
    elif array.dtype == np.dtype("V2"):  # NumPy saves bfloat16 as raw bytes
        from ml_dtypes import bfloat16

        yield name, of_array(array.view(bfloat16))


def _npy(file: Path) -> Parts:
    return _arrays("", np.load(file))


def _npz(file: Path) -> Parts:
    with np.load(file) as archive:
        for name in archive.files:
            try:
                yield from _arrays(name, archive[name])
            except ValueError:  # pickled objects, to load which would run code
                yield name, Values(f"{archive.zip.getinfo(f'{name}.npy').CRC:x}")


def _hdf5(file: Path) -> Parts:
    import h5py

    with h5py.File(file) as opened:
        names = ["/"]
        opened.visit(names.append)
        for name in names:
            item = opened[name]
            if isinstance(item, h5py.Dataset):
                yield from _arrays(name, np.asarray(item[()]))
            for key in item.attrs:
                if not key.startswith(("_", "DIMENSION_", "REFERENCE_")):  # the format's own
                    yield from _arrays(f"{name}@{key}", np.asarray(item.attrs[key]))


def read_text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _text(file: Path) -> Parts:
    return iter(series_in(read_text(file)).items())


def _table(file: Path, delimiter: str = ",") -> Parts:
    """A column at a time, since one may be a clock."""
    rows = [row for row in csv.reader(io.StringIO(read_text(file)), delimiter=delimiter) if row]
    has_header = not any(NUMBER.fullmatch(cell.strip()) for cell in rows[0])
    has_header &= any(letter.isalpha() and letter not in "eE" for letter in "".join(rows[0]))
    names = [cell.strip(" #\t") for cell in rows.pop(0)] if has_header else []
    columns: dict[int, list[str]] = defaultdict(list)
    for row in rows:
        for place, cell in enumerate(row):
            columns[place].append(cell.strip())
    for place, cells in columns.items():
        name = names[place] if place < len(names) else ""
        name = name if name and names.count(name) == 1 else f"column {place + 1}"
        numbers = [number for cell in cells for number in (numbers_in(cell) if cell else [""])]
        if any(numbers):
            yield name, of_texts(numbers)
        if not all(map(NUMBER.fullmatch, cells)):
            yield from _words(name, cells)


class _Number(str):
    """A number of JSON, as it was written."""


def _json(file: Path) -> Parts:
    return _documents([read_text(file)])


def _json_lines(file: Path) -> Parts:
    return _documents([line for line in read_text(file).split("\n") if line.strip()])


def _documents(texts: list[str]) -> Parts:
    """The numbers and the strings under each path of keys."""
    found: dict[str, list[str]] = defaultdict(list)
    strings: dict[str, list[str]] = defaultdict(list)
    shapes: dict[str, tuple[int, ...]] = {}

    def visit(value: Any, path: str, shape: tuple[int, ...]) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, f"{path}.{key}".lstrip("."), shape)
        elif isinstance(value, list):
            for item in value:
                visit(item, path, (*shape, len(value)))
        elif isinstance(value, _Number | bool | None):
            found[path].append("" if value is None else str(value))
            shapes[path] = shape
        else:
            strings[path].append(value)

    for text in texts:
        visit(
            json.loads(text, parse_float=_Number, parse_int=_Number, parse_constant=_Number), "", ()
        )
    for path, numbers in found.items():
        if any(numbers):
            values = of_texts(numbers)
            regular = math.prod(shapes[path]) == len(numbers)
            yield path, replace(values, shape=shapes[path]) if regular else values
    for path, labels in strings.items():
        yield from _words(path, labels)


_READERS: dict[str, Callable[[Path], Parts]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".csv": _table,
    ".tsv": lambda file: _table(file, "\t"),
    ".json": _json,
    ".jsonl": _json_lines,
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".nc"], _hdf5),
    **dict.fromkeys([".txt", ".dat"], _text),
}
