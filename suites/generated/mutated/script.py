"""A mutant as a script that needs only JAX and NumPy, and runs on other releases too."""

import inspect
import textwrap

from harness.programs import editing, modules, portable, replaying

from ..store import OUTLINE
from . import graph, session
from .graph import Block

_IMPORTS = """import base64
import inspect
import re
from typing import Any

import jax
import ml_dtypes
import numpy as np
"""
_COPIED = (
    modules.text_of,
    portable._converters,
    portable.from_artifact,
    replaying.compile_program,
    replaying.execute,
    session.made_up,
)


def script_of(program: Block, outline: str, verdict: session.Verdict | None) -> str:
    """Without a wrong value to check, it runs on every set of data."""
    with editing.editing(graph.text_of(program)) as module:
        text = modules.text_of(module)
    wrong = verdict and verdict.mismatch
    data_sets = [verdict.data_set] if verdict and wrong else list(range(session.DATA_SETS))
    lines = [
        f"{OUTLINE}{outline}",
        textwrap.indent(text, "# "),
        _IMPORTS,
        *(f"\n{inspect.getsource(function)}" for function in _COPIED),
        "\n# The module above, as portable StableHLO.",
        f'text = from_artifact("{portable.to_artifact(text, 1)}")',
        'jax.config.update("jax_enable_x64", True)',
        'executable = compile_program({"text": text, "devices": 1, "propagation": []})',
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
    return "\n".join(lines) + "\n"
