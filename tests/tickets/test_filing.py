"""`harness tickets`, with the real client, against a loopback Jira."""

import json
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from email.utils import formatdate

import pytest
from filelock import FileLock, Timeout

from benchmarks.nights import simulate
from harness.results.run import Benchmark, Case, load_run, save_run
from harness.results.ticket_links import load_links
from tests.tickets.jira_server import SITE, TOKEN
from tests.tickets.team import team_in

BOTH = pytest.mark.parametrize("team", [True, False], ids=["cloud", "dc"], indirect=True)


@pytest.fixture
def team(tmp_path, request):
    with team_in(tmp_path, cloud=getattr(request, "param", True)) as team:
        yield team


def bad(name="a", kernel="sort", outcome="failed", **more):
    message = f"RuntimeError: no kernel for {kernel}"
    return Case(f"t.py::{name}", outcome, message=message, **more)


def good(name="a"):
    return Case(f"t.py::{name}", "passed")


def timing(ratio):
    verdict = "regression" if ratio > 1.05 else "pass"
    return Benchmark("m.py::step", verdict, ratio, ratio - 0.02, ratio + 0.02, threshold=0.05)


def many(number):
    return [bad(f"t{n}", f"op{n}x") for n in range(number)]


def only(team):
    (issue,) = team.jira.issues.values()
    return issue


def writes(team):
    return [request for request in team.jira.requests if not request.startswith("GET")]


def once(team, ending, fault):
    faults = [fault]
    team.jira.fault = lambda request: (
        faults.pop() if faults and request[:4] == "POST" and request.endswith(ending) else None
    )
    return faults


@BOTH
def test_a_ticket_holds_what_an_engineer_needs(team, monkeypatch):
    monkeypatch.setenv("BUILD_URL", "https://me:pw@ci.example.org/job/a|b]/7/")
    team.configure(
        'type = "Task"\ncomponents = "XLA"\nlabels = ["gpu"]\nassignee = "lead"\n'
        'assignees.OPS = "kim"\nfields.customfield_1 = {value = "High"}\n'
        "fields.duedate = 2030-01-02"
    )
    team.run([good()])
    team.run([good()], hardware="Arc", driver={"level-zero": "other hardware"})
    team.run([good()], base="main", driver={"level-zero": "a pull request"})
    team.run([bad(outcome="skipped")], driver={"level-zero": "skipped"})
    (team.run([good()]) / "results.json").write_text("{")
    case = bad(suite="ops", log="a.log", reproduce="harness run t.py::a")
    folder = team.run([case, timing(1.3)], driver={"level-zero": "2"})
    (folder / "a.log").write_text("first\n" + "filler\n" * 9000 + "last\n")
    team.run([good()], driver={"level-zero": "later"})
    assert team.file(folder) == 0
    failure, slower = sorted(team.jira.issues.values(), key=lambda i: i.fields["summary"])
    assert failure.fields["summary"] == "[xpu] RuntimeError: no kernel for sort"
    for text in ("harness run t.py::a", "passed in run night-1,", "level-zero: 1 -> 2", "last\n"):
        assert text in failure.fields["description"]
    assert "[https://ci.example.org/job/a%7Cb%5D/7/]" in failure.fields["description"]
    assert "run time +30.0% (+28.0% to +32.0%)" in slower.fields["description"]
    assert failure.attachments[0][1].count("filler") == 9000
    assert [[*i.fields["assignee"].values()] for i in (failure, slower)] == [["kim"], ["lead"]]
    assert failure.fields["components"] == [{"name": "XLA"}] and "gpu" in failure.fields["labels"]
    assert failure.fields["customfield_1"] == {"value": "High"}
    assert failure.fields["duedate"] == "2030-01-02"
    assert {link.key for link in load_links(folder)} == {"JAX-1", "JAX-2"}


def test_a_cause_seen_again_is_commented_on_only_when_it_changed(team):
    folder = team.run([bad(), bad("b")])
    team.file(folder)
    issue, sent = only(team), writes(team)
    assert team.file(folder) == 0 and writes(team) == sent
    issue.fields["description"] = f"Mine.\n{issue.fields['description']}\nMine too."
    team.night(bad())  # another tier, without b
    text = issue.fields["description"]
    assert text.startswith("Mine.") and text.endswith("too.") and "night-2, started" in text
    assert issue.comments == []
    team.night(bad(), bad("c"))
    (comment,) = only(team).comments
    assert "3 cases now, 2 before" in comment


