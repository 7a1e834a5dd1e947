"""What commit 269ce7c stored still opens whole, and still means the same."""

import csv
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import tomlkit

from harness.results.run import load_run
from tests.cluster.clusters import StandIn
from tests.made_up import command
from tests.released import machine
from tests.tickets.team import team_in

RELEASE = Path(__file__).with_name("269ce7c")
STORED = "speed/test_speed.py::test_stored[small]"
# By the test's own name.
LABELS = {
    "jax-cause-eeb4c6c8206b62e3": "test_backend_speaks[bf16[4]] test_backend_speaks[f32[8,128]]",
    "jax-cause-b2cbfc5c76c61b39": "test_backend_speaks_in_an_assertion",
    "jax-cause-d09eb674a2f4447a": "test_telling_words",
    "jax-cause-5f3b4769631e74c5": "test_long_words",
    "jax-cause-1b5347db5da8ca6f": "test_unusual_class",
    "jax-cause-8c07d67b4165212c": "checks/test_import.py",
    "jax-cause-71eef41cf1dfbd59": "test_no_words",
    "jax-cause-598062cb73b50cb8": "test_pythons_words",
    "jax-cause-b46b13aff58d24cf": "test_plain_assertion[1] test_plain_assertion[2]",
    "jax-cause-22073f1f0f8b38f1": "test_numpys_assertion",
    "jax-cause-9e2ecdf0a0de886e": "test_worded_assertion",
    "jax-cause-36622d56db6f935a": "test_frame_float32",
    "jax-cause-2c08f2a896ab486c": "testCamel_float32",
    "jax-cause-17b8aa02f53c93f2": "test_numbered12",
    "jax-cause-0bd55e9a54abb9f3": "test_shaped_f32(3,4)",
    "jax-cause-1bd5fd4522e084eb": "test_hangs",
    "jax-cause-e65f6072946cac4c": "test_dies_silently",
    "jax-cause-ff2b29a709882fec": "test_dies_with_last_words",
    "jax-cause-c64506cd1d028dfd": "test_flaky",
    "jax-cause-5fc48c959976bab5": "test_flaky_with_telling_words",
    "jax-cause-4084bad04e31d8c3": "test_stored[small]",
    "jax-cause-684f896ba97a15c6": "test_other",
}
DRIVER, OVERFLOW = "jax-cause-78adbd84026c0b27", "jax-cause-4b1ddf448178812b"
UNSENT = "jax-cause-cf9acedd9dd05bc8"


@pytest.fixture(scope="module")
def found():
    """What is asked of this computer only once."""
    return {}


@pytest.fixture
def team(tmp_path):
    with team_in(tmp_path, cloud=True) as team:
        yield team


@pytest.fixture
def old(real, team, found, monkeypatch):
    """The project as the release left it, as the current folder. Its Jira is empty."""
    machine.set_up(real, RELEASE)
    if not found:
        found["packages"] = machine.packages_of(real)
    values = machine.placeholders(real, found["packages"])
    values |= {'"@PACKAGES@"': json.dumps(found["packages"]), "@HOST@": "node1"}
    machine.restore(RELEASE, real.root.parent, values | {"@JIRA@": team.jira.url})
    monkeypatch.chdir(real.root)
    return real


def read(path):
    return json.loads(Path(path).read_text())


def like(new, stored):
    """`new` without the keys that `stored` lacks, since a later release may add some."""
    if isinstance(new, dict) and isinstance(stored, dict):
        return {key: like(new[key], stored[key]) for key in new if key in stored}
    if isinstance(new, list) and isinstance(stored, list) and len(new) == len(stored):
        return list(map(like, new, stored))
    return stored if isinstance(new, float) and new == pytest.approx(stored, rel=1e-12) else new


def assert_whole(new, stored):
    assert like(new, stored) == stored


def tally():
    return Path("tally").read_text().split()


def test_results_open_whole_and_are_reported(old):
    files = sorted(Path("reports").glob("*/results.json"))
    assert len(files) == 6
    for file in files:
        stored = read(file)
        assert_whole(asdict(load_run(file.parent)), stored)
        code, said = command("report", file.parent)
        assert code == 0 and f"{stored['id']}: {stored['verdict']}" in said
    page = Path("reports/night-2/report.html").read_text()
    assert "test_hangs" in page and "test_now_gone" in page and "535.10" in page
    for ticket in read("reports/night-2/tickets.json")["tickets"]:
        assert f'href="{ticket["url"]}"' in page
    assert "tickets/8c07d67b4165212c.md" in Path("reports/upgrade/report.html").read_text()
    assert "test_no_words" in Path("reports/upgrade/sign-off.md").read_text()


