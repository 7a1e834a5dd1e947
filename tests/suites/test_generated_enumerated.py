"""Enumerated programs: their order, their tolerances, and planted faults on the real JAX."""

import hashlib
import json
import os
from dataclasses import replace

import numpy as np
import pytest

from suites.generated import position
from suites.generated.device import Device
from suites.generated.enumerated import data, dtypes, expected, findings, script, search, walk
from suites.generated.enumerated.data import Condition
from suites.generated.enumerated.outline import outline_of, parse
from suites.generated.enumerated.plan import MAKERS, Plan
from suites.generated.findings import script_fails
from suites.generated.parts import Part
from suites.generated.store import Notes

DIGESTS = {3: "4e3b2f6a8b609842"}
# Each fault shows only in a traced program, or with `lacking` in any.
PLANT = """
import os, sys

if sys.orig_argv[1].endswith("server.py"):
    import jax

    def plant(name, fault, always=False):
        right = getattr(jax.lax, name)
        def planted(x, *rest):
            traced = always or isinstance(x, jax.core.Tracer)
            return fault(right, x, *rest) if traced else right(x, *rest)
        setattr(jax.lax, name, planted)

    def unclamped(right, x, at, length, axis):
        return right(x, at * (at <= x.shape[axis] - length), length, axis)

    def lacking(*_):
        raise NotImplementedError("MLIR translation rule for primitive 'erf' not found")

    plant("dynamic_slice_in_dim", unclamped)
    plant("floor", lambda *_: os.abort())
    plant("erf", lacking, always=True)
"""


def plan(*names, **fields):
    return Plan((6, 5), "float32", tuple((name, 4) for name in names), **fields)


@pytest.fixture(scope="module")
def plans():
    seeds = (seed for batch in range(36) for s in (False, True) for seed in walk.seeds_of(batch, s))
    return [walk.generate(seed) for seed in seeds]


def test_a_seed_gives_the_same_program_until_the_version_is_raised(plans):
    texts = (script.whole(p, data.conditions(replace(p, passing=""))[0], [0]) for p in plans[::4])
    assert hashlib.sha256("".join(texts).encode()).hexdigest()[:16] == DIGESTS[walk.VERSION]


@pytest.mark.parametrize("sharded", [False, True])
def test_any_round_has_every_producer_consumer_and_edge(sharded):
    count = walk.batches_in_a_round(sharded)
    seeds = [
        seed for batch in range(7 * count, 8 * count) for seed in walk.seeds_of(batch, sharded)
    ]
    assert len(set(map(walk.combination, seeds))) == walk.combinations(sharded) > 1000


def test_programs_reach_every_dtype_and_family_and_ranks_past_8(plans):
    assert {d for p in plans for d in p.dtypes} == {*dtypes.USUAL, *dtypes.WIDE, *dtypes.NARROW}
    assert {f for p in plans for f in p.families} == {maker.family for maker in MAKERS.values()}
    assert max(len(p.shape) for p in plans) == 12 and any(0 in p.shape for p in plans)


def test_an_outline_reads_back(plans):
    for outline in (outline_of(p, Condition(data.OUT_OF_RANGE)) for p in plans[:300]):
        assert parse(str(outline)) == outline and outline.place_in(outline) == 0