def test_a_slowdown_is_commented_on_when_it_has_drifted_and_when_it_ends(team):
    team.night(timing(1.0))
    for ratio in (1.2, 1.21, 1.24, 1.28):
        team.night(timing(ratio))
    team.night(Case("m.py::step", "passed"), Benchmark("m.py::step", "inconclusive"))
    (comment,) = only(team).comments
    assert "from 1.200 to 1.280" in comment and "last passed in run night-1," in comment
    team.night(timing(1.0))
    assert "within the threshold" in only(team).comments[1]


@BOTH
def test_a_fix_resolves_and_a_return_reopens(team):
    team.configure('resolve = "closed"')
    for case in (bad(), good(), good(), bad()):
        assert team.night(case) == 0
    assert only(team).moves == ["Close", "Reopen"]
    assert [text[:14] for text in only(team).comments] == ["Every case of ", "This has come "]


def test_only_a_real_pass_of_every_case_is_a_fix(team):
    team.night(bad(), bad("b"))
    team.night(good("b"))
    for outcome in ("skipped", "not-run", "known-failure"):
        team.night(bad(outcome=outcome))
    for elsewhere in ({"backend": "cuda"}, {"hardware": "Arc"}, {"name": "old"}, {"base": "main"}):
        team.night(good(), **elsewhere)
    team.night(bad(outcome="flaky"))
    issue = team.jira.issues["JAX-1"]
    assert issue.comments == []
    team.night(good())
    assert len(issue.comments) == 1 and issue.status == "Open"


def test_a_flaky_test_must_pass_in_several_runs_in_a_row(team):
    team.configure("flaky_passes = 3")
    for case in (bad(outcome="flaky"), good(), good(), bad(outcome="flaky"), good()):
        team.night(case)
    folder = team.run([good()])
    assert [team.file(folder), team.file(folder), only(team).comments] == [0, 0, []]
    team.night(good())
    assert "3 runs in a row" in only(team).comments[0]
    assert "jax-flaky" in only(team).fields["labels"]


@pytest.mark.parametrize("resolution", ["WON\u2019T FIX", "Duplicate"])
def test_a_declined_ticket_stays_closed(team, resolution):
    team.night(bad())
    team.jira.close(only(team), resolution)
    assert [team.night(good()), team.night(bad(), bad("b"))] == [0, 0]
    assert (only(team).status, only(team).comments) == ("Closed", [])


def test_a_ticket_closed_by_hand_is_reopened_only_by_a_run_that_began_later(team):
    team.night(bad())
    folder = team.run([bad()])
    team.jira.close(only(team), "Fixed")
    assert team.file(folder) == 0 and only(team).status == "Closed"
    team.night(bad())
    assert only(team).status == "Open" and "after the ticket was closed" in only(team).comments[0]


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_an_older_run_neither_reopens_nor_resolves(team, lose_ledger):
    team.configure('resolve = "Close"')
    team.night(bad(), bad("b", "fft"))
    older = team.run([bad(), good("b"), bad("c", "new")])
    team.night(good(), bad("b", "fft"))
    before = {key: (issue.status, [*issue.comments]) for key, issue in team.jira.issues.items()}
    if lose_ledger:
        team.ledger.unlink()
    assert team.file(older) == 0
    assert "new" in team.jira.issues.pop("JAX-3").fields["summary"]
    assert before == {key: (i.status, i.comments) for key, i in team.jira.issues.items()}


def test_the_cap_holds_for_one_run_and_later_runs_work_off_the_overflow(team):
    team.configure("max_new = 2")
    folder = team.run(many(5))
    for _ in range(2):
        assert [team.file(folder), team.file(folder), len(team.jira.issues)] == [0, 0, 3]
        team.ledger.unlink()
    overflow = team.jira.issues["JAX-3"]
    assert overflow.fields["description"].count("no kernel for") == 3
    assert [team.night(*many(5)), team.night(*many(5)), len(team.jira.issues)] == [0, 0, 6]
    assert "ticket of its own" in overflow.comments[-1]