def test_history_and_compare_read_them(old):
    code, said = command("history")
    assert code == 0 and "damaged" not in said
    with Path("reports/history/runs.csv").open() as file:
        runs = [row["run"] for row in csv.DictReader(file)]
    assert runs == ["night-1", "night-2", "late-1", "late-2", "stopped"]
    code, said = command("compare", "reports/night-1", "reports/night-2", "--all")
    assert code == 1 and "test_hangs" in said and STORED in said


def test_a_run_is_held_to_the_baseline_which_keeps_the_rest_when_it_moves(old):
    file = Path("baselines/cuda-nvidia-a100.json")
    stored = read(file)
    code, said = command("baseline", "show")
    assert code == 0 and "The first" in said and STORED in said
    done = old.run("speed/test_speed.py::test_other", NIGHT="2")
    (benchmark,) = done.run.benchmarks
    assert (done.code, benchmark.verdict, benchmark.method) == (1, "regression", "stored")
    assert benchmark.ratio == pytest.approx(1e6)
    assert done.run.stack_changes == ["driver nvidia: 535.10 -> 550.54"]
    config = Path("harness.toml")  # to keep this whole environment would take a gigabyte
    config.write_text(config.read_text().replace("[gate]", "[gate]\nkeep_stack = false"))
    assert command("baseline", "accept", done.folder, "--reason", "Slower")[0] == 0
    assert read(file)["benchmarks"][benchmark.id] != stored["benchmarks"].pop(benchmark.id)
    assert_whole(read(file), stored | {"format": 3})


def test_accepted_losses_stay_accepted(old):
    file = Path("baselines/lost-tests/cuda-nvidia-a100.json")
    (accepted,) = read(file)["accepted"]
    arguments = ("checks/test_outcomes.py::test_now_skipped", "--base", "reports/night-1")
    assert old.run(*arguments, NIGHT="2").run.lost == []
    aside = file.rename("aside")
    done = old.run(*arguments, NIGHT="2")
    assert [(loss.id, loss.passed_in) for loss in done.run.lost] == [(arguments[0], "night-1")]
    aside.rename(file)
    assert command("baseline", "accept", done.folder, "--only=tests", "--reason=Again")[0] == 0
    first, _ = read(file)["accepted"]
    assert_whole(first, accepted)


def test_known_failures_still_apply_and_can_be_pruned(old):
    file = Path("known-failures.toml")
    by_hand, _ = tomlkit.parse(file.read_text()).unwrap()["failure"]
    arguments = [f"checks/test_outcomes.py::test_{n}" for n in ("known", "takes_the_device_down")]
    cases = old.run(*arguments).run.cases
    assert [(case.outcome, case.note) for case in cases] == [
        ("known-failure", "No FFT yet (JAX-99)"),
        ("known-failure", "Not run: It resets the GPU"),
    ]
    assert "Dropped 0 patterns" in command("known", "prune", "reports/night-2")[1]
    assert command("known", "prune", old.run(*arguments, MENDED="1").folder)[0] == 0
    assert tomlkit.parse(file.read_text()).unwrap() == {"format": 1, "failure": [by_hand]}
    assert "# Written by hand." in file.read_text()


def test_an_interrupted_run_ends_as_the_release_ended_it(old):
    folder = old.root / "reports/stopped"
    before = read(folder / "results.json")
    (folder / "results.json").unlink()  # the journal alone must serve
    done = old.resume(folder)
    assert done.code == 1, done.out + done.err
    # The one test that had not run, and the pair that two benchmarks lacked.
    assert tally() == ["test_moves_to_the_cpu", "test_old_crashes_once", "test_paired"]
    new, expected = read(folder / "results.json"), read("../resumed/results.json")
    assert new["duration"] > before["duration"]
    del expected["duration"], expected["stack"]["host"], expected["against"]["host"]
    del expected["against_changes"]  # which today also lists the variables of the config
    for found in (x for b in expected["benchmarks"] for x in (b, *b["costs"])):
        del found["low"], found["high"]  # today's estimator gives the intervals
    assert_whole(new, expected)


def test_a_run_whose_controller_died_goes_on_after_its_last_job(old):
    config = Path("harness.toml").read_text()
    cluster = StandIn(old).site()
    old.write("harness.toml", config)
    file = Path("reports/queued/jobs/jobs.json")
    first, second = read(file)["jobs"]
    for job in (first, second):  # the scheduler has long forgotten them
        cluster.touch(f"job-{job['id']}.json", json.dumps(job | {"state": "VANISHED"}))
    try:
        done = old.resume(old.root / "reports/queued")
    finally:
        cluster.drain()
    assert (done.code, done.run.counts()) == (0, {"passed": 3}), done.out + done.err
    assert tally() == ["test_struck", "test_after"]
    # Only its end.json tells that the second job did not vanish.
    second |= {"over": True, "mishap": "Job 2 was ended."}
    assert_whole(read(file), {"follow_ups": 0, "jobs": [first, second, {"id": "3", "over": True}]})
    assert {first["mishap"], second["mishap"]} <= set(done.run.notes)


