"""How a search's time is divided, and what a part reports."""

import pytest

from suites.generated import parts
from suites.generated.findings import Finding
from suites.generated.store import Notes


@pytest.mark.parametrize("setting", [None, "", " 600 ", "45", "0.5", "3601"])
def test_the_parts_add_up_to_the_time(setting):
    seconds = [s for name in parts.SHARES for s in parts.parts(setting, name).values()]
    assert sum(seconds) == pytest.approx(float(setting or 600)) and max(seconds) <= 60


def test_the_default_time_has_every_part_that_it_ever_had():
    assert len(parts.parts(None, "unsharded")) >= 9


@pytest.mark.parametrize("setting", ["0", "-5", "ten", "nan", "inf", "1e12"])
def test_a_time_that_makes_no_sense_is_refused(setting):
    with pytest.raises(ValueError, match=f"HARNESS_SEARCH_SECONDS is '{setting}'"):
        parts.parts(setting, "sharded")


@pytest.mark.parametrize(("every", "reported"), [(False, "00"), (True, "01")])
def test_further_seeds_of_a_kind_are_reported_only_for_an_old_stack_to_try(
    tmp_path, every, reported
):
    names = []
    part = parts.Part(1, Notes(tmp_path), names.append, for_old_stack=every)
    for seed in range(3):
        part.found(f"v3-{seed}", Finding("crash in sum", "", ""), most_alike=2)
    assert names[:2] == [f"v3-{seed}" for seed in reported] and "v3-2" not in names


def test_a_finding_outlives_a_device_that_does_not_start_again(tmp_path):
    notes, names = Notes(tmp_path), []
    shrinking = parts.Part(1, notes, names.append).shrinking(
        "v3-0", Finding("crash in cos", "", "")
    )
    with pytest.raises(RuntimeError, match="no device"), shrinking:
        raise RuntimeError("no device")
    assert notes.identities() == {"crash in cos": "v3-0"} and names == ["v3-0"]