@pytest.mark.parametrize("fault", ["done drop", "done 500", "drop", "503"])
@pytest.mark.parametrize("ending", [" issue", "comment", "attachments", "transitions"])
def test_no_write_is_lost_or_made_twice(team, ending, fault):
    team.configure('resolve = "Close"')
    team.jira.lag = 1e9
    unused = once(team, ending, fault)
    codes = [team.night(case) for case in (bad(), good(), good())]
    assert not unused and sorted(codes) == [0, 0, 3 if fault == "drop" else 0]
    issue = only(team)
    assert (len(issue.comments), len(issue.attachments), issue.moves) == (1, 1, ["Close"])


def test_a_create_that_jira_finishes_late_is_not_sent_again(team):
    folder = team.run([bad()])
    once(team, " issue", "504")
    assert [team.file(folder), team.file(folder), writes(team)] == [3, 3, ["POST issue"]]
    team.jira.add({"labels": ["jax-harness-jax", f"jax-cause-{load_links(folder)[0].cause}"]})
    assert team.file(folder) == 0 and len(only(team).attachments) == 1


@BOTH
def test_a_lost_ledger_is_rebuilt_across_pages_and_search_lag(team):
    team.night(*many(7))
    for _ in range(30):
        team.jira.add({})
    team.jira.lag = 3600
    folder = team.run(many(9))
    team.file(folder)
    team.ledger.unlink()
    sent = writes(team)
    assert team.file(folder) == 0 and writes(team) == sent
    shutil.rmtree(team.root / "runs")
    team.night(*(good(f"t{n}") for n in range(9)))
    assert sum(len(issue.comments) for issue in team.jira.issues.values()) == 9


def test_a_cause_too_big_for_its_property_is_not_fixed_on_part_of_its_cases(team):
    names = [random.Random(n).randbytes(30).hex() for n in range(1500)]
    assert team.night(*map(bad, names)) == 0
    team.ledger.unlink()
    assert team.night(good(names[0])) == 0 and only(team).comments == []


def test_what_an_outage_held_back_goes_out_with_a_run_that_has_no_failure(team):
    team.jira.fault = lambda request: "503"
    first, pruned = team.run([bad()]), team.run([bad("b", "fft")])
    assert [team.file(first), team.file(pruned)] == [3, 3] and "left for 2 tickets" in team.said
    shutil.rmtree(pruned)
    team.jira.fault = lambda request: None
    assert team.night() == 0 and len(team.jira.issues) == 2
    assert load_links(first)[0].url == f"{team.jira.url}/browse/JAX-1"


def test_a_jira_that_refuses_connections_leaves_work_for_later(team):
    team.jira.stop()
    assert team.night(bad()) == 3 and "no connection" in team.said


def test_retry_after_is_obeyed_as_seconds_or_as_a_date(team):
    once(team, " issue", "429")
    assert team.night(bad()) == 0 and team.jira.clock.slept == [7]
    folder = team.run(many(3))
    team.jira.retry_after = formatdate(team.jira.clock.now + 3600, usegmt=True)
    once(team, " issue", "429")
    assert team.file(folder) == 3 and team.jira.requests[-1] == "POST issue"
    assert "3600 s" in team.said and len(team.jira.issues) == 1


