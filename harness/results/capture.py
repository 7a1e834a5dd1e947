"""Reads and writes a capture's folder."""

import json
import math
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from harness.programs.tensors import digest_of
from harness.shared.captures import DATA, FORMAT, INDEX, Capture
from harness.util.errors import InputError
from harness.util.files import write_text, writing
from harness.util.validation import read_stored

MAX_MODULE_BYTES = 2 << 30

_FIX = "Copy the whole folder again, or make it anew with `harness capture`."
_WIDEST_ELEMENT = 16


def save_capture(capture: Capture, data: Mapping[str, bytes], folder: Path) -> None:
    """The index is written last, a program to a line."""
    with writing(folder / DATA), zipfile.ZipFile(folder / DATA, "w") as archive:
        for name in sorted(data):  # with no date, so that the same capture has the same bytes
            archive.writestr(zipfile.ZipInfo(name), data[name], zipfile.ZIP_DEFLATED)
    head = json.dumps({k: v for k, v in vars(capture).items() if k != "programs"})
    lines = ",\n".join(json.dumps(p, default=vars, separators=(",", ":")) for p in capture.programs)
    write_text(folder / INDEX, f'{head[:-1]}, "programs": [\n{lines}\n]}}\n')


def load_capture(folder: Path) -> Capture:
    """Raises InputError if it is unfinished, damaged, or from a later release."""
    if not (folder / INDEX).is_file():
        raise InputError(
            f"The capture in {folder} was never finished. Run `harness capture` again."
        )
    capture = read_stored(Capture, folder / INDEX, FORMAT, _FIX)
    names = [program.name for program in capture.programs]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w.-]+", name) for name in names):
        raise InputError(f"{folder / INDEX} is damaged: a program has a wrong name. {_FIX}")
    largest = {m.digest: MAX_MODULE_BYTES for p in capture.programs for m in p.modules.values()}
    for call in (call for program in capture.programs for call in program.calls):
        for array in (*call.inputs, *call.results):
            largest[array.digest] = math.prod(array.shape) * _WIDEST_ELEMENT
    try:
        with zipfile.ZipFile(folder / DATA) as archive:
            for name, size in largest.items():
                if archive.getinfo(name).file_size > size:
                    raise zipfile.BadZipFile(f"{name} is too large")
                if digest_of(archive.read(name)) != name:
                    raise zipfile.BadZipFile(f"{name} has other bytes than it had")
    except (OSError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        why = error.strerror if isinstance(error, OSError) else str(error).strip('"')
        raise InputError(f"{folder / DATA} is damaged: {why}. {_FIX}") from None
    return capture
