"""Tickets for causes that have been explained."""

from dataclasses import replace

import pytest

from harness.config.loading import load_config
from harness.results.explanation import Explanation
from harness.results.run import Case
from harness.tickets.filing import comment_once
from tests.tickets.team import team_in


@pytest.fixture
def team(tmp_path):
    with team_in(tmp_path, cloud=True) as team:
        yield team


def failed(name, operation="sin", switch="the HLO pass fusion"):
    summary = f"A wrong result in {operation}."
    cause = Explanation(
        summary,
        ["FLAG=1"],
        "explain/s.py",
        "compiler",
        operation,
        switch=switch,
        workaround="FLAG=1",
    )
    return Case(f"t.py::{name}", "failed", message="assert 1 == 2", cause=cause)


def test_one_fault_is_one_ticket_whatever_later_nights_explain(team):
    a, b, c = map(failed, "abc")
    team.night(a, b)
    (ticket,) = team.jira.issues.values()
    assert ticket.fields["summary"] == "[xpu] A wrong result in sin."
    team.night(replace(b, cause=None), c)
    team.night(replace(c, cause=None))
    assert "A wrong result in sin.\nWorkaround: FLAG=1" in ticket.fields["description"]
    team.ledger.unlink()
    team.night(replace(b, cause=None), replace(c, cause=None))
    assert len(team.jira.issues) == 1


def test_tickets_that_exist_are_not_merged_and_those_that_share_a_cure_are_linked(team):
    team.night(*(replace(failed(name), cause=None) for name in "ab"))
    team.night(failed("a"), failed("b"), failed("c", "cos"), failed("d", "sin", "another flag"))
    assert len(team.jira.issues) == 4
    (other,) = (key for key, t in team.jira.issues.items() if "t.py::d" in t.fields["summary"])
    assert len(team.jira.links) == 2 and not any(other in link for link in team.jira.links)


@pytest.mark.parametrize("attach", [True, False])
def test_the_script_is_attached_unless_the_config_keeps_it_out(team, attach):
    team.configure(f"attach_scripts = {str(attach).lower()}")
    folder = team.run([failed("a")])
    (folder / "explain").mkdir()
    (folder / "explain" / "s.py").write_text("print('mine')")
    assert team.file(folder) == 0
    ticket = team.jira.issues["JAX-1"]
    assert ("reproduce-" in str(ticket.attachments)) == attach
    assert ("Stand-alone script" in ticket.fields["description"]) == attach


def test_a_bisections_result_is_added_once(team):
    team.night(failed("a"))
    for _ in range(2):
        comment_once(load_config(folder=team.root).jira, "JAX-1", "The first bad one is 2.")
    assert sum("first bad one" in text for text in team.jira.issues["JAX-1"].comments) == 1
