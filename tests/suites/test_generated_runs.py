"""The suite in the harness: from a fault to its ticket, and on until it is mended."""

import itertools
import os
import shutil

import pytest

from harness.results.run import load_run
from suites.generated.costs import workloads
from suites.generated.position import Lane
from suites.generated.store import parse

FILE = "suites/generated/test_search.py"
# Only in the process that runs mutants. A product of a step's result is wrong; so is a cosine on
# the first of several devices; and the exponential of a step's result needs far more memory.
PLANT = """
    import re
    import sys

    if sys.orig_argv[1].endswith("server.py"):
        from jax._src import compiler
        from jaxlib.mlir import ir

        right = compiler.compile_or_get_cached

        def planted(backend, module, devices, *rest, **options):
            text = str(module)
            if "@mutant" in text:
                text = re.sub(r"multiply (%\\d)", r"add \\1", text)
                if backend.device_count() > 1 and devices.flat[0].id == 0:
                    text = text.replace(".cosine", ".sine")
                if re.search(r"exponential %\\d", text):
                    text = text.replace("<4x4x", "<8192x8192x")
                module = ir.Module.parse(text)
            return right(backend, module, devices, *rest, **options)

        compiler.compile_or_get_cached = planted
"""
SEEDS = """
    import jax
    import numpy as np

    def test_products():
        jax.jit(lambda x, y: -(x * y) * x)(np.ones(5, "float32"), np.ones(5, "float32"))
"""


@pytest.fixture
def project(real):
    plant = real.write("plant/sitecustomize.py", PLANT).parent
    real.faulty = {"PYTHONPATH": os.pathsep.join([str(plant), real.env["PYTHONPATH"]])}
    real.env["HARNESS_SEARCH_SECONDS"] = "0.000001"
    real.saved = real.root / "reports" / "kept" / "cpu" / "default" / "generated"
    return real


@pytest.mark.slow
def test_a_finding_is_a_case_and_a_ticket_and_is_kept_until_it_passes(project):
    seeds = project.write("seeds/test_own.py", SEEDS)
    project.env |= {"HARNESS_SEARCH_SEEDS": str(seeds), "HARNESS_SEARCH_SECONDS": "20"}
    done = project.run(f"{FILE}::test_search[1]", "--seed", 1, **project.faulty)
    name, case = next(
        (n, c)
        for n, c in done.cases.items()
        if "wrong value in" in c.message and "mutated" in c.message and "multiply" in c.message
    )
    assert done.outcomes["test_search[1]"] == "passed"
    assert "Note: The searches judged" in done.out

    file = f"{name.removeprefix('test_seed[')[:-1]}.py"
    script = (done.folder / "generated" / file).read_text().partition("\n")[2].strip()
    project.harness("tickets", done.folder)
    assert script in done.log(name)
    assert any(script in attached.read_text() for attached in done.folder.glob("tickets/*.txt"))

    stacks = (f'stacks.{n}.env.PYTHONPATH = "{project.faulty["PYTHONPATH"]}"\n' for n in "ab")
    project.write("harness.toml", "".join(stacks))
    for old, outcome, verdict in (("default", "failed", "fail"), ("b", "existing", "pass")):
        (project.saved.parents[1] / "a").mkdir(exist_ok=True)
        shutil.copytree(project.saved, project.saved.parents[1] / "a/generated", dirs_exist_ok=True)
        compared = project.run(FILE, "-k", file[:-3], "--stack=a", f"--against={old}")
        assert (compared.outcomes[name], compared.run.verdict) == (outcome, verdict)

    again = project.run(case.id, **project.faulty)
    assert again.cases[name].message.splitlines()[:2] == case.message.splitlines()[:2]
    assert project.run(case.id).outcomes == {name: "passed"}
    assert not (project.saved / file).exists()


@pytest.mark.slow
def test_a_seed_of_another_generator_runs_as_its_kept_script_or_not_at_all(project):
    project.saved.mkdir(parents=True)
    (project.saved / "v0-1.py").write_text("# crash in sort\nimport os\nos.abort()\n")
    (project.saved / "v0-2.py").write_text("# crash in dot\nimport jax\n")
    done = project.run(*(f"{FILE}::test_seed[{name}]" for name in ("v0-1", "v0-2", "v0-3")))
    assert list(done.outcomes.values()) == ["failed", "passed", "skipped"]
    assert "Generated program: crash in sort." in done.cases["test_seed[v0-1]"].message
    assert [path.name for path in project.saved.iterdir()] == ["v0-1.py"]


# On the new stack, in every process, a program to time has a long sort beside it.
SLOW = """
    import jax

    jit = jax.jit

    def burdened(f, *rest, **options):
        if getattr(f, "__globals__", {}).get("one") is None:
            return jit(f, *rest, **options)
        return jit(lambda *a: (jax.numpy.sort(a[1] * jax.numpy.cos(jax.numpy.arange(3e5))), f(*a)))

    jax.jit = burdened
"""


@pytest.mark.slow
def test_an_upgrade_confirms_a_slower_program_by_pairs(project):
    plant = project.write("slow/sitecustomize.py", SLOW).parent
    path = os.pathsep.join([str(plant), project.env["PYTHONPATH"]])
    project.write("harness.toml", f'stacks.slow.env.PYTHONPATH = "{path}"')
    lane = Lane("", workloads.ROUND, 1, 1)
    first = (workloads.seed_of(lane.item(lane.start_for(str(n)))) for n in itertools.count(1))
    small = (
        w.shape == () and w.arrays == 1 and not w.gradient for w in map(workloads.generate, first)
    )
    seed = next(n for n, is_small in enumerate(small, 1) if is_small)
    stacks = ("--from=default", "--to=slow", f"--seed={seed}", "--out=run")
    done = project.harness("upgrade", f"{FILE}::test_cost_search", *stacks)
    run = load_run(project.root / "run")
    (benchmark,) = run.benchmarks
    assert (done.code, benchmark.method, benchmark.verdict) == (1, "paired", "regression")
    name = benchmark.id.removeprefix(f"{FILE}::test_slower_seed[")[:-1]
    assert len(workloads.generate(parse(name)[1]).steps) == 1
    assert "def one(" in (project.root / "run" / "generated" / f"slower-{name}.py").read_text()


@pytest.mark.parametrize("variable", ["HARNESS_SEARCH_SECONDS", "HARNESS_SEARCH_SEEDS"])
def test_a_mistyped_variable_is_wrong_input(real, variable):
    done = real.harness("run", "generated", **{variable: "30s"})
    assert done.code == 2 and variable in done.err and "pytest" not in done.err
