"""The searches behind `explain` and `bisect`, on made-up faults."""

from hypothesis import given
from hypothesis import strategies as st

from harness.diagnose.bisect.search import find_steps
from harness.diagnose.explain.group_search import curing_sets

SOME = st.sets(st.integers(0, 39), max_size=3)


def searched(cures, needed=frozenset()):
    tried = []

    def effect(group):
        tried.append(group)
        if needed & set(group):
            return "other"
        return "cured" if any(cure <= set(group) for cure in cures) else "same"

    return [set(found) for found in curing_sets(range(40), effect)], len(tried)


@given(SOME, SOME)
def test_every_single_cure_is_found_beside_settings_that_break_something(cures, needed):
    found, trials = searched([{cure} for cure in cures], needed)
    assert found == [{cure} for cure in sorted(cures - needed)]
    assert trials <= 1 + 12 * len(cures | needed)


@given(st.sets(st.integers(0, 39), min_size=2, max_size=3))
def test_settings_that_cure_only_together_are_found_without_others(together):
    assert searched([together])[0] == [together]


@given(st.sets(st.integers(1, 39), min_size=1, max_size=2), SOME)
def test_each_step_is_found_or_bracketed_by_what_is_untestable(steps, untestable):
    untestable -= {0, 39}

    def worsened(good, bad):
        return None if bad in untestable else any(good < step <= bad for step in steps)

    found = find_steps(40, worsened)
    assert all(sum(good < step <= bad for good, bad in found) == 1 for step in steps)
    assert all(worsened(good, bad) and {*range(good + 1, bad)} <= untestable for good, bad in found)


def test_a_yanked_release_is_tried_only_in_the_last_gap():
    tried = []

    def worsened(good, bad):
        tried.append(bad)
        return good < 5 <= bad

    assert find_steps(20, worsened, {5, 10}) == [(4, 5)] and 10 not in tried
