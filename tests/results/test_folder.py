"""Which of a run's files may leave the machine."""

from harness.results.folder import RunFolder
from harness.util.files import write_text


def test_a_killed_runs_scratch_and_raw_application_output_are_not_published(tmp_path):
    public = ["logs/a-0123abcd-1.log", "workers/0001/output.log"]
    private = ["workers/0001/observed/printed.txt", "old/installed/a.py", ".caches/a/kernel"]
    for name in (*public, *private):
        write_text(tmp_path / name, "")
    assert sorted(RunFolder(tmp_path).publishable()) == public
