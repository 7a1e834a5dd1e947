"""A search's findings are held to another stack, a second device, and earlier programs."""

import pytest

from harness.analysis.causes import find_causes
from harness.analysis.grouping import group_by_error
from harness.analysis.inherited import with_inherited
from harness.results.run import Case
from harness.shared.signature import IN_APPLICATIONS
from tests import made_up
from tests.kept.test_kept_stacks import lab  # noqa: F401
from tests.made_up import night

SEARCH = """
    import os, pathlib, pytest
    def wrong(name):
        device = os.getenv("CUDA_VISIBLE_DEVICES", "0")
        names = {name, f"{name}@{device}"}
        return names & {*os.environ["WRONG"].split(), *getattr(FAULTS, "WRONG", ())}
    try: import plugin as FAULTS
    except ImportError: FAULTS = None
    @pytest.mark.random_search("part")
    def test_search(add_case):
        (notes := pathlib.Path(os.environ["HARNESS_RUN"], "search")).mkdir(exist_ok=True)
        (notes / "passed-1.json").write_text("earlier")
        for name in filter(wrong, ["a", "b"]):
            state = pathlib.Path(os.environ["HARNESS_SEARCH_STATE"])
            state.mkdir(parents=True, exist_ok=True)
            (state / f"{name}.py").touch()
            add_case(test_seed, name)
    @pytest.mark.random_search("finding")
    @pytest.mark.on_demand("name", [])
    def test_seed(name):
        if wrong(name): raise RuntimeError(f"Generated program: wrong value in {name}.")
    @pytest.mark.random_search("replay")
    @pytest.mark.on_demand("which", [])
    def test_replay(add_case, which):
        for file in pathlib.Path(os.environ["HARNESS_RUN"]).glob("earlier/search/*"):
            if wrong(name := file.read_text()): add_case(test_replayed, name)
    @pytest.mark.random_search("replayed")
    @pytest.mark.on_demand("name", [])
    def test_replayed(name): test_seed(name)
"""
CONFIG = """
[stacks.old]
env.OLD = 1
[suites.search]
paths = ["test_s.py"]
search = true
"""


@pytest.fixture
def search(project):
    project.write("test_s.py", SEARCH)
    project.write("harness.toml", CONFIG)
    return project


def test_only_a_finding_that_the_kept_stack_lacks_fails_the_run(search, lab):  # noqa: F811
    lab.configure(more=CONFIG)
    alone = search.run("search", WRONG="a")
    assert alone.code == 3 and "There is no other stack to try it on" in alone.out
    lab.record()
    (lab.site / "plugin.py").write_text("COST = 1; WRONG = ['b']")
    done = search.run("search", WRONG="a")
    assert (done.outcomes["test_seed[a]"], done.outcomes["test_seed[b]"]) == ("existing", "failed")
    assert done.code == 1 and done.run.reasons == ["1 test failed."]
    assert "existing: A generated program: wrong value in a" in done.out
    assert [file.name for file in search.root.glob("reports/kept/**/*.py")] == ["b.py"]
    causes = (find_causes(done.run, done.folder, existing=asked) for asked in (False, True))
    assert list(map(len, causes)) == [1, 2]
    assert "Generated program: wrong value in a" in (done.folder / "report.html").read_text()
    assert "1 existing fault" in search.harness("history").out
    assert search.harness("compare", alone.folder, done.folder).code == 1
    assert search.run("test_s.py::test_seed[a]", WRONG="a").code == 1


def test_a_failing_card_is_not_excused_by_the_stack_that_shares_it(search):
    done = search.stand_in("cuda", count=2).run("search", "--against=old", WRONG="a b@0")
    assert (done.outcomes["test_seed[a]"], done.outcomes["test_seed[b]"]) == ("existing", "failed")
    assert "passes with CUDA_VISIBLE_DEVICES=1" in done.cases["test_seed[b]"].note


def test_with_one_card_a_shared_finding_needs_earlier_programs_to_pass(search):
    search.stand_in("cuda")
    first = search.run("search", "--against=old", WRONG="a")
    assert first.code == 3 and "no program that passed before could be run again" in first.out
    assert search.run("search", "--against=old", WRONG="a").code == 0
    broken = search.run("search", "--against=old", WRONG="a earlier")
    assert (broken.code, broken.outcomes["test_replayed[earlier]"]) == (1, "failed")
    assert broken.cases["test_seed[a]"].undecided


def test_a_mistyped_role_names_the_right_ones(search):
    search.write("test_s.py", SEARCH.replace('("part")', '("parts")'))
    done = search.run("search", WRONG="")
    assert done.code == 1 and "random_search takes one of: part, screen" in done.out


def test_findings_that_the_projects_applications_could_meet_are_listed_first(tmp_path):
    kinds = ["crash in sort", "crash in sort", f"wrong value in add.\n{IN_APPLICATIONS}"]
    errors = [f"RuntimeError: Generated program: {kind}" for kind in kinds]
    run = night(0, [Case(f"t.py::a[{n}]", "failed", message=e) for n, e in enumerate(errors)])
    assert [len(cause.cases) for cause in find_causes(run, tmp_path)] == [1, 2]
    assert list(map(len, group_by_error(run.cases).values())) == [1, 2]


@pytest.mark.parametrize(("off", "shared"), [(3.0, True), (1e5, False)])
def test_a_finding_that_is_far_more_wrong_is_not_shared(off, shared):
    said = "AssertionError: Not equal to tolerance\nMax absolute difference: {}"
    old, same, other = (
        night(0, [Case(f"{made_up.SEARCH}::test_seed[{seed}]", "failed", message=said.format(by))])
        for seed, by in (("a", 1.0), ("a", off), ("b", off))
    )
    assert [with_inherited(new, old).cases[0].inherited for new in (same, other)] == [shared] * 2


def test_add_case_refuses_a_value_that_its_test_would_get_as_text(search):
    search.write("test_s.py", SEARCH.replace("add_case(test_seed, name)", "add_case(test_seed, 7)"))
    assert "a string" in search.run("search", WRONG="a").cases["test_search"].message