def test_two_commands_at_once_file_one_ticket(team):
    command = [sys.executable, "-m", "harness", "tickets", team.run([bad()])]
    command += ["--config", team.root / "harness.toml"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert len(only(team).attachments) == 1


def test_the_ledger_stays_locked_while_jira_is_asked_and_told(team):
    free = []

    def try_the_lock(request):
        with (
            suppress(Timeout),
            FileLock(team.ledger.with_name(".jira-ledger.json.lock"), timeout=0),
        ):
            free.append(request)

    team.jira.fault = try_the_lock
    assert team.night(bad()) == 0 and free == []


def test_a_deleted_ticket_is_filed_again(team):
    team.night(bad())
    team.jira.issues.clear()
    assert team.night(bad()) == 0 and only(team).key == "JAX-2" and "deleted" in team.said


@BOTH
@pytest.mark.parametrize("token", ["", "wrong-token", "two\nlines"])
def test_a_wrong_token_is_named_and_nothing_is_lost(team, monkeypatch, token):
    monkeypatch.setenv("JIRA_TOKEN", token)
    assert team.night(bad()) == 2 and "JIRA_TOKEN" in team.said and "wrong-" not in team.said
    monkeypatch.setenv("JIRA_TOKEN", f"{TOKEN}\n")
    assert team.night() == 0 and only(team)


@BOTH
def test_somebody_elses_hidden_issue_stops_no_ticket(team):
    team.jira.hidden.add(team.jira.add({}).key)
    assert team.night(bad()) == 0
    assert list(team.jira.issues) == ["JAX-1", "JAX-2"]


def test_the_missing_routines_of_one_library_share_a_ticket(team):
    def lacks(call):
        message = f"JaxRuntimeError: NOT_FOUND: No FFI handler registered for {call} on Host"
        return Case(f"t.py::{call}", "failed", message=message)

    team.night(lacks("lapack_spotrf_ffi"), lacks("lapack_sgetrf_ffi"), lacks("py_callback"))
    team.night(lacks("lapack_dsyevd_ffi"), lacks("py_callback"))
    titles = [issue.fields["summary"] for issue in team.jira.issues.values()]
    assert len(titles) == 2 and "[xpu] The backend lacks 2 routines of lapack" in titles


def test_calls_go_to_the_gateway_and_links_to_the_site(team):
    team.jira.url = team.jira.url.replace("/jira", "/ex/jira/a1-b2")
    team.configure()
    assert team.file(folder := team.run([bad()])) == 0
    assert [link.url for link in load_links(folder)] == [f"{SITE}/browse/JAX-1"]


def test_cloud_needs_a_user(team, monkeypatch):
    monkeypatch.delenv("JIRA_USER")
    assert team.night(bad()) == 2 and "Set JIRA_USER" in team.said


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"JAX"', '"NOPE"', "no project NOPE"),
        ('"JAX"', "'JAX\" OR 1'", "jira.project must be the key"),
        ('project = "JAX"', "", "jira.project is missing"),
        ('/jira"', '/wiki"', "jira.url"),
        ("//", "//me:hunter2@", "no password"),
        ("[jira]", '[jira]\ntype = "Epic"', "jira.type"),
        ("[jira]", '[jira]\nlabels = ["a b"]', "no space"),
        ("[jira]", '[jira]\nassignees.opps = "kim"', "Did you mean 'ops'"),
        ("[jira]", '[jira]\nfields.Labels = ["a"]', "the harness fills"),
    ],
)
def test_a_wrong_setting_is_named_and_can_be_put_right(team, old, new, named):
    file, folder = team.root / "harness.toml", team.run([bad()])
    file.write_text(file.read_text().replace(old, new))
    assert team.file(folder) == 2 and named in team.said and "hunter2" not in team.said
    team.configure()
    assert team.file(folder) == 0 and only(team)


def test_a_required_field_and_a_wrong_transition_are_named(team):
    team.jira.required = ["customfield_7"]
    assert team.night(bad()) == 2
    assert "Severity is required" in team.said and "jira.fields.customfield_7" in team.said
    team.configure('fields.customfield_7 = "S2"\nresolve = "Clsoe"')
    assert team.night(good()) == 2 and "jira.resolve. Did you mean 'Close'?" in team.said
    team.configure("resolve = 21")
    assert team.night() == 0 and (only(team).resolution, len(only(team).comments)) == ("Fixed", 1)


def test_a_site_with_small_limits_still_gets_the_ticket(team):
    team.jira.max_text, team.jira.max_attachment = 4000, 10
    cases = [Case(f"t.py::a[{n}]", "failed", message="😀 long " * 900) for n in range(3)]
    assert [team.night(*cases[:2]), team.night(*cases)] == [0, 0] and "too large" in team.said
    assert len(only(team).comments) == 1 and "night-2" in only(team).fields["description"]


