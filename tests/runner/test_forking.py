"""Workers that are forked for measurements behave as new interpreters do."""

from pathlib import Path

import pytest

HEAD = """
import os, pathlib, sys
def test_a(benchmark):
    forked = "forking" in pathlib.Path("/proc/self/cmdline").read_text()
    print(forked, os.getpid(), sys.modules["jax"].SEEN, file=open("seen", "a"))
    benchmark.pedantic(int)
"""


def paired(project, source):
    with (project.site / "jax" / "__init__.py").open("a") as file:
        file.write("\nSEEN = os.getenv('EARLY')\n")
    project.write("test_a.py", source)
    project.write("harness.toml", '[gate]\nbudget = 0\nadvisory = "*"')
    done = project.run("test_a.py", "--against", "default")
    assert done.code == 0, done.out
    return [line.split() for line in (project.root / "seen").read_text().splitlines()]


def test_each_pair_is_forked_afresh_and_no_server_outlives_the_run(project):
    seen = paired(project, HEAD + "import jax")
    assert {forked for forked, *_ in seen} == {"True"}
    assert len({pid for _, pid, _ in seen}) == len(seen) >= 6
    left = [
        p for p in Path("/proc").glob("[0-9]*/cwd") if p.exists() and p.resolve() == project.root
    ]
    assert left == []


@pytest.mark.parametrize(
    ("backend", "start"),
    [("cpu", "import os; os.environ['EARLY'] = 'set'"), ("cuda", "import os")],
)
def test_a_gpu_or_a_variable_set_before_jax_takes_a_new_interpreter(project, backend, start):
    project.stand_in(backend)
    seen = paired(project, f"{start}; import jax\n{HEAD}")
    assert {(forked, early) for forked, _, early in seen} == {
        ("False", "set" if backend == "cpu" else "None")
    }