def test_staged_suites_are_found_with_no_network(old):
    cache = old.root.parent / "cache/jax-harness"
    before = sorted(cache.glob("*/*"))
    done = old.run("cloned", "patched", "copied")
    assert (done.code, done.run.counts()) == (0, {"passed": 3}), done.out
    assert sorted(cache.glob("*/*")) == before


def test_each_cause_keeps_its_label(old, team):
    Path("reports/jira-ledger.json").unlink()
    file = Path("reports/night-2/tickets.json")
    stored = read(file)
    file.unlink()
    team.configure("max_new = 100")
    assert team.file(file.parent) == 0
    team.configure("max_new = 0")
    assert team.file(Path("reports/late-1")) == 0
    labels = {key: issue.fields["labels"] for key, issue in team.jira.issues.items()}
    driver, *tickets = read(file)["tickets"]
    assert {
        labels[ticket["key"]][1]: " ".join(name.rpartition("::")[2] for name in ticket["cases"])
        for ticket in tickets
    } == LABELS
    assert labels[driver["key"]] == ["jax-harness-jax", DRIVER, "jax-driver"]
    assert labels["JAX-24"] == ["jax-harness-jax", OVERFLOW, "jax-overflow"]
    assert list(labels.values()) == [issue["fields"]["labels"] for issue in read("../jira.json")]
    for ticket in stored["tickets"]:  # it is found by its label, so its wording may change
        del ticket["title"]
    assert_whole(read(file), stored)


@pytest.fixture
def filed(old, team):
    """Jira has the tickets that the release filed."""
    for stored in read("../jira.json"):
        issue = team.jira.add(stored.pop("fields"))
        vars(issue).update(stored)
    team.configure("max_new = 100")
    return team


def next_night(name):
    folder = Path(shutil.copytree(f"reports/{name}", "reports/next"))
    run = read(folder / "results.json") | {"id": "next", "started": "2027-01-01T00:00:00+00:00"}
    (folder / "results.json").write_text(json.dumps(run))
    return folder


def test_the_ledger_sends_what_it_owes_and_files_nothing_twice(filed):
    file, jira = Path("reports/jira-ledger.json"), filed.jira
    stored = read(file)
    owed = stored["causes"].pop(UNSENT.removeprefix("jax-cause-"))["unsent"][0]
    assert filed.file(Path("reports/night-2")) == 0
    assert_whole(read(file), stored | {"unlinked": []})
    *_, sent = jira.issues.values()
    assert (sent.key, sent.fields["labels"][1]) == ("JAX-25", UNSENT)
    assert (sent.fields["summary"], sent.attachments[0][1]) == (owed["title"], owed["attachment"])
    assert all(block["text"] in sent.fields["description"] for block in owed["body"])
    assert read("reports/late-2/tickets.json")["tickets"][0]["key"] == "JAX-25"
    comments = [list(issue.comments) for issue in jira.issues.values()]
    assert filed.file(next_night("night-2")) == 0
    assert [issue.comments for issue in jira.issues.values()] == comments


def test_a_lost_ledger_is_rebuilt_from_the_tickets_properties(filed):
    file = Path("reports/jira-ledger.json")
    stored = read(file)["causes"]
    file.unlink()
    assert filed.file(Path("reports/night-2")) == 0
    kept = ("backend", "kind", "first", "latest", "waiting", "issue", "told")
    expected = {key: {name: e[name] for name in kept} for key, e in stored.items() if e["issue"]}
    assert_whole(read(file)["causes"], expected)
    assert len(filed.jira.issues) == len(expected) == 24


def test_a_kept_seed_is_still_the_same_program(old):
    (file,) = Path("reports/kept/cpu/default/generated").iterdir()
    stored = file.read_text()
    old.write("known-failures.toml", '[[failure]]\ntests = "*"\nreason = "r"\nerror = "in dot"')
    # The real jax, with the fault that the seed found.
    _, repository = old.env["PYTHONPATH"].split(os.pathsep)
    path = os.pathsep.join([str(old.root / "plant"), repository])
    arguments = ("suites/generated/test_search.py", "--backend=cpu", "-k", "test_seed")
    done = old.run(*arguments, PYTHONPATH=path)
    (case,) = done.run.cases
    assert case.id == "suites/generated/test_search.py::test_seed[v2-637155700708]"
    assert "Generated program: wrong value in dot." in case.message
    assert file.read_text() == stored
