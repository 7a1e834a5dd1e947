"""From a site's table to its job, and from a scheduler's words to what became of the job."""

import re
import shlex
import subprocess

import pytest

from harness.cli import main
from harness.cluster import pbs, slurm
from harness.cluster.launchers import for_launcher, launch_command
from harness.cluster.script import job_script
from harness.config.loading import load_config
from harness.util.processes import Finished

SBATCH = "sbatch --parsable --export=NONE --no-requeue --no-kill --job-name=NAME"
QSUB = "qsub -N NAME -r n -j oe -o scheduler.log"
END = "--time=12:00:00 --output=scheduler.log"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SLURM_JOB_ID", "PBS_JOBID"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "harness.toml"


@pytest.mark.parametrize(
    ("site", "keys", "command", "line"),
    [
        (
            "aurora",
            'account = "p"',
            f"{QSUB} -A p -q capacity -l select=4 -l walltime=12:00:00 -l place=scatter "
            "-l filesystems=home:flare",
            "export ZE_FLAT_DEVICE_HIERARCHY=FLAT",
        ),
        (
            "oci",
            "",
            f"{SBATCH} --nodes=4 --ntasks-per-node=8 --gres=gpu:8 {END} --exclusive",
            "export NCCL_IB_GID_INDEX=3",
        ),
        (
            "sulis",
            'gpu_type = "lovelace_l40"\ngpus = 2\naccount = 7',
            f"{SBATCH} --account=7 --partition=gpu --nodes=1 --ntasks-per-node=2 "
            f"--gres=gpu:lovelace_l40:2 --cpus-per-task=42 --mem-per-cpu=3850 {END}",
            "{ module purge",
        ),
        (
            "soscip",
            "",
            f"{SBATCH} --nodes=1 --ntasks-per-node=4 --gres=gpu:4 {END}",
            "#!/bin/bash -l",
        ),
        (
            "mine",
            'scheduler = " PBS"\ngpus = 2\ncpus_per_task = 8\nmemory_per_cpu = 100\n'
            'walltime = "1-01:02:03"',
            f"{QSUB} -l select=1:ncpus=16:ngpus=2:mem=1600mb -l walltime=25:02:03",
            "#!/bin/bash -l",
        ),
    ],
)
def test_a_dry_run_shows_the_command_and_the_script(file, capsys, site, keys, command, line):
    file.write_text(f"[sites.{site}]\n{keys}")
    assert main(["run", "weekly", "--site", site.title(), "--dry-run"]) == 0
    lines = re.sub(r"harness-[0-9a-f]{7}\b", "NAME", capsys.readouterr().out).splitlines()
    assert {f"  {command} job.sh", f"  {line}", "  suites/distributed"} <= set(lines), lines
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("site", "keys", "words"),
    [
        ("sulis", "gpus = 4", "sites.sulis.gpus is 4, and a node here has at most 3"),
        ("sulis", 'gpu_type = "ampere_a100,lovelace_l40"', "cannot mix two"),
        ("sulis", 'options = ["--gres=gpu:lovelace_l40:1"]', "options asks for GPUs"),
        ("soscip", "gpus = 2", "numa needs one number for each of a node's 2 devices"),
        ("aurora", 'launcher = "srun"', 'Use "mpiexec"'),
        ("aurora", "walltime = 60", '"12:00:00"'),
        ("aurora", 'walltime = "30:00"', '"12:00:00"'),
        ("aurora", 'account = "-V"', "one word"),
        ("aurora", 'options = ["-l \'a"]', "close each quote"),
        ("aurora", "node = 2", "Did you mean 'nodes'"),
        ("new", "nodes = 2", "sites.new.scheduler is missing"),
        ("new", 'scheduler = "lsf"', "Valid: pbs, slurm"),
        ("new", 'scheduler = "pbs"', "has no [sites.auroa]. Did you mean 'aurora'"),
    ],
)
def test_a_wrong_site_is_named_with_its_fix(file, capsys, site, keys, words):
    file.write_text(f"[sites.{site}]\n{keys}")
    assert main(["run", "ops", "--site", "auroa"]) == 2
    assert words in capsys.readouterr().err


def test_without_the_scheduler_nothing_is_left(file, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(file.parent))
    assert main(["run", "ops", "--site", "aurora"]) == 2
    assert "There is no qsub here" in capsys.readouterr().err
    assert not list(file.parent.glob("reports/*"))


