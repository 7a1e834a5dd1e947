from dataclasses import replace

import pytest

from harness.analysis import known_edit
from harness.analysis.known import KnownFailures, read_entries
from harness.results.run import Case, Request, Run, SuiteRecord
from harness.shared.fingerprint import Fingerprint
from harness.util.errors import InputError
from tests.made_up import SEARCH, SEARCH_TESTS

STACK = Fingerprint(backend="xpu", packages={"jax": "0.4.26", "some-plugin": "0.4.0.dev1"})


def run_of(cases, keyword=""):
    cases = [Case(f"c/t.py::{name}", *rest[:1], 0.0, *rest[1:]) for name, *rest in cases]
    return Run(
        verdict="fail",
        stack=STACK,
        request=Request(["c"], keyword=keyword),
        suites=[SuiteRecord("c", ["c"])],
        benchmarks=[],
        search_tests=SEARCH_TESTS,
        cases=cases,
    )


@pytest.fixture
def file(tmp_path):
    return tmp_path / "known.toml"


def test_add_then_a_different_error_then_prune(project):
    source = """
        import os, pytest
        @pytest.mark.parametrize("n", range(20))
        def test_kernel(n):
            if error := os.getenv("ERROR"): raise RuntimeError(f"{error} at {hex(id(n))}, size {n}")
        def test_crash(): os.abort()
    """
    project.write("checks/test_a.py", source)
    first = project.run("checks", ERROR="no kernel")
    added = project.harness("known", "add", first.folder, "--ticket", "JAX-7")
    assert "21 failures with 2 errors" in added.out
    assert "no failure that is not known" in project.harness("known", "add", first.folder).out

    same = project.run("checks", ERROR="no kernel")
    assert (same.code, same.run.counts()) == (0, {"known-failure": 21})
    assert "JAX-7" in same.cases["test_crash"].note
    other = project.run("checks", ERROR="wrong answer")
    assert (other.code, other.run.counts()) == (1, {"failed": 20, "known-failure": 1})

    mended = project.run("checks")
    assert "20 known failures passed" in mended.out
    assert project.harness("known", "prune", mended.folder).code == 0
    (left,) = read_entries(project.root / "known-failures.toml")
    assert left.tests == ["checks/test_a.py::test_crash"]


def test_an_entry_can_keep_a_test_from_running(project):
    project.write("checks/test_a.py", "def test_a(): open('ran', 'w')\ndef test_b(): pass")
    project.write(
        "known-failures.toml", '[[failure]]\ntests = "*::test_a"\nreason = "r"\nrun = false'
    )
    done = project.run("checks")
    assert (done.code, done.outcomes) == (0, {"test_a": "known-failure", "test_b": "passed"})
    assert "1 passed, 1 xfailed" in project.pytest("checks").out
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("limits", "applies"),
    [
        ("", True),
        ('backend = " XPU"', True),
        ('backend = ["cpu", "cuda"]', False),
        ('versions = { jax = ">=0.4,<0.5", Some_Plugin = "<0.5" }', True),
        ('versions = { jax = "0.4.26" }', True),
        ('versions = { jax = ">=0.5" }', False),
        ('versions = { absent = ">=0" }', False),
    ],
)
def test_an_entry_holds_for_its_backend_and_versions(file, limits, applies):
    file.write_text(f'[[failure]]\ntests = ["a[1-*]"]\nreason = "r"\nerror = "code 5"\n{limits}')
    known = KnownFailures(read_entries(file), STACK)
    assert bool(known.expecting("a[1-x]", "RuntimeError: code 71")) is applies
    assert not known.expecting("a1", "RuntimeError: code 5")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[failure]]\ntests = ["a"]\nreason = "r"', r"failure\[1\].error is missing"),
        ('[[failure]]\ntests = ["a"]\nerror = "e"', "reason is missing"),
        ('[[failure]]\ntest = ["a"]', "Did you mean 'tests'"),
        ('[[failure]]\nversions = { jax = "newish" }', "version range"),
        ("format = 2", "Upgrade the harness"),
    ],
)
def test_a_wrong_file_is_refused_and_left_alone(file, text, words):
    file.write_text(text)
    with pytest.raises(InputError, match=words):
        known_edit.add(run_of([("a", "failed", "boom")]), file, "", "")
    assert file.read_text() == text


@pytest.mark.parametrize(
    "start",
    [
        '\ufeff# ours\r\n[[Failure]]\r\nTests = "z"\r\nreason = "r"\r\nerror = "e"',
        '# ours\n[failure]\ntests = "z"\nreason = "r"\nerror = "e"',
        '# ours\nfailure = [{ tests = "z", reason = "r", error = "e" }]',
    ],
)
def test_adding_keeps_what_people_wrote_and_any_text_in_ids(file, start):
    file.write_bytes(start.encode())
    name = 'a["\\n\x1b\u00e9]'
    known_edit.add(run_of([(name, "failed", 'say "no"')]), file, "", "")
    assert [entry.tests for entry in read_entries(file)] == [["z"], [f"c/t.py::{name}"]]
    assert "# ours" in file.read_text()


