"""`harness jenkins setup`, and what every action does with a wrong login or address."""

from pathlib import Path
from xml.etree import ElementTree

import pytest


def configure(line):
    file = Path("harness.toml")
    key = line.split()[0]
    kept = [old for old in file.read_text().splitlines() if not old.startswith(key)]
    file.write_text("\n".join([*kept, line]))


def value(jenkins, job, tag):
    return ElementTree.fromstring(jenkins.node(job).xml).findtext(f".//{tag}")


@pytest.mark.parametrize(("crumbs", "uses"), [(True, 1000), (True, 1), (False, 0)])
def test_setup_creates_the_jobs_once(jenkins, cli, crumbs, uses):
    jenkins.crumbs, jenkins.crumb_uses = crumbs, uses
    code, text = cli("setup")
    assert code == 0 and "Created jax/trusted/main" in text and "require a crumb" not in text
    assert list(jenkins.node("jax").children) == ["trusted", "pull-requests"]
    assert value(jenkins, "jax/trusted/main", "url") == "https://github.com/team/plugin.git"
    assert value(jenkins, "jax/pull-requests", "apiUri") == "https://api.github.com"
    assert value(jenkins, "jax/pull-requests", "repository") == "plugin"
    jenkins.requests.clear()
    assert cli("setup") == (0, "Unchanged: jax/trusted/main\nUnchanged: jax/pull-requests\n")
    assert not jenkins.posts()


def test_a_new_job_takes_parameters_before_its_first_build(jenkins, cli):
    cli("setup")
    assert cli("trigger", "nightly")[0] == 0
    assert jenkins.node("jax/trusted/main").builds[1].parameters == {"TIER": "nightly"}


def test_an_update_keeps_the_schedule_edits_and_the_folders_credentials(jenkins, cli):
    cli("setup")
    job = jenkins.node("jax/trusted/main")
    job.xml = job.xml.replace("<properties>", "<properties><spec>H 1 * * * \u00e9\u4e2d</spec>")
    jenkins.node("jax/trusted").xml = "<folder>credential</folder>"
    configure('branch = "r&d/<\u00fc>"')
    assert cli("setup", "--dry-run")[1].startswith("Would update jax/trusted/main\nWould keep")
    assert value(jenkins, "jax/trusted/main", "branches/*/name") == "*/main"
    assert cli("setup")[1].startswith("Updated jax/trusted/main\nUnchanged")
    assert value(jenkins, "jax/trusted/main", "branches/*/name") == "*/r&d/<\u00fc>"
    assert value(jenkins, "jax/trusted/main", "spec") == "H 1 * * * \u00e9\u4e2d"
    assert jenkins.node("jax/trusted").xml == "<folder>credential</folder>"


def test_a_dry_run_creates_nothing(jenkins, cli):
    assert "Would create jax/pull-requests" in cli("setup", "--dry-run")[1]
    assert not jenkins.posts()


def test_nested_folders_and_github_enterprise(jenkins, cli):
    jenkins.add("GPU Team/other")
    configure('folder = " gpu team / jax/"')
    configure('repository = "git@git.example.org:team/plugin.git"')
    assert "No job builds pull requests" in cli("setup")[1]
    configure('pull_requests = "GitHub"')
    assert cli("setup")[0] == 0
    project = "GPU Team/jax/pull-requests"
    assert value(jenkins, project, "apiUri") == "https://git.example.org/api/v3"


@pytest.mark.parametrize(
    "url", ["https://gitlab.example.org/a/b/c.git", "ssh://me@host:29418/jax", "/srv/git/jax.git"]
)
def test_any_git_url_will_do(jenkins, cli, url):
    configure(f'repository = "{url}"')
    configure('pull_requests = "refs/merge-requests/*/head"')
    assert cli("setup")[0] == 0
    assert value(jenkins, "jax/trusted/main", "url") == url
    assert value(jenkins, "jax/pull-requests", "remote") == url
    assert value(jenkins, "jax/pull-requests", "ref") == "merge-requests/*/head"


def test_someone_elses_job_is_never_overwritten(jenkins, cli):
    jenkins.add("jax/trusted/main", xml="<project/>")
    code, text = cli("setup")
    assert code == 2 and "not the kind of job" in text and not jenkins.posts()
    jenkins.add("jax")
    assert "is a job, not a folder" in cli("setup")[1]


@pytest.mark.parametrize("fault", ["drop", (500, {}, b"CannotResolveClassException")])
def test_a_setup_that_broke_off_can_be_run_again(jenkins, cli, fault):
    jenkins.faults = [("name=pull-requests", fault)]
    code, text = cli("setup")
    assert code == 3 and "GitHub Branch Source" in text
    assert cli("setup")[0] == 0
    assert value(jenkins, "jax/pull-requests", "repoOwner") == "team"


@pytest.mark.parametrize(
    ("request_text", "reply", "code", "words"),
    [
        ("crumbIssuer", (500, {}, b"secret page"), 3, "gave no crumb"),
        ("crumbIssuer", (200, {}, b"<html>secret page"), 3, "gave no crumb"),
        ("crumbIssuer", (200, {}, b"Forbidden"), 3, "gave no crumb"),
        ("POST", (303, {"Location": "/ci/login"}, b""), 2, "redirects to /ci/login"),
        ("POST", (403, {}, b"secret page"), 2, "'ada' may not use"),
        ("POST", (302, {"Location": "/ci/login"}, b""), 2, "redirects to /ci/login"),
        ("POST", (400, {"X-Error": "unsafe character"}, b"secret page"), 2, "unsafe character"),
        ("GET", (200, {}, b"<html>secret page"), 2, "sign-in page"),
        ("GET", (200, {}, b"[]"), 2, "sign-in page"),
        ("GET", (404, {}, b"secret page"), 2, "Check jenkins.url"),
    ],
)
def test_a_refusal_is_named_without_its_page(jenkins, cli, request_text, reply, code, words):
    jenkins.faults = [(request_text, reply)]
    done = cli("setup")
    assert done[0] == code and words in done[1] and "secret page" not in done[1]


@pytest.mark.parametrize(
    ("user", "token", "words"),
    [
        ("ada", "wrong-token", "refused the token of 'ada'"),
        ("ada", "", "JENKINS_TOKEN is not set"),
        ("", "some-token", "JENKINS_USER is not set"),
        ("", "", "An anonymous user"),
        ("ada", "\u201csome-token\u201d", "JENKINS_TOKEN holds a character"),
    ],
)
def test_a_wrong_login_is_named(jenkins, cli, monkeypatch, user, token, words):
    monkeypatch.setenv("JENKINS_USER", user)
    monkeypatch.setenv("JENKINS_TOKEN", token)
    code, text = cli("status")
    assert code == 2 and words in text and "-token" not in text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('url = ""', "no [jenkins] table"),
        ('url = "jenkins"', "jenkins.url must be an address"),
        ('folder = "a/../b"', "jenkins.folder must be"),
        ('branch = ""', "jenkins.branch must be"),
        ('repository = "https://ada:hunter22@git.example.org/a/b"', "jenkins.repository must be"),
    ],
)
def test_wrong_config_is_named_before_any_request(jenkins, cli, line, words):
    configure(line)
    code, text = cli("setup")
    assert code == 2 and words in text and "hunter22" not in text and not jenkins.requests


def test_a_server_that_hangs_times_out(jenkins, cli):
    configure("timeout = 0.1")
    jenkins.faults = [("GET", "hang")] * 3
    code, text = cli("status")
    assert code == 3 and "Timeout" in text
