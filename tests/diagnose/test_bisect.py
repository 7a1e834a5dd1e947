"""`harness bisect` over real commits and wheels. A made-up clock gives the timings."""

import json
import signal
import subprocess

import pytest

CHECK = "import model\ndef test_a(): assert model.VALUE == 1\n"
TIMED = """
    import itertools, model, pytest
    ticks = itertools.count()
    @pytest.mark.benchmark(timer=lambda: next(ticks) * model.VALUE / 1000)
    def test_a(benchmark): benchmark.pedantic(int, rounds=3)
"""


def history(project, *texts):
    """Commit model.py with each text, in the project's own repository. Returns the commits."""

    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=project.root, text=True).strip()

    git("init", "-q")
    for number, text in enumerate(texts):
        project.write("model.py", f"{text}  # {number}\n")
        git("add", "model.py")
        git("commit", "-qm", str(number))
    project.git = git
    return git("rev-list", "--reverse", "HEAD").split()


def bisect(project, *arguments):
    done = project.harness("bisect", "test_a.py", "--out=out", *arguments)
    file = project.root / "out" / "bisect.json"
    done.found = json.loads(file.read_text()) if file.exists() else None
    return done


def between(commits):
    return "--repo=.", f"--good={commits[0]}", f"--bad={commits[-1]}"


def test_it_names_the_commit_that_changed_an_applications_results_on_real_jax(real):
    commits = history(real, "RATE = 0.5", "RATE = 0.5", "RATE = 0.6")
    script = "import jax, model\nprint('loss', jax.jit(lambda x: x * model.RATE)(3.0))"
    real.write("work/train.py", script)
    real.write("harness.toml", "[apps.train]\ncommand = 'python work/train.py'")
    done = real.harness("bisect", "apps/train::results", "--out=out", *between(commits))
    assert done.code == 0 and f"The first bad one is {commits[2]}" in done.out


@pytest.mark.slow
def test_it_names_the_commit_past_another_failure_and_leaves_the_work_tree_alone(project):
    commits = history(project, "VALUE = 1", "VALUE = 1", "VALUE = 2", "NONE = 0", "VALUE = 2")
    project.write("test_a.py", CHECK)
    project.write("model.py", "VALUE = 'not committed'")
    done = bisect(project, *between(commits))
    assert (done.code, done.found["last_good"], done.found["first_bad"]) == (0, *commits[1:3])
    assert [step["version"] for step in done.found["steps"][-2:]] == commits[1:3]
    assert (project.root / "model.py").read_text() == "VALUE = 'not committed'"
    assert project.git("rev-parse", "HEAD") == commits[-1]


@pytest.mark.slow
def test_a_commit_that_does_not_build_leaves_a_range(project):
    commits = history(project, "VALUE = 1", "VALUE = 1  # broken", "VALUE = 2")
    project.write("test_a.py", CHECK)
    done = bisect(project, *between(commits), "--build=! grep -q broken model.py")
    assert done.code == 3 and done.found["culprits"][0]["untested"] == [commits[1]]
    assert "it does not build" in done.err


@pytest.mark.parametrize(("value", "words"), [(1, "The bad end"), (2, "The good end")])
def test_an_end_that_is_not_what_it_was_said_to_be_is_named(project, value, words):
    commits = history(project, *[f"VALUE = {value}"] * 2)
    project.write("test_a.py", CHECK)
    done = bisect(project, *between(commits))
    assert (done.code, done.found["first_bad"]) == (3, None) and words in done.out


@pytest.mark.slow
def test_a_slowdown_that_came_in_two_steps_has_two_culprits(project):
    for version, value in enumerate([1, 2, 2, 4], 1):
        project.wheel("model", str(version), {"model.py": f"VALUE = {value}"})
    project.write("test_a.py", TIMED)
    done = bisect(project, "--package=model", "--wheels=dist", "--good=1", "--bad=4")
    found = [(step["first_bad"], round(step["ratio"], 3)) for step in done.found["culprits"]]
    assert (done.code, found) == (0, [("2", 2), ("4", 2)])


@pytest.mark.slow
def test_a_flaky_failure_is_repeated_until_it_is_decided(project):
    commits = history(project, "VALUE = 1", "VALUE = 1", "VALUE = 2", "VALUE = 2")
    source = """
        import model
        def test_a():
            with open("tries", "a") as file:
                file.write("x")
                assert model.VALUE == 1 or file.tell() % 3 != 0
    """
    project.write("test_a.py", source)
    done = bisect(project, *between(commits))
    assert (done.code, done.found["first_bad"]) == (0, commits[2]) and "it passed" in done.err


@pytest.mark.slow
def test_it_goes_on_after_a_kill(project):
    commits = history(project, "VALUE = 1", "VALUE = 1", "VALUE = 2")
    project.write("test_a.py", CHECK)
    first = project.root / "out" / "steps"
    with project.start("bisect", "test_a.py", "--out=out", *between(commits)) as process:
        project.wait_for(lambda: len(list(first.glob("*/results.json"))) >= 1)
        process.send_signal(signal.SIGKILL)
    finished = {file: file.read_text() for file in first.glob("*/results.json")}
    assert bisect(project, *between(commits)).found["first_bad"] == commits[2]
    assert {file: file.read_text() for file in finished} == finished


def test_wrong_arguments_are_refused_before_anything_is_built(project):
    history(project, "VALUE = 1", "VALUE = 2")
    project.write("test_a.py", CHECK)
    project.wheel("model", "1", {})
    for arguments, words in [
        ("--good=1 --bad=2", "either --package"),
        ("--repo=. --good=HEAD --bad=HEAD~", "must be an ancestor"),
        ("--repo=. --good=nowhere --bad=HEAD", "is no commit"),
        ("--repo=dist --good=HEAD~ --bad=HEAD", "git repository"),
        ("--package=model --wheels=dist --good=1 --bad=7", "has no wheel of model 7"),
        ("--package=model --wheels=dist --good=1 --bad=1", "the same version"),
        ("--package=jax --good=1 --bad=2 --ticket=A-1", "needs jira.url"),
    ]:
        done = bisect(project, *arguments.split())
        assert (done.code, done.found) == (2, None) and words in done.err
