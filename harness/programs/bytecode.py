"""Caches the bytecode of modules that have none, for a process whose writes are thrown away.

Without it, a stack that was installed without bytecode would compile its source in every run, and
seem far slower than one that was installed with it.
"""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import marshal
import os
import sys
from pathlib import Path
from typing import Any

from .phases import Clock, Phase


def cache_in(folder: Path, clock: Clock | None) -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    compile_source = loader.source_to_code

    def source_to_code(self: Any, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        if not isinstance(data, bytes) or options:
            return compile_source(self, data, path, *more, **options)
        how = repr((importlib.util.MAGIC_NUMBER, sys.flags.optimize, os.fspath(path)))
        file = folder / hashlib.sha256(how.encode() + data).hexdigest()
        with contextlib.suppress(OSError, EOFError, ValueError):
            return marshal.loads(file.read_bytes())
        with clock.within(Phase.UNCOUNTED) if clock else contextlib.nullcontext():
            code = compile_source(self, data, path, *more)
            with contextlib.suppress(OSError):
                (draft := file.with_suffix(f".{os.getpid()}")).write_bytes(marshal.dumps(code))
                draft.replace(file)
        return code

    loader.source_to_code = source_to_code
    loader.set_data = lambda *_, **__: None
