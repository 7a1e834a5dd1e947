"""The search, and a case for each seed that it has found to fail or that a target names.

A part of the search passes if it judged programs. What it finds fails as a case of its own.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from . import search
from .findings import fails_afresh, investigate, raise_for, script_fails
from .generator.programs import VERSION, generate, is_sharded
from .store import Kept, Notes, name_of, parse, write

RUN = os.environ.get("HARNESS_RUN", "")
KEPT = Kept(os.environ.get("HARNESS_KEEP"))
PARTS = {
    sharded: search.parts(os.environ.get(search.VARIABLE), sharded) for sharded in (False, True)
}


def kept(sharded):
    return [name for name in KEPT.names() if is_sharded(parse(name)[1]) == sharded]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return Notes(Path(RUN, "generated") if RUN else tmp_path_factory.mktemp("generated"))


# The kept seeds come first, so that the search knows the kinds that they still show.
@pytest.mark.on_demand("name", kept(sharded=False))
def test_seed(device, notes, name):
    check_seed(device, notes, name)


@pytest.mark.multi_device
@pytest.mark.on_demand("name", kept(sharded=True))
def test_sharded_seed(device, notes, name):
    check_seed(device, notes, name)


@pytest.mark.parametrize("part", PARTS[False])
def test_search(backend, device, notes, add_case, part):
    run_part(backend, device, notes, add_case, part, sharded=False)


@pytest.mark.multi_device
@pytest.mark.parametrize("part", PARTS[True])
def test_sharded_search(backend, device, notes, add_case, part):
    run_part(backend, device, notes, add_case, part, sharded=True)


def run_part(backend, device, notes, add_case, part, sharded):
    def report(name):
        KEPT.add(name, notes.get(name)[0])  # now, since the run may end before the case runs
        add_case(test_sharded_seed if is_sharded(parse(name)[1]) else test_seed, name)

    seeds = search.seeds(str(backend.seed or os.environ.get("HARNESS_DRAW", "")), part, sharded)
    every = bool(os.environ.get("HARNESS_OLD_STACK"))
    tally = search.search(device, seeds, PARTS[sharded][part], notes, report, every)
    file = notes.folder / f"search-{'sharded-' * sharded}{part}.json"
    write(file, json.dumps(vars(tally), indent=1, sort_keys=True))
    assert tally.judged, f"none of {tally.programs} programs had a result that could be checked"


def check_seed(device, notes, name):
    __tracebackhide__ = True
    if not parse(name):
        pytest.fail(f"'{name}' is no seed. They look like {name_of(123)}.", pytrace=False)
    noted, reported = notes.get(name)
    # What the search saw is the first attempt. The harness's retry then runs the program again.
    finding = noted if noted and not reported else failure(device, name, noted)
    if finding:
        notes.add(name, finding, reported=True)
        KEPT.add(name, finding)
        raise_for(finding)
    elif not noted:
        KEPT.drop(name)


def failure(device, name, noted):
    version, seed = parse(name)
    old = KEPT.get(name)
    if version == VERSION:
        program = generate(seed)
        trial = fails_afresh(device, program)
        finding = trial and (noted or investigate(device, program, trial))
        # Shrinking may end elsewhere tonight, but tickets and known failures go by the kind.
        same = finding and old and old.kind.startswith(f"{trial.symptom} in ")
        return replace(finding, kind=old.kind) if same else finding
    if old is None:
        pytest.skip(f"This release's generator is v{VERSION}, and no script is kept for {name}.")
    trial = script_fails(device, old.script)
    return trial and replace(old, detail=trial.detail, output=trial.output)
