"""What failed lately runs first."""

import pytest

TESTS = """
    import os
    def ran(name):
        with open("order", "a") as file: file.write(name)
    def test_{0}1(): ran("{0}1 "); os.environ["SPOILED"] = "1"
    def test_{0}2(): ran("{0}2 "); assert {1}
"""


def order_of_a_run(project, *targets):
    project.write("order", "")
    project.run(*targets)
    return (project.root / "order").read_text().split()


@pytest.mark.parametrize(
    ("keys", "order"),
    [("", "b2 a1 a2 b1 b2"), ("keep_order = true", "a1 a2 b1 b2")],
)
def test_the_last_failure_runs_first_and_in_its_turn(project, keys, order):
    project.stand_in().write("one/test_a.py", TESTS.format("a", True))
    project.write("two/test_b.py", TESTS.format("b", False))
    project.write("harness.toml", f'suites.one.paths = "one"\n[suites.two]\npaths = "two"\n{keys}')
    assert project.run("two").code == 1
    project.write("two/test_b.py", TESTS.format("b", "'mended'"))
    assert order_of_a_run(project, "one", "two") == order.split()


def test_trying_a_test_early_hides_no_failure_that_needs_the_usual_order(project):
    project.stand_in().write("checks/test_a.py", TESTS.format("a", "'SPOILED' not in os.environ"))
    for _ in range(2):
        assert project.run("checks", "-x").outcomes == {"test_a1": "passed", "test_a2": "failed"}
