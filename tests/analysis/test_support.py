"""The support matrix."""

import csv

import pytest

from harness.analysis.errors import missing_call

OPERATIONS = """
    import os, pytest
    BROKEN = os.getenv("XLA_BROKEN")
    @pytest.mark.operation("add", ["int8", "float16", "complex64"])
    def test_several():
        if BROKEN:
            raise AssertionError("add in int8: off\\nadd in complex64: UNIMPLEMENTED: sum of 8")
    @pytest.mark.operation
    @pytest.mark.parametrize("dtype", ["float32", "int4"])
    @pytest.mark.parametrize("name", ["=sort"])
    def test_one(name, dtype):
        if dtype == "int4": os.abort()
    def test_callback():
        raise RuntimeError("NOT_FOUND: No FFI handler registered for py_call on a platform Host")
"""


def test_each_dtype_and_feature_gets_its_support_and_its_change(project):
    project.write("checks/test_a.py", OPERATIONS)
    project.write("more/test_b.py", "def test_old_only(): pass")
    project.write("more/test_c.py", "def test_later(): pass")
    project.run("checks", "more/test_b.py")
    project.run("checks", XLA_BROKEN="1")
    project.run("more/test_c.py", XLA_BROKEN="1")
    done = project.harness("matrix")
    with (project.root / "reports/matrix/matrix.csv").open() as file:
        rows = [(r["name"], r["dtype"], r["support"], r["before"]) for r in csv.DictReader(file)]
    assert rows == [
        ("'=sort", "int4", "crashes", "crashes"),
        ("'=sort", "float32", "right", "right"),
        ("add", "int8", "wrong", "right"),
        ("add", "float16", "right", "right"),
        ("add", "complex64", "unimplemented", "right"),
        ("paths/a/callback", "", "unimplemented", "unimplemented"),
        ("paths/b/old_only", "", "untested", "right"),
        ("paths/c/later", "", "right", ""),
    ]
    assert "add in int8: right -> wrong" in done.out and "lacks py_call, for 1" in done.out
    project.write("checks/test_a.py", "import os; os.abort()")
    project.run("checks", XLA_BROKEN="1")
    assert "add in float16: right -> crashes" in project.harness("matrix").out


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("NOT_FOUND: No FFI handler registered for lapack_spotrf_ffi on a", "lapack_spotrf_ffi"),
        ("UNIMPLEMENTED: No registered implementation for custom call to cu_lu for", "cu_lu"),
        ("MLIR translation rule for primitive 'eigh' not found for platform x", "primitive 'eigh'"),
        ("ValueError: `EmitPythonCallback` not supported on sycl backend.", "EmitPythonCallback"),
        ("JaxRuntimeError: UNIMPLEMENTED: no conv of f32[8]", "no conv of <dtype>[]"),
        ("AssertionError: 3 elements differ", ""),
    ],
)
def test_the_missing_call_is_read_from_the_error(message, call):
    assert missing_call(message) == call
