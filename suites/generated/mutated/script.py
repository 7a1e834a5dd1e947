"""A mutant as a script that needs only JAX and NumPy, and runs on other releases too."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from harness.programs import modules, portable, replaying

from ..store import OUTLINE
from . import graph, session
from .graph import Block

Functions = Sequence[Callable[..., Any]]

_IMPORTS = """import base64
import inspect
import re
import time
from typing import Any

import jax
import ml_dtypes
import numpy as np
"""
_COPIED: Functions = (
    modules.text_of,
    portable._converters,
    portable.from_artifact,
    replaying.compile_program,
)
COMPILING = 'compile_program({"text": text, "devices": 1, "propagation": []})'


def script_of(program: Block, outline: str, verdict: session.Verdict | None) -> str:
    """Without a wrong value to check, it runs on every set of data."""
    wrong = verdict and verdict.mismatch
    data_sets = [verdict.data_set] if verdict and wrong else list(range(session.DATA_SETS))
    lines = [
        f"executable = {COMPILING}",
        f"for data_set in {data_sets}:",
        f"    inputs = [made_up(*recipe, data_set) for recipe in {session.recipes(program)}]",
        "    got = execute(executable, jax.device_put(inputs, jax.devices()[0]))",
    ]
    if wrong:
        lines += [
            "# What its operations give one at a time, and the error that rounding may add.",
            f"value = np.asarray(got[{wrong.result}][0])[{wrong.at}].item()",
            f"assert abs(value - {wrong.want!r}) <= {wrong.allowed!r}, f'it gave {{value}}'",
        ]
    functions: Functions = [replaying.execute, session.made_up]
    return script_around(artifact_of(program), outline, functions, lines)


def artifact_of(program: Block) -> str:
    return portable.to_artifact(graph.text_of(program), 1)


def script_around(artifact: str, outline: str, functions: Functions, lines: Sequence[str]) -> str:
    """The lines can use the module's `text`, and copies of the functions."""
    head = [
        f"{OUTLINE}{outline}",
        textwrap.indent(portable.from_artifact(artifact), "# "),
        _IMPORTS,
        *(f"\n{inspect.getsource(function)}" for function in (*_COPIED, *functions)),
        "\n# The module above, as portable StableHLO.",
        f'text = from_artifact("{artifact}")',
        'jax.config.update("jax_enable_x64", True)',
    ]
    return "\n".join([*head, *lines]) + "\n"
