"""The searches, and a case for each seed that they have found to fail or that a target names.

A part of a search passes if it judged programs. What it finds fails as a case of its own.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import jax
import pytest

from . import parts, position, replay
from .costs import growth, stacks, workloads
from .enumerated import findings as enumerated_findings
from .enumerated import search as enumerated_search
from .enumerated import walk
from .findings import raise_for, rerun
from .mutated import costs as mutated_costs
from .mutated import search as mutated_search
from .mutated import seeds
from .program import is_sharded
from .store import Notes, SavedFindings, name_of, parse, write

RUN = os.environ.get("HARNESS_RUN", "")
STATE = os.environ.get("HARNESS_SEARCH_STATE")
SAVED = SavedFindings(STATE)
ONLY_THE_SYMPTOM = bool(os.environ.get("HARNESS_COMPARING"))
"""The harness asks only whether another stack or device fails alike, so nothing is shrunk."""
PARTS = {name: parts.parts(os.environ.get(parts.VARIABLE), name) for name in parts.SHARES}
# Of an unsharded part's time. The rest goes to enumerated programs.
MUTATED_SHARE = 0.35
OLD_FOLDER = "old"
"""Where, in the folder of an upgrade, the old stack's run is."""


def saved(sharded):
    return [name for name in SAVED.names() if is_sharded(parse(name)[1]) == sharded]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return Notes(Path(RUN, "generated") if RUN else tmp_path_factory.mktemp("generated"))


@pytest.fixture(scope="module")
def origin(backend):
    return str(backend.seed or os.environ.get("HARNESS_DRAW", ""))


@pytest.fixture(scope="module")
def corpus(device, origin, tmp_path_factory):
    seconds = MUTATED_SHARE * sum(PARTS["unsharded"].values())
    return seeds.gather(device, tmp_path_factory.mktemp("recorded"), origin, seconds)


@pytest.fixture(scope="module")
def mutator(corpus, origin):
    """`mutator(part)` is the worker's own. Its first part makes it differ from other workers'."""
    made = []

    def of(part):
        made[:] = made or [mutated_search.Mutator(corpus, f"{origin} {part}")]
        return made[0]

    return of


@pytest.fixture
def items(backend, origin):
    """`items(search, count, part)` gives the part's share of rounds of `count` items."""

    def of(search, count, part):
        lane = position.Lane(f"v{walk.VERSION}-{search}", count, part, len(PARTS[search]))
        return position.items(lane, STATE and Path(STATE), origin, go_on=not backend.seed)

    return of


@pytest.fixture
def start(notes, add_case):
    """`start(seconds)` starts the clock of one search."""

    def report(name):
        SAVED.add(name, notes.get(name)[0])  # now, since the run may end before the case runs
        add_case(test_sharded_seed if is_sharded(parse(name)[1]) else test_seed, name)

    compared = bool(os.environ.get("HARNESS_OLD_STACK"))
    return lambda seconds: parts.Part(seconds, notes, report, compared)


# The saved seeds come first, so that the search knows the faults that they still show.
@pytest.mark.random_search("finding")
@pytest.mark.on_demand("name", saved(sharded=False))
def test_seed(device, notes, name):
    check_seed(device, notes, name)


@pytest.mark.random_search("finding")
@pytest.mark.multi_device
@pytest.mark.on_demand("name", saved(sharded=True))
def test_sharded_seed(device, notes, name):
    check_seed(device, notes, name)


@pytest.mark.random_search("part")
@pytest.mark.parametrize("part", PARTS["unsharded"])
def test_search(device, notes, items, start, mutator, part):
    seconds = PARTS["unsharded"][part]
    mutator(part).search(device, clock := start(seconds * MUTATED_SHARE))
    save(notes, f"search-{part}", clock.tally)
    enumerate_part(device, notes, items, start(seconds * (1 - MUTATED_SHARE)), part, sharded=False)
    assert_judged(clock.tally)


@pytest.mark.random_search("part")
@pytest.mark.multi_device
@pytest.mark.parametrize("part", PARTS["sharded"])
def test_sharded_search(device, notes, items, start, part):
    enumerate_part(device, notes, items, start(PARTS["sharded"][part]), part, sharded=True)


@pytest.mark.random_search("screen")
@pytest.mark.multi_device  # so that nothing else runs meanwhile
@pytest.mark.parametrize("part", PARTS["costs"])
def test_cost_search(device, notes, items, start, part):
    folder = notes.folder
    if folder.parent.name == OLD_FOLDER and (
        new := stacks.load(folder.parents[1] / folder.name, part)
    ):
        measured = stacks.measure_on_old(device, new)
    else:
        clock = start(PARTS["costs"][part])
        measured = growth.search(device, items("costs", workloads.ROUND, part), clock)
        save(notes, f"growth-{part}", clock.tally)
    stacks.save(folder, part, measured)
    assert measured, "no program could be measured"


@pytest.mark.random_search("screen")
@pytest.mark.parametrize("part", PARTS["large"])
def test_mutant_cost_search(device, notes, origin, start, request, part):
    folder, new = notes.folder, None
    if folder.parent.name == OLD_FOLDER:
        new = mutated_costs.load(folder.parents[1] / folder.name, part)
    if new is not None:
        mutated_costs.save(folder, part, mutated_costs.measure_on_old(device, new))
        return
    corpus, clock = request.getfixturevalue("corpus"), start(PARTS["large"][part])
    mutated_costs.save(
        folder, part, mutated_costs.search(device, corpus, f"{origin} {part}", clock)
    )
    save(notes, f"search-large-{part}", clock.tally)
    assert_judged(clock.tally)


