"""`harness jenkins trigger` and `status`."""

import jenkinsapi.config
import pytest
from jenkins_server import TOKEN, USER, Build
from jenkinsapi.custom_exceptions import JenkinsAPIException
from jenkinsapi.jenkins import Jenkins

PARAMETERS = {
    "TIER": ["preci", "nightly", "upgrade"],
    "BACKEND": ["xpu", "cuda"],
    "OLD_STACK": None,
    "NEW_STACK": None,
    "ACCEPT": None,
    "REASON": None,
}


@pytest.fixture
def job(jenkins):
    jenkins.add("elsewhere/main")  # which jenkinsapi would take for a bare `main`
    return jenkins.add("jax/trusted/main", parameters=PARAMETERS)


@pytest.mark.parametrize(
    ("result", "code"),
    [("SUCCESS", 0), ("FAILURE", 1), ("UNSTABLE", 3), ("ABORTED", 3), ("NOT_BUILT", 3)],
)
def test_trigger_follows_its_own_build_to_the_end(jenkins, job, cli, result, code):
    jenkins.outcome = (result, "nightly on cuda: so it went")
    done = cli("trigger", " Nightly", "--backend", "CUDA")
    assert done[0] == code
    assert done[1].splitlines() == [
        "Queued: Waiting for next available executor on \u2018jax-xpu\u2019",
        f"Running: {jenkins.url}/job/jax/job/trusted/job/main/2/",
        f"{result} after 2 min 5 s: {jenkins.url}/job/jax/job/trusted/job/main/2/",
        "  nightly on cuda: so it went",
    ]
    assert job.builds[1].parameters == {"TIER": "nightly", "BACKEND": "cuda"}
    assert not any("elsewhere" in line for line in jenkins.requests)


def test_an_upgrade_names_both_stacks(job, cli):
    assert cli("trigger", "upgrade", "--stack", "a&b=c", "--against", "old")[0] == 0
    assert job.builds[1].parameters == {"TIER": "upgrade", "NEW_STACK": "a&b=c", "OLD_STACK": "old"}


def test_accepting_names_the_build_and_the_reason(job, cli):
    assert cli("trigger", "--accept", "412", "--reason", "a safer sort")[0] == 0
    assert job.builds[1].parameters == {"ACCEPT": "412", "REASON": "a safer sort"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nigthly"], "Did you mean 'nightly'?"),
        (["--backend", "cpu"], "BACKEND of 'jax/trusted/main' cannot be 'cpu'"),
        (["upgrade", "--against", "old"], "needs --stack NEW"),
        (["nightly", "--against", "new"], "belong to"),
        (["--accept", "4"], "needs a --reason"),
        (["nightly", "--accept", "4", "--reason", "a"], "runs no tier"),
        (["--pr", "7", "--accept", "4", "--reason", "a"], "cannot accept"),
        (["--job", "main"], "has no 'main'"),
        (["--job", "jax/trusted/mian"], "Did you mean 'main'?"),
        (["--job", "jax/pull-requests"], "is not a job. Name one inside it, where there is: PR-7"),
        (["--pr", "8"], "is disabled"),
        (["--pr", "7", "--backend", "cuda"], "has no parameter BACKEND"),
        (["nightly", "--pr", "7"], "always runs preci"),
    ],
)
def test_a_wrong_request_starts_nothing(jenkins, job, cli, arguments, words):
    jenkins.add("jax/pull-requests/PR-7")
    jenkins.add("jax/pull-requests/PR-8", buildable=False)
    code, text = cli("trigger", *arguments)
    assert code == 2 and words in text and not jenkins.posts()


@pytest.mark.parametrize("name", ["jax/all/fix/a b", "JAX/all/fix%2Fa b/"])
def test_a_branch_with_a_slash_and_no_parameters_yet(jenkins, cli, name):
    jenkins.add("jax/all/fix%2Fa b")
    assert cli("trigger", "--job", name)[0] == 0
    assert jenkins.posts() == ["POST /ci/job/jax/job/all/job/fix%252Fa%20b/build?delay=0sec"]