def test_no_secret_and_no_file_outside_the_run_is_published(team):
    (team.root / "private").write_text("private words")
    folder = team.run([bad(TOKEN, TOKEN, log="a.log"), bad("b", log="../../private")])
    (folder / "a.log").write_text(f"JIRA_TOKEN={TOKEN}")
    assert team.file(folder) == 0
    sent = repr(team.jira.issues) + team.ledger.read_text() + (folder / "tickets.json").read_text()
    assert "JIRA_TOKEN=****" in sent and TOKEN[:8] not in sent and "private words" not in sent


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"format": 1, "ur', "is damaged"),
        ('{"format": 1, "url": "", "project": "", "causes": {"a": {}}}', "is damaged"),
        ('{"format": 2}', "Upgrade the harness"),
    ],
)
def test_a_ledger_that_cannot_be_trusted_is_refused_and_kept(team, text, named):
    team.configure('ledger = "kept.json"')
    (team.root / "kept.json").write_text(text)
    assert team.night(bad()) == 2 and named in team.said
    assert (team.root / "kept.json").read_text() == text and not team.jira.requests


def test_a_ledger_is_not_used_for_another_project(team):
    team.night(bad())
    team.ledger.write_text(team.ledger.read_text().replace('"JAX"', '"OLD"'))
    assert team.night(bad()) == 2 and "ledger of project OLD" in team.said


def test_a_ticket_keeps_the_stack_change_with_which_its_cause_began(team):
    def changes(*nights):
        for case, version in nights:
            team.night(case, driver={"level-zero": version})
        return only(team).fields["description"]

    assert "level-zero: 1 -> 2" in changes((good(), "1"), (bad(), "2"), (bad(), "3"))
    assert "level-zero: 4 -> 5" in changes((good(), "4"), (bad(), "5"))


def test_a_dry_run_changes_nothing(team):
    team.night(bad())
    folder = team.run([good(), bad("b", "fft")])
    before = writes(team), team.ledger.read_text(), sorted(team.root.rglob("*"))
    assert team.file(folder, "--dry-run") == 0
    assert "JAX-1 would report as passed" in team.said and "(new) would create" in team.said
    assert before == (writes(team), team.ledger.read_text(), sorted(team.root.rglob("*")))


def test_with_no_jira_a_real_run_gets_markdown_whose_command_reproduces_it(project):
    project.write("t/test_a.py", "def test_a(): print('{noformat} ```'); assert 1 == 2")
    done = project.run("t")
    assert project.harness("tickets", done.folder, "--dry-run").code == 0
    assert not (done.folder / "tickets").exists()
    assert project.harness("tickets", done.folder).code == 0
    (ticket,) = json.loads((done.folder / "tickets.json").read_text())["tickets"]
    text = (done.folder / ticket["file"]).read_text()
    assert "assert 1 == 2" in text and "````text" in text
    command = text.partition("## Reproduce\n\n```text\n")[2].partition("\n")[0]
    assert project.shell(command).code == 1


@pytest.mark.slow
def test_twenty_nights_with_an_unreliable_jira_give_one_ticket_for_each_cause(tmp_path):
    totals, problems = simulate(tmp_path, 1, cloud=True)
    assert problems == [] and totals["failed requests"] > totals["requests"] / 6


def test_an_import_error_is_fixed_when_the_files_tests_run_again(team):
    team.night(Case("t.py", "failed", message="ImportError: cannot import name 'fft'"))
    team.night(Case("other.py::a", "passed"))
    assert only(team).comments == []
    team.night(good())
    assert [text[:14] for text in only(team).comments] == ["Every case of "]


def test_a_slow_tier_filed_after_a_later_one_still_adds_its_cases(team):
    weekly = team.run([bad(), bad("big")])
    run = load_run(weekly)
    save_run(replace(run, request=replace(run.request, targets=["weekly"])), weekly)
    team.night(bad())
    team.file(weekly)
    team.night(good())
    assert only(team).comments == []
    team.night(good("big"))
    assert len(only(team).comments) == 1


def test_a_failure_that_was_never_tried_again_gets_no_ticket(team):
    assert team.night(bad(unconfirmed=True)) == 0
    assert not team.jira.issues
