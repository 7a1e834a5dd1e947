"""Every table of `harness history`. Each is also a CSV file."""

from collections import defaultdict
from dataclasses import dataclass
from typing import get_args

import pandas as pd

from harness.history.archive import MACHINE, Archive, by_machine, date_of, is_recent, machine_of
from harness.history.index import RunSummary
from harness.history.trends import SERIES, against_other_nodes, nodes, speed_ups, trends
from harness.results.changes import stack_changes
from harness.results.run import FAILING
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Outcome

_OUTCOMES = list(get_args(Outcome))
_RUN = ["run", "date", *MACHINE]
_TIMING = ["id", "seconds", "cores", "baseline", "threshold", "verdict", "node", "device", "method"]
_TEST = ["id", "now", "first_failing", "last_good", "runs", "failures", "flakes", "flake_rate"]


@dataclass(frozen=True)
class HistoryTables:
    over: str
    """The machine that speed-ups are over, or ''."""
    runs: pd.DataFrame
    timings: pd.DataFrame
    trends: pd.DataFrame
    nodes: pd.DataFrame
    benchmark_nodes: pd.DataFrame
    tests: pd.DataFrame
    suites: pd.DataFrame
    files: pd.DataFrame
    latest_files: pd.DataFrame
    primitives: pd.DataFrame


def history_tables(archive: Archive, text: str, over: str) -> HistoryTables:
    """Build every table. `text` filters by id, in any case; `over` is the speed-ups' backend."""
    runs = _runs(archive.summaries)
    timings = _of_every_run(runs, [summary.timings for summary in archive.summaries], _TIMING)
    timings = _containing(timings.astype({"seconds": float, "baseline": float}), "id", text)
    backends = list(timings["backend"].unique())
    over = over or next((b for b in ("cuda", "cpu") if b in backends and len(backends) > 1), "")
    busiest = runs.loc[runs["backend"] == over, MACHINE].value_counts().index
    machine = tuple(busiest[0]) if len(busiest) else ("", "", "")
    timings["speed_up"] = speed_ups(timings, machine)
    latest = timings.groupby(SERIES).tail(1).set_index(SERIES)["speed_up"]
    compared = against_other_nodes(timings)
    counts = [summary.files for summary in archive.summaries]
    every_file = _of_every_run(runs, counts, ["suite", "file", *_OUTCOMES])
    every_file[_OUTCOMES] = every_file[_OUTCOMES].fillna(0).astype(int)
    files = _containing(every_file, "file", text.partition("::")[0])
    return HistoryTables(
        over=over and f"{machine[1]}, stack {machine[2]}",
        runs=runs,
        timings=timings.drop(columns="method"),
        trends=trends(timings).join(latest, on=SERIES),
        nodes=nodes(compared, MACHINE),
        benchmark_nodes=nodes(compared, SERIES),
        tests=_containing(_tests(archive), "id", text),
        suites=_suites(every_file, runs),
        files=files,
        latest_files=_latest_files(files, runs),
        primitives=_primitives(archive),
    )


def _containing(table: pd.DataFrame, column: str, text: str) -> pd.DataFrame:
    wanted = [name for name in table[column].unique() if text.lower() in name.lower()]
    return table[table[column].isin(wanted)].reset_index(drop=True)


def _runs(summaries: list[RunSummary]) -> pd.DataFrame:
    """A row for each summary, in their order. Other tables' `number` is its index."""
    last: dict[tuple[str, ...], Fingerprint] = {}
    rows = []
    for past in (summary.past for summary in summaries):
        run, stack, machine = past.head, past.head.stack, machine_of(past.head.stack)
        before = last.get(machine, stack)
        same_jax = before.packages.get("jax") == stack.packages.get("jax")
        last[machine] = stack
        rows.append(
            dict(
                zip(_RUN, (past.folder.name, date_of(past), *machine), strict=True),
                targets=run.series.tier,
                whole=run.is_whole and not run.rotates,
                verdict=run.verdict,
                changes="; ".join(stack_changes(before, stack)),
                new_driver_or_jax=before.driver != stack.driver or not same_jax,
            )
        )
    return pd.DataFrame(rows)


def _of_every_run(
    runs: pd.DataFrame, parts: list[list[dict[str, object]]], columns: list[str]
) -> pd.DataFrame:
    """Join the rows that each run has in `parts`, and add their run, date and machine."""
    table = pd.DataFrame([row for rows in parts for row in rows], columns=columns)
    owners = runs.loc[runs.index.repeat([len(rows) for rows in parts]), _RUN]
    return pd.concat([owners.rename_axis("number").reset_index(), table], axis=1)


def _tests(archive: Archive) -> pd.DataFrame:
    """The failing tests come first, and those that are gone last."""

    def name(summary: RunSummary | None) -> str:
        return summary.past.folder.name if summary else ""

    rows = [
        (
            *machine_of(test.latest.past.head.stack),
            *(test.id, test.now, name(test.first_failing), name(test.last_good)),
            *(test.runs, test.failures, test.flakes, test.flakes / max(test.runs, 1)),
        )
        for test in archive.tests
    ]
    table = pd.DataFrame(rows, columns=[*MACHINE, *_TEST])
    table = table.assign(rank=(table["now"] == "gone").astype(int) - table["now"].isin(FAILING))
    table = table.sort_values(["rank", "flake_rate", "id"], ascending=[True, False, True])
    return table.drop(columns="rank")


def _suites(files: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Outcome counts for each suite in each complete, unfiltered run."""
    counts = files.groupby(["number", "suite"])[_OUTCOMES].sum().reset_index("suite")
    whole = runs.loc[runs["whole"], [*_RUN, "targets"]]
    return whole.join(counts, how="inner").reset_index(drop=True)


def _latest_files(files: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Each file's counts in a tier's last complete run, and the passes gained since its first."""
    keys = [*MACHINE, "targets"]
    whole = files.join(runs.loc[runs["whole"], "targets"], on="number", how="inner")
    numbers = runs[runs["whole"]].reset_index().groupby(keys)["index"]
    first, last = (
        whole[whole["number"].isin(ends)].set_index([*keys, "suite", "file"])[_OUTCOMES]
        for ends in (numbers.min(), numbers.max())
    )
    last = last.reindex(last.index.union(first.index), fill_value=0)
    gained = last["passed"] - first["passed"].reindex(last.index, fill_value=0)
    return last.assign(gained=gained).reset_index()


def _primitives(archive: Archive) -> pd.DataFrame:
    """A row for each primitive, with the dtypes that a machine's recent runs compiled it at."""
    rows = []
    for machine, runs in by_machine(archive.summaries).items():
        compiled: dict[str, set[str]] = defaultdict(set)
        for run in (run for run in runs if is_recent(run.past, runs[-1].past)):
            for name, dtypes in run.primitives.items():
                compiled[name].update(dtypes)
        rows += [(*machine, name, " ".join(sorted(compiled[name]))) for name in sorted(compiled)]
    return pd.DataFrame(rows, columns=[*MACHINE, "primitive", "dtypes"])
