"""Makes a Python that has this folder on its PYTHONPATH watch itself, as HARNESS_WATCH says."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(__file__)  # noqa: PTH120 (every Python would have to import pathlib)


def _load(spec: Any) -> None:
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


sys.dont_write_bytecode, _was = True, sys.dont_write_bytecode
# Not as `harness`, since the application may have a module of that name.
_load(importlib.util.spec_from_file_location("_harness_programs", f"{_HERE}/../__init__.py"))
importlib.import_module("_harness_programs.watching").watch_as_asked()
sys.dont_write_bytecode = _was

sys.path.remove(_HERE)
if _own := importlib.machinery.PathFinder.find_spec("sitecustomize"):
    _load(_own)
