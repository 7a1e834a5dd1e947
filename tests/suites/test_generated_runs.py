"""The suite in the harness: from a fault to its ticket, and on until it is mended."""

import itertools
import json
import os

import pytest

from harness.results.run import load_run
from suites.generated.costs import workloads
from suites.generated.generator.programs import generate
from suites.generated.position import Lane
from suites.generated.script import source
from suites.generated.search import seeds
from suites.generated.store import name_of, parse

FILE = "suites/generated/test_search.py"
# Only in the process that runs the programs, and only under jit.
PLANT = """
    import sys

    if sys.orig_argv[1].endswith("server.py"):
        import jax

        right = jax.lax.dot_general
        jax.lax.dot_general = lambda *a, **k: right(*a, **k) * (2 - jax.config.jax_disable_jit)
"""


def starts_with_a_plain_dot(origin):
    program = generate(next(seeds(str(origin), 1, sharded=False)))
    text = source(program)
    return program[0].operation.family == "dot" and "randint" in text and program[0].size < 500


def has_a_low_rank(origin):
    """At a high one, the same fault would count as another shrunk program."""
    return len(generate(next(seeds(str(origin), 1, sharded=False)))[0].shape) < 5


@pytest.fixture
def project(real):
    plant = real.write("plant/sitecustomize.py", PLANT).parent
    real.write(
        "harness.toml",
        f"""
        [stacks.mended]
        env = {{ PYTHONPATH = "{real.env["PYTHONPATH"]}" }}
        """,
    )
    real.faulty = {"PYTHONPATH": os.pathsep.join([str(plant), real.env["PYTHONPATH"]])}
    real.env["HARNESS_SEARCH_SECONDS"] = "0.000001"
    real.kept = real.root / "reports" / "kept" / "cpu" / "default" / "generated"
    return real


@pytest.mark.slow
def test_a_finding_is_a_case_and_a_ticket_and_is_kept_until_it_passes(project):
    # The one that is passed over meets a real fault among its enumerated programs.
    origins = filter(starts_with_a_plain_dot, itertools.count(1))
    first, _ = next(origins), next(origins)
    second = next(filter(has_a_low_rank, origins))
    search = (FILE, "-k", "not sharded and not cost", "--seed")
    done = project.run(*search, first, **project.faulty)
    name = name_of(next(seeds(str(first), 1, sharded=False)))
    outcomes = {"test_search[1]": "passed", f"test_seed[{name}]": "failed"}
    assert (done.code, done.outcomes) == (3, outcomes)  # there is no stack to compare with
    case = done.cases[f"test_seed[{name}]"]
    assert case.message.startswith("RuntimeError: Generated program: wrong value in dot.\n")
    assert "\nShrunk program: jit: dot\n" in case.message

    script = (done.folder / "generated" / f"{name}.py").read_text().partition("\n")[2].strip()
    project.harness("tickets", done.folder)
    (ticket,) = json.loads((done.folder / "tickets.json").read_text())["tickets"]
    assert script in done.log(f"test_seed[{name}]")
    assert script in (done.folder / ticket["file"]).read_text()

    # Another stack passes the same program, which is no reason to forget it for this one.
    assert project.run(case.id, "--stack", "mended").outcomes == {f"test_seed[{name}]": "passed"}
    # The next night finds the same kind with another seed, and adds no case for it.
    again = project.run(*search, second, **project.faulty)
    tally = json.loads((again.folder / "generated" / "search-1.json").read_text())
    assert again.outcomes == outcomes and list(tally["failed"]) == ["wrong value in dot: jit: dot"]

    assert project.run(*search, second).outcomes == dict.fromkeys(outcomes, "passed")
    assert not list(project.kept.iterdir())


@pytest.mark.slow
def test_a_seed_of_another_generator_runs_as_its_kept_script_or_not_at_all(project):
    project.kept.mkdir(parents=True)
    (project.kept / "v0-1.py").write_text("# crash in sort\nimport os\nos.abort()\n")
    (project.kept / "v0-2.py").write_text("# crash in dot\nimport jax\n")
    done = project.run(*(f"{FILE}::test_seed[{name}]" for name in ("v0-1", "v0-2", "v0-3")))
    assert list(done.outcomes.values()) == ["failed", "passed", "skipped"]
    assert "Generated program: crash in sort." in done.cases["test_seed[v0-1]"].message
    assert [path.name for path in project.kept.iterdir()] == ["v0-1.py"]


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
