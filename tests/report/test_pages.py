"""The pages in Chromium, from a file and under Jenkins's default Content-Security-Policy."""

import functools
import os
import re
import shutil
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from benchmarks.year import busy_night
from harness.report.run_page import write_report
from harness.results.run import Benchmark, Case, Cost, Loss
from harness.util.formatting import interval
from tests.made_up import command, night, saved, timed

POLICY = "sandbox allow-same-origin; default-src 'none'; img-src 'self'; style-src 'self';"
NASTY = "<img src=x onerror=alert(1)></pre>{{7*7}}|`[a](b)` @team &amp;"
BACKGROUNDS = {"light": "rgb(255, 255, 255)", "dark": "rgb(17, 21, 27)"}


class Jenkins(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", POLICY)
        super().end_headers()

    def log_message(self, *_):
        pass


def small_run():
    cases = [Case(f"t.py::test_{n}", "passed", suite="mine") for n in range(6)] + [
        Case(f"t.py::bad[{NASTY}]", "failed", message=f"Error: {NASTY}", log="logs/a #1.log"),
        Case("t.py::elsewhere", "crashed", message="Died \x1b[2J\ud800", log="../../secret"),
        Case("t.py::idle", "skipped", message=NASTY),
        Case("t.py::" + "long" * 200, "not-run", message="The run stopped."),
    ]
    slow = {"verdict": "regression", "ratio": 1.2, "low": 1.15, "high": 1.25}
    timings = [
        timed(f"t.py::slow[{NASTY}]", 1, **slow),
        timed("t.py::even", 1, ratio=1.0, low=0.98, high=1.02),
    ]
    lost = [Loss(NASTY, "gone", "earlier", "")]
    return night(0, cases + timings, verdict="fail", reasons=["2 tests failed.", NASTY], lost=lost)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    small = saved(root / "small", small_run())
    (small / "logs").mkdir()
    (small / "logs" / "a #1.log").write_text(f"the log {NASTY}")
    (root / "secret").write_text("not for the page")
    (root / "harness.toml").write_text("")
    big = replace(busy_night(3, 30_000, 100), verdict="fail", reasons=["309 tests failed."])
    for arguments in (
        ["tickets", small, "--config", root / "harness.toml"],
        ["history", small.parent],
        ["report", saved(root / "big", big)],
    ):
        assert command(*arguments)[0] == 0
    return root


@pytest.fixture(scope="module")
def visit(site):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("REQUIRE_CHROMIUM"):
        pytest.skip("there is no chromium")
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Jenkins, directory=site))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium or "chromium")

        def open_page(path, scheme="light", served=True):
            page = browser.new_page(color_scheme=scheme, viewport={"width": 1280, "height": 720})
            complaints = []
            page.on("console", lambda said: complaints.append(said.text))
            start = f"http://127.0.0.1:{server.server_port}" if served else site.as_uri()
            page.goto(f"{start}/{path}")
            assert [text for text in complaints if "404" not in text] == []  # there is no icon
            return page

        yield open_page
        browser.close()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("scheme", "served"), [("light", True), ("dark", True), ("dark", False)])
@pytest.mark.parametrize("path", ["small/xpu-0", "big/xpu-3"])
def test_the_first_screen_is_styled_and_gives_the_verdict(visit, path, scheme, served):
    page = visit(f"{path}/report.html", scheme, served)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == BACKGROUNDS[scheme]
    assert page.inner_text("h1").startswith("FAIL") and "tests failed" in page.inner_text("header")
    box = page.locator("header").bounding_box()
    assert box["y"] + box["height"] < 720
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    assert page.evaluate("document.querySelectorAll('*').length") < 15_000


def test_the_chart_puts_each_interval_on_its_side_of_the_line(visit):
    page = visit("small/xpu-0/report.html")

    def span(selector):
        edges = "e => { const box = e.getBoundingClientRect(); return [box.left, box.right] }"
        return page.eval_on_selector(selector, edges)

    assert span("tr.regression .limit")[1] < span("tr.regression .bar")[0]
    assert span("tr.pass .bar")[0] < span("tr.pass .zero")[0] < span("tr.pass .bar")[1]
    assert span("tr.pass .bar")[1] < span("tr.pass .limit")[0]


@pytest.mark.parametrize("path", ["small/xpu-0/report.html", "small/history/index.html"])
def test_names_and_output_stay_text(visit, path):
    page = visit(path)
    assert f"t.py::bad[{NASTY}]" in page.text_content("body")
    assert page.locator("img, script, style, [style]").count() == 0


def test_a_cause_links_its_log_and_ticket_and_nothing_outside_the_run(visit):
    page = visit("small/xpu-0/report.html")
    assert "not for the page" not in page.content() and "secret" not in page.content()
    links = page.eval_on_selector_all("#failures ~ .cause a", "found => found.map(a => a.href)")
    texts = [page.request.get(link).text() for link in links]
    assert f"the log {NASTY}" in texts and sum(text.startswith("# ") for text in texts) == 2


def test_the_history_opens_with_the_answer_and_its_links_lead_somewhere(visit):
    page = visit("small/history/index.html")
    assert page.inner_text("h1").startswith("FAIL") and "+20.0%" in page.inner_text("header")
    assert page.locator("table.runs").bounding_box()["y"] < 720
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    links = page.eval_on_selector_all(".runs a, .cause a", "found => found.map(a => a.href)")
    texts = [page.request.get(link).text() for link in set(links)]
    assert all(text.startswith(("<!DOCTYPE html>\n", "# ")) for text in texts)
    assert sum(text.startswith("# ") for text in texts) == 3, "a ticket for each fault"


def test_markdown_keeps_foreign_text_in_code(site):
    text = (site / "small/xpu-0/summary.md").read_text()
    tokens = MarkdownIt().enable("table").parse(text)
    parts = [child for token in tokens for child in token.children or ()]
    assert {part.type for part in parts} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not any("@" in part.content for part in parts if part.type == "text")
    codes = [part.content for part in parts if part.type == "code_inline"]
    assert {f"t.py::bad[{NASTY}]", f"t.py::slow[{NASTY}]"} <= set(codes)
    assert len((site / "big/xpu-3/summary.md").read_text()) < 4000


def test_a_small_runs_page_has_no_empty_section_and_a_row_shows_the_cost_that_regressed(tmp_path):
    cost = Cost("compile time", "regression", 2.5, 2.2, 2.9, 0.25)
    slow = Benchmark("a.py::b", "regression", 1.043, 1.0, 1.08, threshold=0.05, costs=[cost])
    primitives = {"add": ["float32"], "never_a": [], "never_b": []}
    write_report(night(0, [Case("a.py::b", "passed", 1), slow], primitives=primitives), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'<h2 id="(\w+)"', page) == ["benchmarks", "coverage"]
    assert "never_a" not in page
    for text in (page, (tmp_path / "summary.md").read_text()):
        assert "regression in compile time" in text and "+150.0%" in text and "+4.3%" not in text


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(1e-5, 556, "too wide to tell"), (1.2, 556, "+20.0% or more"), (0.01, 1.1, "+10.0% or less")],
)
def test_an_interval_leaves_out_a_bound_that_says_nothing(low, high, words):
    assert interval(low, high) == words
