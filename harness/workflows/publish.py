"""The last step of a run: writes the files that people and other tools read."""

from collections.abc import Callable, Mapping
from pathlib import Path

from harness.gate.evidence import Evidence
from harness.report.benchmark_json import benchmark_json
from harness.report.junit import junit_xml
from harness.report.run_page import write_report
from harness.results.folder import JOURNAL, RunFolder
from harness.results.run import Run, load_run, save_run
from harness.runner.journal import read_state
from harness.util.files import write_text

BENCHMARK_JSON = "pytest-benchmark.json"


def publish(run: Run, evidence: Mapping[str, Evidence], folder: Path) -> None:
    """Write results.json, and then the files that derive from it."""
    with RunFolder(folder).locked():
        save_run(run, folder)
        _write_derived(run, evidence, folder)


def amend(folder: Path, change: Callable[[Run], Run]) -> Run:
    """Change a finished run as it is now, which another command may have changed meanwhile."""
    with RunFolder(folder).locked():
        save_run(run := change(load_run(folder)), folder)
        _rewrite_derived(run, folder)
    return run


def republish(folder: Path) -> tuple[Run, list[Path]]:
    """Write the derived files again. Returns the run, and those files."""
    with RunFolder(folder).locked():
        run = load_run(folder)
        return run, _rewrite_derived(run, folder)


def rewrite_report(folder: Path) -> None:
    """Write the page and the summaries again, as when the run has gained tickets."""
    with RunFolder(folder).locked():
        write_report(load_run(folder), folder)


def _rewrite_derived(run: Run, folder: Path) -> list[Path]:
    """The timings' rounds are only in the journal. Without it, pytest-benchmark.json stays."""
    evidence = read_state(folder)[0].evidence if (folder / JOURNAL).is_file() else {}
    timed = [benchmark.id for benchmark in run.benchmarks if benchmark.verdict != "missing"]
    complete = all(name in evidence and evidence[name].entries for name in timed)
    return _write_derived(run, evidence if complete else None, folder)


def _write_derived(run: Run, evidence: Mapping[str, Evidence] | None, folder: Path) -> list[Path]:
    texts = {folder / "junit.xml": junit_xml(run)}
    if evidence is not None:
        texts[folder / BENCHMARK_JSON] = benchmark_json(run, evidence)
    for file, text in texts.items():
        write_text(file, text)
    return [*write_report(run, folder), *texts]
