"""`harness history` over made-up runs."""

import csv
import random
from dataclasses import replace

import numpy as np
import pytest

from harness.history.trends import movement
from harness.results.run import Case, Request
from harness.util.cache import default_cache
from tests.made_up import A100, XPU, command, night, saved, timed


@pytest.fixture
def history(tmp_path):
    def call(*arguments):
        code, call.said = command("history", tmp_path, *arguments)
        assert code == 0, call.said
        return lambda name: list(
            csv.DictReader((tmp_path / "history" / f"{name}.csv").open(newline=""))
        )

    return call


def test_a_test_has_its_first_failure_last_pass_and_flake_rate(tmp_path, history):
    stories = {
        "broken": "pfpfsff",
        "mended": "pffpppp",
        "shaky": "pkpkpps",
        "never": "ffffffn",
        "steady": "ppppppp",
    }
    words = {"p": "passed", "f": "failed", "s": "skipped", "k": "flaky", "n": "not-run"}
    for day in range(7):
        cases = [Case(f"t.py::{name}", words[story[day]]) for name, story in stories.items()]
        saved(tmp_path, night(day, cases[:: (-1) ** day]))
    saved(tmp_path, night(7, [Case("t.py::steady", "failed")], base="a pull request's base"))
    columns = "now", "first_failing", "last_good", "runs", "failures"
    rows = {row["id"][6:]: row for row in history()("tests")}
    assert {name: tuple(map(row.get, columns)) for name, row in rows.items()} == {
        "broken": ("failed", "xpu-3", "xpu-2", "6", "4"),
        "mended": ("passed", "xpu-1", "xpu-6", "7", "2"),
        "shaky": ("skipped", "", "xpu-5", "6", "0"),
        "never": ("failed", "xpu-0", "", "6", "6"),
    }
    assert float(rows["shaky"]["flake_rate"]) == pytest.approx(1 / 3)
    assert [row["last_good"] for row in history("-k", "STEADY")("tests")] == ["xpu-6"]
    saved(tmp_path, night(20, [Case("t.py::never", "failed")]))
    assert [row["now"] for row in history()("tests")] == ["failed", "gone", "gone", "gone"]


def test_drift_steps_slow_nodes_and_speed_ups_are_found(tmp_path, history):
    rng = random.Random(0)
    for day in range(60):
        times = {"steady": 1, "drifts": 1.002**day, "steps": 1.2 if day >= 40 else 1}
        items = [timed(name, t * rng.gauss(1, 0.01)) for name, t in times.items()]
        stack = replace(XPU, driver={"level-zero": "1.4" if day >= 40 else "1.3"})
        saved(tmp_path, night(day, items, stack))
        node = f"node{day % 3}"
        item = timed("steady", (2.3 if node == "node2" else 2) * rng.gauss(1, 0.01), node=node)
        saved(tmp_path, night(day, [item], A100))
    table = history()
    trends = {row["id"]: row for row in table("trends") if row["backend"] == "xpu"}
    assert {name: (row["flag"], row["step_at"]) for name, row in trends.items()} == {
        "steady": ("", ""),
        "drifts": ("drift", ""),
        "steps": ("step", "xpu-40"),
    }
    assert float(trends["drifts"]["moved"]) == pytest.approx(1.002**50, abs=0.01)
    assert float(trends["steady"]["speed_up"]) == pytest.approx(2.3, rel=0.05)
    assert [row["node"] for row in table("nodes") if row["flag"]] == ["node2"]
    assert float(table("nodes")[2]["ratio"]) == pytest.approx(1.15, abs=0.01)
    assert [row["node"] for row in table("benchmark-nodes") if row["flag"]] == ["node2"]
    assert [row["run"] for row in table("runs") if row["changes"]] == ["xpu-40"]
    assert "driver level-zero: 1.3 -&gt; 1.4" in (tmp_path / "history/index.html").read_text()
    assert "STEP at xpu-40" in history.said
    assert {row["runs"] for row in history("--since", "2026-02-20")("trends")} == {"10"}


