"""Only a project's own earlier runs count."""

import json
import subprocess

from harness.config.loading import load_config
from harness.history.last_results import last_passes
from harness.history.project import project_of
from harness.results.run import Case
from tests.made_up import night, saved


def git(folder, *arguments):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run(["git", *who, "-C", folder, *arguments], check=True, capture_output=True)


def alike(one, other):
    return bool({*project_of(load_config(folder=one))} & {*project_of(load_config(folder=other))})


def test_workspaces_of_one_repository_are_one_project(tmp_path):
    first, other, clone, shallow = (tmp_path / name for name in ("first", "other", "b", "c"))
    for folder in (first, other):
        (folder / "sub").mkdir(parents=True)
        git(folder, "init")
        for message in ("1", "2"):
            git(folder, "commit", "--allow-empty", "-m", f"{folder.name} {message}")
    git(tmp_path, "clone", first, clone)
    git(tmp_path, "clone", "--depth=1", first.as_uri(), shallow)
    git(clone, "remote", "set-url", "origin", "git@Example.org:team/plugin.git")
    git(shallow, "remote", "set-url", "origin", "https://ada:hunter22@example.org/team/plugin")
    assert alike(first, clone) and alike(clone, shallow)
    assert not alike(first, other) and not alike(first, first / "sub")
    assert "hunter22" not in str(project_of(load_config(folder=shallow)))


def test_without_git_it_goes_by_the_folder_the_job_or_the_key(tmp_path, monkeypatch):
    monkeypatch.delenv("JENKINS_URL", raising=False)
    job, second, other = (tmp_path / name for name in ("job", "job@2", "other"))
    assert alike(job, second) and not alike(job, other)
    monkeypatch.setenv("JENKINS_URL", "http://127.0.0.1/")
    monkeypatch.setenv("JOB_NAME", "jax/main")
    assert alike(job, other)
    for folder, name in ((job, "a"), (second, "b"), (other, " A")):
        folder.mkdir()
        (folder / "harness.toml").write_text(f'project = "{name}"')
    assert alike(job, other) and not alike(job, second)


def test_another_projects_run_beside_this_one_loses_it_no_test(project):
    project.write("t/test_a.py", "def test_a(): pass\ndef test_b(): pass")
    project.write("harness.toml", 'project = "theirs"')
    theirs = project.run("t").folder / "results.json"
    project.write("t/test_a.py", "def test_a(): pass")
    project.write("harness.toml", "")
    ours = project.run("t", "--strict")
    assert (ours.code, ours.run.previous) == (0, "")
    (ours.folder / "results.json").unlink()
    record = json.loads(theirs.read_text())
    del record["request"]["project"]  # as a run of an earlier release has none
    theirs.write_text(json.dumps(record))
    assert project.run("t", "--strict").code == 3


def test_a_record_that_was_indented_anew_is_still_the_last_good_run(tmp_path):
    file = saved(tmp_path, night(0, [Case("t.py::a", "passed")])) / "results.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=4, sort_keys=True))
    run = night(1, [Case("t.py::a", "failed")])
    assert [past.head.id for past in last_passes(run, saved(tmp_path, run), run.cases)] == ["xpu-0"]