def test_a_wildcard_is_written_and_pruned_only_on_a_whole_run(file):
    failing = [("a[1]", "failed", "boom"), ("a[2]", "failed", "boom")]
    assert known_edit.add(run_of(failing, "a"), file, "", "")[0].patterns[0].endswith("a[1]")
    file.unlink()
    assert known_edit.add(run_of(failing), file, "", "")[0].patterns == ["c/t.py::a[*]"]
    for partial in (run_of([("a[1]", "passed")], "1"), run_of([("a[1]", "passed"), failing[1]])):
        assert known_edit.prune(partial, file)[0] == []
    assert known_edit.prune(run_of([("a[1]", "passed")]), file)[0] == ["c/t.py::a[*]"]
    assert read_entries(file) == []


def test_a_generated_program_is_listed_by_its_kind_and_not_by_its_seed(file):
    kind = "RuntimeError: Generated program: wrong value in {}.\n3 of 8 elements are wrong."
    run = run_of([])
    run.cases.append(Case(f"{SEARCH}::test_seed[v2-1]", "failed", message=kind.format("sum")))
    known_edit.add(run, file, "", "")
    known, other = KnownFailures(read_entries(file), STACK), f"{SEARCH}::test_seed[v2-77]"
    assert known.expecting(other, kind.format("sum"))
    assert not known.expecting(other, kind.format("dot"))


@pytest.mark.parametrize("roles", [SEARCH_TESTS, {}], ids=["now", "an earlier release"])
def test_a_finding_is_known_only_with_a_listed_shrunk_program(file, roles):
    message = "RuntimeError: Generated program: wrong value in sum.\nShrunk program: {}\nDetail."
    run = replace(run_of([]), search_tests=roles)
    for seed, program in enumerate(["jit: pad > sum (half)", "vmap: sum"]):
        run.cases.append(
            Case(f"{SEARCH}::test_seed[v3-{seed}]", "failed", message=message.format(program))
        )
    known_edit.add(run, file, "", "")
    file.write_text(file.read_text().replace("vmap: sum", "vmap: *sum"))
    known, other = KnownFailures(read_entries(file), STACK), f"{SEARCH}::test_seed[v3-70]"
    for program in ("jit: pad > sum (half)", "vmap: sum", "vmap: neg > sum"):
        assert known.expecting(other, message.format(program))
    for program in ("jit: pad > sum", "jit: pad > sum (integer)", "vmap: sum > neg", ""):
        assert not known.expecting(other, message.format(program))
        assert "other programs" in known.why_not(other, message.format(program))
    assert not known.expecting(other, message.format("vmap: sum").replace("wrong value", "crash"))


def test_prune_drops_single_ids_but_not_for_other_backends(file):
    entry = '[[failure]]\ntests = ["c/t.py::a", "c/t.py::b"]\nreason = "r"\nerror = "e"\n'
    file.write_text(f'{entry}backend = "xpu"\n{entry}')
    known_edit.prune(run_of([("a", "passed"), ("b", "skipped")]), file)
    assert [len(entry.tests) for entry in read_entries(file)] == [1, 2]


def test_a_known_failure_hides_no_other_error_of_the_same_test(project):
    source = """
        import unittest
        class TestOps(unittest.TestCase):
            def test_ops(self):
                with self.subTest("fft"): raise OSError("no kernel")
                with self.subTest("dot"): self.fail("wrong value")
    """
    project.write("test_a.py", source)
    project.write(
        "known-failures.toml", '[[failure]]\ntests = "*"\nreason = "r"\nerror = "no kernel"'
    )
    case = project.run("test_a.py").cases["test_ops"]
    assert case.outcome == "failed" and "wrong value" in case.message


def test_plain_pytest_knows_a_file_that_cannot_be_imported(project):
    project.write("test_a.py", "import no_such_module")
    project.write("test_b.py", "def test_b(): pass")
    project.harness("known", "add", project.run(".").folder)
    assert project.pytest().code == 0
    project.write("known-failures.toml", '[[failure]]\ntests = "*"\nreason = "r"\nrun = false')
    assert project.run("test_b.py").code == 3


def test_one_model_size_does_not_speak_for_the_others(file):
    run = run_of([("a[large-1]", "failed", "boom"), ("a[large-2]", "failed", "boom")])
    run = replace(run, size="large")
    assert len(known_edit.add(run, file, "", "")[0].patterns) == 2
    file.write_text(file.read_text().replace("large-1", "*"))
    run = run_of([("a[small-1]", "passed")])
    run = replace(run, size="small")
    assert known_edit.prune(run, file) == ([], ["c/t.py::a[*]: it covers other model sizes too"])


@pytest.mark.parametrize("text", ["x" * 300, "out of memory", "bad byte \udcff \x1b[0 in it", "7"])
def test_an_added_entry_excuses_what_was_seen_and_no_more(file, text):
    seen, name = f"RuntimeError: {text}", "test[\udcff]"
    known_edit.add(run_of([(name, "failed", seen)]), file, "why \udcff", "")
    known = KnownFailures(read_entries(file), STACK)
    errors = (seen, "RuntimeError: other", f"{seen} and a corrupted heap")
    assert [bool(known.expecting(f"c/t.py::{name}", e)) for e in errors] == [True, False, False]