@pytest.mark.parametrize("runs", [10, 30, 365])
def test_a_steady_benchmark_on_an_unsteady_machine_is_seldom_flagged(runs):
    rng, flagged = np.random.default_rng(0), 0
    for _ in range(400):
        drift = np.convolve(rng.normal(0, 0.03, runs + 9), 0.6 ** np.arange(10), "valid")
        outliers = rng.random(runs) < 0.03
        flagged += bool(movement(np.exp(drift + rng.gamma(2, 0.03, runs) + outliers), 0.05, 1)[1])
    assert flagged <= 4
    assert movement(np.linspace(1, 1.04, runs), 0.05, 1)[1] == ""


def test_coverage_is_counted_by_suite_file_and_primitive(tmp_path, history):
    for day, last in enumerate(["passed", "skipped"]):
        outcomes = {"a.py::x": "passed", "a.py::y": "known-failure", "b.py::z": last}
        cases = [Case(name, outcome, suite="ops") for name, outcome in outcomes.items()]
        primitives = {"sin": [f"float{16 << day}"], "cos": []}
        saved(tmp_path, night(day, cases, primitives=primitives))
    saved(tmp_path, night(2, cases[:1], request=Request(["nightly"], keyword="x")))
    table = history()
    counts = [(row["passed"], row["skipped"], row["known-failure"]) for row in table("suites")]
    assert counts == [("2", "0", "1"), ("1", "1", "1")]
    assert [row["skipped"] for row in table("files") if row["file"] == "b.py"] == ["0", "1"]
    reached = {row["primitive"]: row["dtypes"] for row in table("primitives")}
    assert reached == {"cos": "", "sin": "float16 float32"}
    assert "compiled 1 of 2 primitives, at 2 of 15 dtypes" in history.said


def test_the_folders_are_the_truth_and_a_damaged_one_is_named(tmp_path, history):
    folders = [saved(tmp_path, night(day, [Case("t.py::a", "failed")])) for day in range(4)]
    first = history()("tests")
    (index,) = default_cache().glob("*.sqlite")
    assert history()("tests") == first
    for damage in (index.read_bytes()[:5000], b"7\n"):
        index.write_bytes(damage)
        assert history()("tests") == first
    saved(tmp_path, night(3, [Case("t.py::a", "passed")]))
    (folders[1] / "results.json").write_text((folders[1] / "results.json").read_text()[:-20])
    (row,) = history()("tests")
    assert (row["now"], row["runs"]) == ("passed", "3")
    assert "Passed over xpu-1: " in history.said


def test_names_stay_text_in_csv(tmp_path, history):
    names = ["=cmd|' /C calc'!A0", '@a,"b"\n', "-1+1", "\ud800"]
    saved(tmp_path, night(0, [Case(name, "failed") for name in names]))
    found = {row["id"] for row in history()("tests")}
    assert found == {*(f"'{name}" for name in names[:3]), "\\ud800"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--since", "last week"], "a day like 2026-01-31"),
        (["--since", "2030-01-01"], "no finished runs that match"),
        (["--over", "cuda"], "No run is on cuda"),
        (["--backend", "xpo"], "Did you mean 'xpu'"),
    ],
)
def test_wrong_arguments_are_named(tmp_path, arguments, words):
    saved(tmp_path, night(0, []))
    code, said = command("history", tmp_path, *arguments)
    assert code == 2 and words in said


def test_a_speed_up_is_over_one_machine_and_never_stale(tmp_path, history):
    for day, seconds, stack in [(0, 2, A100), (1, 2, A100), (2, 20, replace(A100, hardware="T4"))]:
        saved(tmp_path, night(day, [timed("b", seconds)], stack))
    for day, expected in [(3, "2.0"), (60, "")]:
        saved(tmp_path, night(day, [timed("b", 1)]))
        assert history()("trends")[-1]["speed_up"] == expected


def test_a_step_of_a_tenth_shows_through_the_noise_between_nights():
    rng = random.Random(0)

    def flagged(step):
        series = ([rng.gauss(1, 0.03) * step ** (n >= 10) for n in range(20)] for _ in range(100))
        return sum(bool(movement(seconds, 0.05, 1)[1]) for seconds in series)

    assert flagged(1.1) >= 90 and flagged(1.0) <= 1