def test_a_controller_that_gives_another_address_for_itself(jenkins, job, cli):
    jenkins.own_address = jenkins.url.replace("http:", "https:") + "/inner"
    assert cli("trigger")[0] == 0


@pytest.mark.parametrize(
    ("fate", "code", "words"),
    [
        ("forget", 0, "/main/2/"),
        ("cancel", 3, "cancelled"),
        ("lose", 3, "lost"),
        ("stuck", 3, "No result after 1 s. The build was not stopped"),
    ],
)
def test_the_queue_never_holds_trigger_for_ever(jenkins, job, cli, fate, code, words):
    jenkins.queue_fate = fate
    done = cli("trigger", "--timeout", 1 if fate == "stuck" else 60)
    assert done[0] == code and words in done[1]


def test_the_same_build_already_in_the_queue_is_followed(jenkins, job, cli):
    assert cli("trigger")[0] == 0
    jenkins.faults = [("POST", (303, {"Location": f"{jenkins.url}/queue/item/70/"}, b""))]
    code, text = cli("trigger")
    assert code == 0 and "/main/2/" in text


def test_a_restart_is_waited_out(jenkins, job, cli):
    down = [(503, {}, b""), "drop", (429, {}, b""), "cut"] * 2
    jenkins.faults = [(place, fault) for place in ("/queue/", "/2/api") for fault in down]
    assert cli("trigger")[0] == 0 and not jenkins.faults


def test_a_deleted_build_is_no_verdict(jenkins, job, cli):
    jenkins.faults = [("/2/api", (404, {}, b""))]
    code, text = cli("trigger")
    assert code == 3 and "was deleted" in text


@pytest.mark.parametrize("fault", ["drop", (201, {}, b""), (502, {}, b"")])
def test_a_build_whose_reply_is_lost_is_not_started_twice(jenkins, job, cli, fault):
    jenkins.faults = [("POST", fault)]
    code, text = cli("trigger")
    assert code == 3 and "may be queued all the same" in text and len(jenkins.posts()) == 1


def test_status_lists_the_jobs_of_folders_and_multibranch_projects(jenkins, job, cli):
    job.builds = [Build(1), Build(2, "FAILURE", "weekly on xpu:\nfail"), Build(3, polls_left=9)]
    jenkins.add("jax/pull-requests/PR-7", builds=[Build(1, "UNSTABLE")])
    jenkins.add("jax/pull-requests/a%2Fb")
    code, text = cli("status", "--last", 2)
    assert code == 0
    assert [" ".join(line.split()) for line in text.splitlines()[1:]] == [
        "jax/trusted/main #3 running 2027-01-15 08:03 -",
        "jax/trusted/main #2 FAILURE 2027-01-15 08:02 2 min 5 s weekly on xpu: fail",
        "jax/pull-requests/PR-7 #1 UNSTABLE 2027-01-15 08:01 2 min 5 s",
        "jax/pull-requests/a/b - never built - -",
    ]
    assert "main" not in cli("status", "--pr", 7)[1]


def test_text_arrives_whole_though_the_clients_default_corrupts_it(jenkins, job, cli, monkeypatch):
    monkeypatch.setattr(jenkinsapi.config, "JENKINS_API", "api/python")
    plain = Jenkins(jenkins.url, USER, TOKEN, lazy=True)
    url = plain.python_api_url(f"{jenkins.url}/job/jax/job/trusted/job/main/1")
    job.builds = [Build(1, description="t[jit=False] NoneType")]
    assert plain.get_data(url)["description"] == "t[jit=false] nullType"
    job.builds[0].description += " \x1b[31m"
    with pytest.raises(JenkinsAPIException):
        plain.get_data(url)
    assert "t[jit=False] NoneType \\x1b[31m" in cli("status")[1]
