"""A pytest plugin that, with --stablehlo-checks, makes a test of each .mlir file.

Such a file computes one operation, and compares it with constants by the `check.*` calls of the
StableHLO project. Here their operands are returned, and compared on the host.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.programs import editing, replaying
from harness.programs.modules import main_function, operations_of, text_of
from harness.shared.dtypes import DTYPE

ULPS = 3
"""What `expect_close` allows here. The project's own interpreter is held to 1."""
ABSOLUTE = 1e-3
"""What `expect_almost_eq` allows."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--stablehlo-checks", action="store_true", help="run .mlir files as tests")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    wanted = file_path.suffix == ".mlir" and parent.config.getoption("stablehlo_checks")
    return ChecksFile.from_parent(parent, path=file_path) if wanted else None


class ChecksFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        item = pytest.Function.from_parent(self, name="check", callobj=lambda: _check(self.path))
        # A file is named as in `reduce_sum_float32_2_3`.
        words = self.path.stem.strip("_").split("_")
        first = next((n for n, word in enumerate(words) if DTYPE.fullmatch(word) and n), len(words))
        item.add_marker(pytest.mark.operation("_".join(words[:first]), words[first : first + 1]))
        yield item


def _check(file: Path) -> None:
    import numpy as np

    try:
        with editing.editing(file.read_text()) as module:
            kinds = _return_operands(module)
            editing.use_highest_precision(module)
            text = text_of(module)
    except Exception as error:
        if type(error).__name__ != "MLIRError":
            raise
        pytest.skip("This jaxlib cannot read it.")
    assert kinds, "It checks nothing."
    executable = replaying.compile_program({"text": text, "devices": 1, "propagation": []})
    results = [np.asarray(parts[0]) for parts in replaying.execute(executable, [])]
    for kind, actual, expected in zip(kinds, results[::2], results[1::2], strict=True):
        if (wrong := _is_wrong(kind, actual, expected)).any():
            got, want = actual[wrong].ravel()[0], expected[wrong].ravel()[0]
            raise AssertionError(
                f"{wrong.sum()} of {wrong.size} elements fail {kind}: {got}, not {want}"
            )


def _return_operands(module: Any) -> list[str]:
    """Replace the checks by results, and return the kind of each."""
    from jaxlib.mlir import ir

    kinds, results, steps = [], [], operations_of(main_function(module))
    for step, following in itertools.pairwise(steps):
        if step.name == "func.call" and "inputs" in str(step.attributes["callee"]):
            # Or the compiler would work the result out on the host.
            uses = [[(u.owner, u.operand_number) for u in result.uses] for result in step.results]
            types, place = [result.type for result in step.results], ir.InsertionPoint(following)
            barrier = ir.Operation.create(
                "stablehlo.optimization_barrier", types, list(step.results), ip=place
            )
            for result, users in zip(barrier.results, uses, strict=True):
                for owner, number in users:
                    owner.operands[number] = result
    for step in (step for step in steps if step.name == "stablehlo.custom_call"):
        if kind := re.fullmatch(r'"check\.(\w+)"', str(step.attributes["call_target_name"])):
            kinds.append(kind[1])
            results += step.operands
            step.erase()
    editing.set_results(module, results)
    return kinds


def _is_wrong(kind: str, actual: Any, expected: Any) -> Any:
    import ml_dtypes
    import numpy as np

    if actual.dtype.kind == "c":
        return _is_wrong(kind, actual.real, expected.real) | _is_wrong(
            kind, actual.imag, expected.imag
        )
    if "float" not in actual.dtype.name:
        return np.asarray(actual != expected)
    got, want = actual.astype(float), expected.astype(float)
    limits = ml_dtypes.finfo(actual.dtype)  # type: ignore[no-untyped-call]
    with np.errstate(all="ignore"):
        ulp = 2 ** np.floor(np.log2(np.abs(want))) * float(limits.eps)
        allowed = {
            "expect_eq": 0,
            "expect_almost_eq": ABSOLUTE,
            "expect_close": ULPS * np.maximum(ulp, float(limits.smallest_subnormal)),
        }[kind]
        near = np.isfinite(want) & (np.abs(got - want) <= allowed)
    return np.asarray(~(near | (got == want) | (np.isnan(got) & np.isnan(want))))
