"""The headline of `harness history`, and what the page links."""

import re
from dataclasses import replace
from urllib.parse import unquote

import pytest

from harness.results.explanation import Explanation
from harness.results.run import Case, Request, SuiteRecord, Waiver
from harness.results.ticket_links import TicketLink, save_links
from tests.made_up import A100, XPU, command, night, saved, timed

NEW = replace(XPU, name="new")
UPGRADE = {"request": Request(["weekly"], role="upgrade")}
WAIVER = Waiver("Ada", "the fix is due", "2026-01-03")
BROKEN = Case("t.py::a", "failed", message="OSError: no")
WARNED = "PASS, WITH WARNINGS"
SUITES = [SuiteRecord("mine", ["t.py"])]


def slow(ratio, verdict, **more):
    return timed("b", ratio, verdict=verdict, ratio=ratio, **more)


STORIES = {
    "all is well": ([night(1, [timed("b", 1.3)])], "PASS", ""),
    "a failure": ([night(1, [BROKEN], verdict="fail")], "FAIL", "1 failing test"),
    "a failure that was mended": (
        [night(1, [BROKEN], verdict="fail"), night(2, [Case("t.py::a", "passed")])],
        "PASS",
        "",
    ),
    "a green run of other tests hides no failure": (
        [night(1, [BROKEN], verdict="fail"), night(2, [])],
        "FAIL",
        "1 failing test",
    ),
    "a paired regression": ([night(1, [slow(24, "regression", method="paired")])], "FAIL", "24.0x"),
    "an inconclusive timing ends no regression": (
        [night(1, [slow(1.2, "regression")]), night(2, [slow(1.1, "inconclusive")])],
        "FAIL",
        "Regression on xpu: +20.0% in b",
    ),
    "a pass does": ([night(1, [slow(9, "regression")]), night(2, [slow(1, "pass")])], "PASS", ""),
    "an advisory one": ([night(1, [slow(24, "regression", advisory=True)])], WARNED, "24.0x"),
    "a timing that no gate judged": ([night(1, [timed("b", 24, verdict="new")])], "PASS", ""),
    "a rejected upgrade": (
        [night(1, [slow(24, "regression")], NEW, verdict="fail", **UPGRADE)],
        WARNED,
        "'new' on xpu was rejected on 2026-01-02. The worst slowdown is 24.0x",
    ),
    "a waived upgrade": (
        [night(1, [], NEW, verdict="undecided", waiver=WAIVER, **UPGRADE)],
        WARNED,
        "was left undecided on 2026-01-02. Ada waived that",
    ),
    "an upgrade that was accepted at last": (
        [night(1, [], NEW, verdict="fail", **UPGRADE), night(2, [], NEW, **UPGRADE)],
        "PASS",
        "",
    ),
    "a backend that did not start": (
        [night(1, [], replace(XPU, hardware=""), verdict="undecided", reasons=["No device."])],
        "UNDECIDED",
        "nightly on xpu is undecided. No device.",
    ),
    "and started again": (
        [night(1, [], replace(XPU, hardware=""), verdict="undecided"), night(2, [])],
        "PASS",
        "",
    ),
    "a filtered run clears no tier": (
        [
            night(1, [], verdict="undecided"),
            night(2, [], request=Request(["nightly"], keyword="a")),
        ],
        "UNDECIDED",
        "nightly on xpu",
    ),
    "a tier clears a run of one of its files": (
        [
            night(1, [], verdict="undecided", suites=SUITES, request=Request(["t.py"])),
            night(2, [], suites=SUITES),
        ],
        "PASS",
        "",
    ),
    "a backend that no longer runs": ([night(20, [], A100)], "PASS", "xpu last ran on 2026-01-01"),
}


@pytest.mark.parametrize("story", STORIES)
def test_the_headline(tmp_path, story):
    runs, answer, words = STORIES[story]
    for run in (night(0, [timed("b", 1)]), *runs):
        saved(tmp_path, run)
    code, said = command("history", tmp_path)
    first, _, reasons = said.partition("\n\n")[0].partition("\n")
    assert code == 0 and first.partition(", as of")[0] == answer
    assert words in reasons and bool(words) == bool(reasons)


def test_an_open_fault_links_its_report_cause_sign_off_and_ticket(tmp_path):
    main, out = tmp_path / "branches" / "a #1", tmp_path / "page"
    explained = replace(
        BROKEN, cause=Explanation("The pass algsimp does it.", script="explain/a.py")
    )
    waived = night(0, [BROKEN], NEW, verdict="fail", waiver=WAIVER, **UPGRADE)
    upgrade = saved(tmp_path / "upgrades", waived)
    first, latest = (saved(main, night(d, [c])) for d, c in ((1, explained), (2, BROKEN)))
    (first / "explain").mkdir()
    wanted = {latest / "report.html", first / "explain/a.py", upgrade / "sign-off.md"}
    for file in wanted:
        file.touch()
    url = "https://jira.example.org/browse/JAX-7"
    save_links([TicketLink("c", "failure", "", "JAX-7", url, cases=[BROKEN.id])], first)
    assert command("history", main, "--out", out, "-k", "other")[1].startswith("FAIL")
    page = (out / "index.html").read_text()
    faults = page.partition('id="open"')[2].partition("<h2>")[0]
    links = set(re.findall(r'href="([^"#]*)', faults))
    assert {(out / unquote(link)).resolve() for link in links - {url}} == wanted and url in links
    assert "algsimp" in faults and "REJECT, WAIVED" in faults and "ACCEPT" not in page