@pytest.mark.random_search("comparison")
@pytest.mark.multi_device
@pytest.mark.on_demand("parts_to_compare", [])
def test_slowdown_search(device, notes, start, add_case, parts_to_compare):
    """An upgrade adds this case once the old stack has run."""
    folders = (notes.folder, notes.folder.parent / OLD_FOLDER / notes.folder.name)
    costs = [[stacks.load(folder, part) for folder in folders] for part in PARTS["costs"]]
    large = [[mutated_costs.load(folder, part) for folder in folders] for part in PARTS["large"]]
    large = [pair for pair in large if None not in pair]
    shared = any(new.keys() & old.keys() for new, old in costs)
    assert shared or large, "the stacks share no measurement"
    sides = [{name: m for pair in large for name, m in pair[n].items()} for n in (0, 1)]
    for name, finding in mutated_costs.risen(device, *sides):
        if not notes.get(name)[0]:  # or it has a case already, for costing more than its steps
            start(0).found(name, finding, most_alike=1)
    names = [name for new, old in costs for name in stacks.slower(device, new, old)]
    for name in {stacks.workload_of(name).outline: name for name in names}.values():
        workload = stacks.workload_of(name)
        write(notes.folder / f"slower-{name}.py", f"# {workload.outline}\n{workload.source()}")
        add_case(test_slower_seed, name)


@pytest.mark.random_search("replay")
@pytest.mark.multi_device
@pytest.mark.on_demand("programs", [])
def test_replay(device, notes, add_case, programs):
    """A run adds this case after a change outside the stack."""
    seconds = min(
        sum(PARTS["unsharded"].values(), sum(PARTS["sharded"].values())), replay.MAX_SECONDS
    )
    part = parts.Part(seconds, notes, lambda name: add_case(test_replayed, name), True)
    tally = replay.run(device, notes.folder.parent / "earlier" / notes.folder.name, part)
    save(notes, "replay-1", tally)
    if not tally.programs:
        pytest.skip("No earlier run has left a program that this release can make.")


@pytest.mark.random_search("replayed")
@pytest.mark.multi_device
@pytest.mark.on_demand("name", [])
def test_replayed(device, notes, name):
    """A program that passed before the change."""
    check_seed(device, notes, name)


@pytest.mark.random_search("finding")
@pytest.mark.on_demand("name", [])
def test_slower_seed(jax_benchmark, name):
    version, seed = parse(name) or (0, 0)
    if version != walk.VERSION or not workloads.is_workload(seed):
        example = name_of(workloads.seed_of(1), walk.VERSION)
        pytest.fail(f"'{name}' is no seed of a program to time, as {example} is.", pytrace=False)
    names = {}
    exec(workloads.generate(seed).source(), names)
    jax_benchmark(jax.jit(names["f"]), *names["arguments"])


def enumerate_part(device, notes, items, clock, part, sharded):
    name, label = ("sharded", f"sharded-{part}") if sharded else ("unsharded", part)
    batches = items(name, walk.batches_in_a_round(sharded), part)
    tally = enumerated_search.search(device, batches, sharded, clock)
    save(notes, f"enumerated-{label}", tally)
    replay.save(notes.folder, f"enumerated-{label}", walk.VERSION, tally)
    assert_judged(tally)


def assert_judged(tally):
    reasons = "".join(f"\n{n}: {reason}" for reason, n in tally.not_judged.most_common(3))
    assert tally.judged, (
        f"none of {tally.programs} programs had a result that could be checked{reasons}"
    )


def save(notes, name, tally):
    figures = {key: value for key, value in vars(tally).items() if key != "passed"}
    write(notes.folder / f"{name}.json", json.dumps(figures, indent=1, sort_keys=True))
    if RUN:
        write(Path(RUN, "figures", "search.txt"), parts.summary(notes.folder, seeds.own_captures()))


def check_seed(device, notes, name):
    __tracebackhide__ = True
    if not parse(name):
        pytest.fail(
            f"'{name}' is no seed. They look like {name_of(1230, walk.VERSION)}.", pytrace=False
        )
    noted, reported = notes.get(name)
    # What the search saw is the first attempt. The harness's retry then runs the program again.
    finding = noted if noted and not reported else failure(device, notes, name, noted)
    if finding:
        notes.add(name, finding, reported=True)
        SAVED.add(name, finding)
        raise_for(finding)
    elif not noted:
        SAVED.drop(name)


def found_on_new_stack(notes, name):
    """For the old stack of an upgrade."""
    if notes.folder.parent.name != OLD_FOLDER:
        return None
    return Notes(notes.folder.parents[1] / notes.folder.name).get(name)[0]


def failure(device, notes, name, noted):
    version, seed = parse(name)
    old = SAVED.get(name)
    if version != walk.VERSION:
        scripted = noted or old or found_on_new_stack(notes, name)
        if not scripted:
            pytest.skip(f"This release can run {name} only as a saved script, and none is saved.")
        return rerun(device, scripted)
    if workloads.is_workload(seed):
        finding = growth.investigate(device, seed)
        finding = finding and (noted or finding)
    else:
        found = enumerated_findings.recheck(device, walk.generate(seed))
        if isinstance(found, enumerated_findings.Refusal):
            pytest.skip(f"This stack refuses one of its operations: {found.reason}")
        brief = found and ONLY_THE_SYMPTOM and found.finding()
        finding = found and (noted or brief or enumerated_findings.investigate(device, found))
    # Shrinking may end elsewhere tonight, but tickets and known failures go by the kind.
    same = finding and old and old.kind.startswith(f"{finding.kind.partition(' in ')[0]} in ")
    return replace(finding, kind=old.kind) if same else finding
