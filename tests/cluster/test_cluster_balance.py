"""Tests are divided by how long they took before."""

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.split import excess
from harness.history.store import History, Query
from harness.results.run import Case, Request, Run, SuiteRecord, save_run
from harness.runner.balance import Durations, divide, past_durations
from harness.shared.fingerprint import Fingerprint


def test_30000_tests_over_48_devices_end_within_a_tenth_of_the_ideal():
    assert excess(seed=0, mean=2, start=5, history=True) < 0.1


@settings(max_examples=50)
@given(st.lists(st.lists(st.floats(0, 1e4), min_size=1, max_size=30)), st.integers(1, 50))
def test_each_test_is_in_one_piece_with_its_own_neighbours(times, workers):
    groups = [[f"{g}.py::{n:02}" for n in range(len(row))] for g, row in enumerate(times)]
    past = {f"{g}.py::{n:02}": s for g, row in enumerate(times) for n, s in enumerate(row)}
    pieces = divide(groups, workers, Durations(past))
    assert [test for piece in sorted(pieces) for test in piece] == sorted(past)
    assert all(len({test.partition("::")[0] for test in piece}) == 1 for piece in pieces)


def test_durations_come_from_the_latest_runs_on_the_same_backend(tmp_path):
    def save(day, backend, keyword, **seconds):
        run = Run(
            verdict="pass",
            started=f"2027-01-{day:02}T00:00:00Z",
            request=Request(["s"], keyword=keyword),
            stack=Fingerprint(backend=backend),
            suites=[SuiteRecord("s", ["tests"])],
            benchmarks=[],
            cases=[Case(name, "passed", value) for name, value in seconds.items()],
        )
        save_run(run, tmp_path / str(day))

    save(1, "xpu", "", a=1, b=1, gone=100)
    save(2, "xpu", "", a=2, b=4)
    for day in range(3, 10):
        save(day, "xpu", "a", a=day - 1)
    save(10, "cpu", "", a=50, b=50)
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "results.json").write_text("{")
    durations = past_durations(History(tmp_path), Query("xpu"), ["s"])
    assert [durations.of_tests([name]) for name in ("a", "b", "gone")] == [8, 4, 6]