def test_paths_and_values_stay_text_in_the_script(file):
    awkward = "a b'\"; touch injected $(touch injected) `x` %j\n#PBS -V"
    job = file.parent / awkward
    job.mkdir()
    file.write_text(f"[sites.oci.env]\nA = '''{awkward}'''")
    script = job_script(load_config().site("oci"), job, job, {"XLA_FLAGS": awkward})
    before, command = script.split("\nexec /")
    assert shlex.split(command)[-2:] == [str(job), "$SECONDS"]
    subprocess.run(["bash", "-c", f'{before}\nprintf "%s|" "$A" "$XLA_FLAGS" "$PWD"'], check=True)
    assert (job / "job.log").read_text() == f"{awkward}|{awkward}|{job}|"
    assert not list(file.parent.rglob("injected"))


def test_launchers_give_each_rank_its_whole_node(file):
    sites = load_config().sites
    hosts = file.parent / "a-2.hosts"
    assert launch_command(sites["aurora"], ["a", "b"], 12, file.parent) == [
        *("mpiexec", "-n", "24", "--ppn", "12", "--hostfile", str(hosts), "--cpu-bind", "none")
    ]
    assert hosts.read_text() == "a\nb\n"
    assert {"--ntasks=16", "--ntasks-per-node=8", "--whole", "--kill-on-bad-exit=1"} <= set(
        launch_command(sites["oci"], ["a", "b"], 8, file.parent)
    )
    assert for_launcher({"SLURM_CPUS_PER_TASK": "42", "SLURM_JOB_ID": "1"}) == {"SLURM_JOB_ID": "1"}


@pytest.mark.parametrize(
    ("row", "state"),
    [
        ("TIMEOUT|0:0", "cut-off"),
        ("OUT_OF_MEMORY|0:125", "cut-off"),
        ("PREEMPTED|0:0", "cut-off"),
        ("BOOT_FAIL|0:0", "cut-off"),
        ("CANCELLED by 1000|0:15", "cancelled"),
        ("CANCELLED+|0:0", "cancelled"),
        ("COMPLETED|0:0", "exited"),
        ("FAILED|127:0", "failed"),
        ("FAILED|0:9", "cut-off"),
        ("FAILED|0:0", "cut-off"),
        ("FAILED|143:0", "cut-off"),
        ("RUNNING|0:0", "gone"),
        ("", "gone"),
    ],
)
def test_accounting_speaks_for_a_job_that_slurm_has_forgotten(monkeypatch, row, state):
    def call(command):
        assert command[1] == "--clusters=far" and "7" in command
        if command[0] == "sacct" and command[-1] != "--format=State,ExitCode":
            return Finished(1, "", "sacct: error: Invalid field requested")
        forgotten = Finished(1, "", "slurm_load_jobs error: Invalid job id specified")
        return Finished(0, f"{row}\n", "") if command[0] == "sacct" else forgotten

    monkeypatch.setattr(slurm, "call", call)
    assert slurm.Slurm().status("7;far").state == state


@pytest.mark.parametrize(
    ("reason", "state"),
    [("JobHeldAdmin", "held"), ("launch_failed_requeued_held", "held"), ("Priority", "queued")],
)
def test_slurm_says_in_its_reason_that_a_job_is_held(reason, state):
    assert slurm.status_of("PENDING", "0:0", reason).state == state


def test_a_state_that_slurm_adds_later_is_not_an_end():
    assert not slurm.status_of("HIBERNATING", "0:0", "None").over


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"job_state": "H"}, "held"),
        ({"job_state": "H", "depend": "afterok:6.server"}, "queued"),
        ({"job_state": "E", "Exit_status": "0"}, "running"),
        ({}, "cancelled"),
        ({"Exit_status": "0"}, "exited"),
        ({"Exit_status": "1"}, "failed"),
        *[({"Exit_status": code}, "cut-off") for code in ("-29", "-27", "-3", "-16", "265", "271")],
        ({"Exit_status": "271", "comment": "run and terminated by root@admin"}, "cut-off"),
        ({"Exit_status": "271", "comment": "run and terminated by ada@login"}, "cancelled"),
    ],
)
def test_what_became_of_a_pbs_job(fields, state):
    assert pbs.status_of({"job_state": "F", "Job_Owner": "ada@login", **fields}).state == state
