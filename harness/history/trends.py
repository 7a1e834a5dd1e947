"""What benchmarks' timings show over time, across nodes and across backends.

Each run's time counts as one sample, and the gate's intervals say what is slower.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.gate.estimator import SEPARATE_SITTINGS, interval_between
from harness.gate.paired import paired_interval
from harness.gate.statistics import LOOKS, verdict_of
from harness.history.archive import MACHINE, RECENT

SERIES = [*MACHINE, "id", "cores"]
RUNS_AT_EACH_END = 10
NEIGHBOURS = 4


def trends(timings: pd.DataFrame) -> pd.DataFrame:
    """A row for each benchmark: its latest time, and whether it has drifted or stepped."""
    groups = timings.groupby(SERIES, sort=True)
    table = groups.agg(
        runs=("seconds", "size"),
        seconds=("seconds", "last"),
        baseline=("baseline", "last"),
        threshold=("threshold", "last"),
        verdict=("verdict", "last"),
    )
    found = []
    for (_, rows), threshold in zip(groups, table["threshold"], strict=True):
        alike = rows[rows["method"] == rows["method"].iloc[-1]]  # a new method is no step
        ratio, flag, at = movement(alike["seconds"].tolist(), threshold, len(table))
        found.append((ratio, flag, alike["run"].iloc[at] if flag == "step" else ""))
    moved = pd.DataFrame(found, columns=["moved", "flag", "step_at"], index=table.index)
    return table.join(moved).reset_index()


def movement(seconds: Sequence[float], threshold: float, benchmarks: int) -> tuple[float, str, int]:
    """Compare a benchmark's latest times with its first.

    Returns their ratio; `drift` or `step` if that is a regression, otherwise ''; and the index of
    the step. It is a step if over half of the change came between two neighbouring runs.
    """
    size = min(len(seconds) // 2, RUNS_AT_EACH_END)
    if size < LOOKS[0]:
        return math.nan, "", 0
    change = interval_between(seconds[:size], seconds[-size:], benchmarks, SEPARATE_SITTINGS)
    if verdict_of(change, math.log1p(threshold)) != "regression":
        return math.exp(change.estimate), "", 0
    logs = np.log(seconds)
    at = int(np.argmin(np.cumsum(logs - logs.mean())[:-1])) + 1
    jump = np.median(logs[at : at + 3]) - np.median(logs[max(at - 3, 0) : at])
    return math.exp(change.estimate), "step" if jump > change.estimate / 2 else "drift", at


def against_other_nodes(timings: pd.DataFrame) -> pd.DataFrame:
    """Each timing with `ratio`: its time over the median of its neighbours on other devices."""
    series = timings.groupby([*SERIES, "method"]).ngroup()
    place = timings.groupby(["node", "device"]).ngroup()
    own = timings[["date", "seconds"]].assign(place=place)
    others = {}
    for shift in (*range(-NEIGHBOURS, 0), *range(1, NEIGHBOURS + 1)):
        other = own.groupby(series).shift(shift)
        usable = (other["place"] != place) & ((other["date"] - own["date"]).abs() <= RECENT)
        others[shift] = other["seconds"].where(usable)
    compared = pd.DataFrame(others).dropna(how="all")
    return timings.loc[compared.index].assign(ratio=own["seconds"] / compared.median(axis=1))


def nodes(compared: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """How much slower than the others each node's device is. A run is one sample."""
    keys, rows = [*keys, "node", "device"], []
    logs = compared.assign(log=np.log(compared["ratio"]))
    for place, runs in logs.groupby([*keys, "number"])[["log", "threshold"]].mean().groupby(keys):
        change = paired_interval(runs["log"].tolist(), 1)
        bounds, flag = [math.nan, math.nan], ""
        if len(runs) >= LOOKS[0]:
            bounds = [math.exp(change.low), math.exp(change.high)]
            if verdict_of(change, math.log1p(runs["threshold"].mean())) == "regression":
                flag = "slow"
        rows.append((*place, len(runs), math.exp(change.estimate), *bounds, flag))
    return pd.DataFrame(rows, columns=[*keys, "runs", "ratio", "low", "high", "flag"])


def speed_ups(timings: pd.DataFrame, over: tuple[str, ...]) -> "pd.Series[float]":
    """Each timing's speed-up over the nearest timing on machine `over`. NaN on its own backend."""
    unpinned = timings.loc[timings["cores"] == 0, ["date", "id", *MACHINE, "seconds"]]
    there = (unpinned[MACHINE] == list(over)).all(axis=1)
    ours = unpinned[unpinned["backend"] != over[0]]
    near = pd.merge_asof(
        ours[["date", "id"]],
        unpinned[there],
        on="date",
        by="id",
        direction="nearest",
        tolerance=pd.Timedelta(RECENT),
    )
    found = near["seconds"].to_numpy() / ours["seconds"].to_numpy()
    return pd.Series(found, index=ours.index, dtype=float).reindex(timings.index)
