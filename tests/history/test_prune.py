"""`harness prune` over made-up runs and wheels."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from harness.gate.baseline import BaselineEntry, Recording, update_baseline
from harness.history.store import stamp_of
from harness.jenkins.wheels import SavedWheels
from harness.results.run import Request, load_run
from harness.tickets.ledger import Ledger, LedgerEntry, save_ledger
from harness.util.files import write_json, write_text
from tests.made_up import XPU, command, night, saved, timed

MAIN = Path("history/branches/main")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CHANGE_ID", raising=False)


def ago(days):
    return (datetime.now(timezone.utc) - timedelta(days=days)).isoformat()


def run(days, where=MAIN, **more):
    made = night(0, [], replace(XPU, installed={"a.whl": str(days)}), **more)
    return saved(where, replace(made, id=str(days), started=ago(days)))


def wheels(days):
    kept = SavedWheels(commit="abc1234", date=ago(days), wheels={"a.whl": str(days)})
    write_json(MAIN / f"wheels/xpu/{days}/wheels.json", kept)
    write_text(MAIN / f"wheels/xpu/{days}/a.whl", "")


def left(pattern):
    return sorted(int(path.parent.name) for path in Path().glob(f"history/**/{pattern}"))


def test_what_is_old_goes_unless_history_a_baseline_or_a_ticket_needs_it():
    stamps = {}
    for days in range(500, 510):
        made = run(days, verdict="pass" if days > 501 else "fail")
        stamps[days] = stamp_of(load_run(made), made)
        for name in ("logs/a-0123abcd-1.log", "generated/v3-12.py", "generated/search-0.json"):
            write_text(made / name, "")
    for days in (40, 41, 503, 504, 507, 509):
        wheels(days)
    run(399, request=Request(["weekly"]))
    run(398, request=Request(["weekly"]))
    run(600, Path("history/upgrades"), request=Request(["weekly"], role="upgrade"))
    for days in (29, 31):
        run(days, Path("history/pull-requests/7"), request=Request(["preci"], pull_request=True))
    causes = {
        "open": LedgerEntry("xpu", "failure", stamps[504], stamps[500], {"here": {"a": 1}}),
        "fixed": LedgerEntry("xpu", "failure", stamps[507], stamps[506]),
    }
    save_ledger(Ledger(url="", project="", causes=causes), MAIN / "jira-ledger.json")
    recording = Recording("", "", load_run(MAIN / "509").stack)
    entries = {"b": BaselineEntry("509", timed("b", 1, 1, 1).samples)}
    update_baseline(Path("baselines/x.json"), "509", recording, lambda _: entries, max)
    before = set(Path().rglob("*"))
    code, said = command("prune", "history", "--dry-run")
    assert code == 0 and "Would remove 6 runs and the wheels of 3 builds" in said
    assert set(Path().rglob("*")) == before
    assert command("prune", "history")[1] == said.replace("Would remove", "Removed")
    assert left("results.json") == [29, 398, 399, 500, 502, 504, 505, 509, 600]
    assert left("a.whl") == [40, 504, 509] and not (MAIN / "501").exists()
    assert command("prune", "history", "--days", "100")[0] == 0 and not (MAIN / "399").exists()


def test_nothing_goes_that_is_not_the_harnesss_own_or_this_projects():
    run(1)
    wheels(1)
    write_text(run(500) / "notes.txt", "mine")
    write_text(run(501) / "journal.jsonl", "resumed today")
    run(502, request=Request(["nightly"], project=["name other"]))
    write_text(MAIN / "503/results.json", '{"of": "another tool"}')
    (MAIN / "504").symlink_to(run(504, Path("elsewhere")).absolute())
    (MAIN / "link").symlink_to(Path("elsewhere").absolute())
    for days in (505, 506):
        run(days, Path("history/checkout/samples"))
    write_text(Path("history/checkout/.git"), "")
    wheels(507)
    write_text(MAIN / "wheels/xpu/507/mine.whl", "")
    (run(508) / "logs").symlink_to(Path("elsewhere").absolute())
    inside = ("logs/mine.log", "figures/notes.txt", "explain/fix.py", "old/workers/0001/core")
    for days, name in enumerate(inside, 510):
        write_text(run(days) / name, "mine")
    before = set(Path().rglob("*"))
    code, said = command("prune", "history")
    assert code == 0 and set(Path().rglob("*")) == before
    assert "500: it holds notes.txt, which the harness did not write" in said


def test_nothing_goes_if_it_is_unclear_what_is_needed(monkeypatch):
    run(1)
    old = run(500)
    write_text(MAIN / "jira-ledger.json", "{")
    for given, words in (("history", "is damaged"), (old, "is one run"), ("no", "is no folder")):
        code, said = command("prune", given)
        assert code == 2 and words in said
    (MAIN / "jira-ledger.json").unlink()
    monkeypatch.setenv("CHANGE_ID", "7")
    assert command("prune", "history")[0] == 2 and old.exists()
