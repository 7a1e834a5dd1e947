from pathlib import Path

import pytest

from harness.cli import main
from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.config.settings import BUNDLED

CLEAN = '[gate]\nthreshold = 0.1\n[suites.mine]\npaths = ["a"]\n[tiers.preci]\nsuites = ["mine"]\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "harness.toml"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("gate", "Gate").replace("preci", "PreCI").replace("thr", "Thr").encode(),
        CLEAN.replace('"mine"', '" Mine "').replace("0.1", '"10 %"').encode(),
        CLEAN.replace('["a"]', '"a"').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(file, saved):
    file.write_text(CLEAN)
    clean = load_config()
    file.write_bytes(saved)
    assert load_config() == clean and clean.gate.threshold == 0.1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[gate]\ntreshold = 0.1", ["gate.treshold", "Did you mean 'threshold'"]),
        ("[gates]", ["Did you mean 'gate'"]),
        ("[gate]\nthreshold = 5", ["gate.threshold", '0.05 or "5%"']),
        ("[gate]\nthreshold = -0.1", ["gate.threshold"]),
        ("[gate]\nthreshold = nan", ["gate.threshold"]),
        ('[gate]\nthreshold = "five"', ["gate.threshold"]),
        ("[gate]\nbudget = true", ["gate.budget", "a number"]),
        ('[gate]\nmachine = "../x"', ["gate.machine"]),
        ("[gate]\nbudget = 1\nBudget = 2", ["given twice"]),
        ('backend = "xpus"', ["Did you mean 'xpu'"]),
        ('[tiers.t]\nsuites = ["opps"]', ["tiers.t.suites", "Did you mean 'ops'"]),
        ("[tiers.t]\nbudget = 1", ["tiers.t.suites is missing"]),
        ('[tiers.ops]\nsuites = ["ops"]', ["both a tier and a suite"]),
        ("[suites.s]\ntimeout = 5", ["needs `paths`"]),
        ('[suites.s]\ngit = "u"', ["suites.s.ref is missing"]),
        ('[suites.s]\ngit = "--upload-pack=x"\nref = "r"', ["dash"]),
        ('[suites.jax-ut]\npaths = ["../x"]', ["inside the repository"]),
        ('[suites.ops]\nrequires = ["--index-url=x"]', ["suites.ops.requires[1]"]),
        ('[stacks.s]\nenv = { "A B" = "1" }', ["stacks.s.env"]),
        ("stacks = 3", ["must be a table"]),
        ("[gate\n", ["not valid TOML", "line 1"]),
    ],
)
def test_a_wrong_key_or_value_is_named_with_its_file(file, capsys, text, words):
    file.write_text(text)
    assert main(["run", "ops", "--dry-run"]) == 2
    error = capsys.readouterr().err
    assert all(word in error for word in [str(file), *words]), error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "nighty"], "Did you mean 'nightly'"),
        (["run", "ops", "--backend", "cdua"], "Did you mean 'cuda'"),
        (["run", "ops", "--stack", "defalt"], "Did you mean 'default'"),
        (["run", "ops", "--jobs", "0"], "from 1 to"),
        (["run", "ops", "--config", "none.toml"], "Cannot read"),
        (["run", "x" * 5000], "is no tier, suite or path"),
        (["run", f"{Path(__file__).parent}/test_confg.py"], "Did you mean 'test_config.py'?"),
        (["run", "--app=a.py", "--steps", "4"], "quote it whole"),
        (["run", "suites/ops/test_sotr.py"], "Did you mean 'test_sort.py'?"),
        (["run", "jax-utt/tests/lax_test.py"], "Did you mean 'jax-ut'?"),
        (["run", "a/" + "x" * 5000], "is no tier, suite or path"),
        (["run"], "Name a tier"),
        (["run", "--resume", "none"], "holds no run"),
        (["known", "add", "none"], "holds no results.json"),
        (["docter"], "Did you mean 'doctor'"),
    ],
)
def test_wrong_arguments_get_exit_2_and_leave_nothing(file, capsys, arguments, words):
    assert main(arguments) == 2
    assert words in capsys.readouterr().err
    assert not list(file.parent.iterdir())


def test_a_wrong_keyword_expression_gets_exit_2(project):
    project.write("test_a.py", "def test_a(): pass")
    done = project.run("test_a.py", "-k", "a and")
    assert done.code == 2 and "'-k'" in done.err and not done.folder.exists()


def test_config_is_laid_over_the_defaults_and_paths_start_at_its_folder(tmp_path):
    (tmp_path / "site" / "checks").mkdir(parents=True)
    file = tmp_path / "site" / "x.toml"
    file.write_text('reports = "r"\n[suites.ops]\ntimeout = 7\n[suites.models]\npaths = ["checks"]')
    config = load_config(file)
    suites = make_plan(config, ["OPS", "models"], tmp_path).suites
    assert (suites["ops"].root, suites["ops"].settings.timeout) == (BUNDLED, 7)
    assert suites["models"].path_of("checks") == tmp_path / "site" / "checks"
    assert config.reports == tmp_path / "site" / "r"


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("", 30),
        ("[gate]\nbudget = 300", 300),
        ("[gate]\nbudget = 1\n[tiers.preci]\nbudget = 30", 30),
    ],
)
def test_the_budget_is_the_users_tier_then_the_users_gate_then_the_packaged(file, text, budget):
    file.write_text(text)
    config = load_config()
    assert make_plan(config, ["preci"], file.parent).budget(config) == budget


def test_the_tier_picks_the_size_with_a_smaller_one_on_the_cpu(file):
    plan = make_plan(load_config(), ["nightly"], file.parent)
    assert (plan.size("xpu"), plan.size("cpu")) == ("medium", "small")