@pytest.mark.parametrize(
    ("names", "condition", "tolerance"),
    [
        (("pad", "dynamic_slice"), data.EXTREME, "none"),
        (("mul", "sum"), data.ORDINARY, "none"),
        (("tanh", "sum"), data.FRACTIONS, "small"),
        (("tanh", "floor"), data.FRACTIONS, "any"),
        (("log", "transpose"), data.ORDINARY, "small"),
        (("tanh", "log"), data.ORDINARY, "any"),
        (("add",), data.EXTREME, "any"),
    ],
)
def test_a_result_is_compared_exactly_only_where_it_is_specified(names, condition, tolerance):
    arguments = [
        argument.array() for argument in data.arguments(plan(*names), Condition(condition))
    ]
    (want,) = expected.results(plan(*names), arguments, eagerly=False)
    limit = want.tolerance
    assert tolerance == ("any" if limit is None else "small" if limit else "none")
    assert (limit or 0) < 1e-2 * np.abs(want.array[np.isfinite(want.array)]).max(initial=1)


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    (folder / "sitecustomize.py").write_text(PLANT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_PLATFORMS", "cpu")
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        started = Device("cpu (cpu)")
    yield started
    started.close()


@pytest.fixture
def searched(device, tmp_path, monkeypatch):
    """The findings and the tally of a search of one batch, which has these programs."""

    def run(*programs):
        monkeypatch.setattr(walk, "seeds_of", lambda *_: range(0, 10 * len(programs), 10))
        monkeypatch.setattr(walk, "generate", lambda seed: programs[seed // 10])
        monkeypatch.setattr(search, "PATIENCE", 1)
        part = Part(1e-9, Notes(tmp_path), print)
        search.search(device, iter([1]), False, part)
        return list(part.notes.findings().values()), part.tally

    return run


@pytest.mark.slow
def test_a_fault_that_needs_an_edge_is_shrunk_and_its_like_add_no_case(device, searched):
    found, tally = searched(
        plan("mul", "dynamic_slice", "transpose", wrappers=("loop",)),
        plan("mul", "sum", transform="vjp"),
        plan("dynamic_slice", "neg", transform="vmap"),
    )
    (finding,) = found
    assert (
        finding.identity == "wrong value in dynamic_slice: jit: dynamic_slice (index out of range)"
    )
    assert tally.failed == {finding.identity: ["v3-0", "v3-20"]} and tally.judged == 3
    assert script_fails(device, finding.script).symptom == "wrong value"
    mended = finding.script.replace(
        "lax.dynamic_slice_in_dim", "jax._src.lax.slicing.dynamic_slice_in_dim"
    )
    assert device.run(mended).status == "done"


def test_a_crash_costs_its_batch_nothing_and_is_not_met_again(searched):
    found, tally = searched(plan("transpose"), plan("floor"))
    assert [f.identity for f in found] == ["crash in discrete: jit: floor"] and tally.judged == 1
    _, tally = searched(plan("neg", "floor"), plan("transpose"))
    assert (tally.programs, tally.failed) == (1, {}) and "jit: floor" in str(tally.not_judged)


def test_what_a_backend_lacks_is_counted_and_is_no_finding(device, searched):
    found, tally = searched(plan("erf"), plan("neg", "erf"), plan("transpose"))
    assert found == [] and (tally.programs, tally.judged) == (1, 1)
    assert [(reason[:28], n) for reason, n in tally.not_judged.items()] == [
        ("refused: NotImplementedError", 2)
    ]
    assert isinstance(findings.recheck(device, plan("erf")), findings.Refusal)


def taken(state, origin, go_on=True, part=1, count=3):
    items = position.items(position.Lane("v3-x", 10, part, 2), state, origin, go_on)
    return [next(items) for _ in range(count)]


@pytest.mark.slow
def test_nights_go_on_from_each_other_and_their_parts_share_a_round(tmp_path):
    state = tmp_path / "new" / "generated"
    done = [n for part in (1, 2) for draw in "ab" for n in taken(state, draw, True, part, 3)]
    assert sorted(n - done[0] for n in done) == list(range(12))


def test_a_run_is_repeated_by_its_draw_on_any_stack_and_a_seed_moves_nothing(tmp_path):
    new, old = (tmp_path / stack / "generated" for stack in ("new", "old"))
    taken(new, "1"), taken(old, "2")
    night = taken(new, "3")
    stored = {file: file.read_text() for file in tmp_path.rglob("*.json")}
    assert taken(old, "3") == taken(new, "3", go_on=False) == night != taken(None, "3")
    assert taken(new, "7", go_on=False) == taken(None, "7")
    assert stored == {file: file.read_text() for file in tmp_path.rglob("*.json")}


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1, "next": -4, "starts": {}}', '{"format": 2}']
)
def test_a_position_that_cannot_be_read_starts_afresh(tmp_path, text):
    state = tmp_path / "new" / "generated"
    taken(state, "1")
    (file,) = state.iterdir()
    file.write_text(text)
    assert taken(state, "2") == taken(None, "2") and json.loads(file.read_text())["format"] == 1
