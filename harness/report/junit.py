"""JUnit XML in which whatever keeps a run from passing shows as a failure or an error."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.results.run import FAILING, PASSING_TIMINGS, Benchmark, Case, Run
from harness.shared.signature import headline
from harness.util.formatting import change, interval

_ILLEGAL = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(run: Run) -> str:
    suites: dict[str, list[Element]] = defaultdict(list)
    for case in run.cases:
        if not case.waiting:
            suites[case.suite].append(_case(case))
    for benchmark in run.benchmarks:
        suites["performance"].append(_timing(benchmark))
    has_failure = any(e.find("failure") is not None for group in suites.values() for e in group)
    if run.verdict == "undecided" or (run.verdict == "fail" and not has_failure):
        verdict = Element("testcase", classname="harness", name="verdict")
        tag = "failure" if run.verdict == "fail" else "error"
        _add_result(verdict, tag, run.verdict, *run.reasons)
        suites["harness"].append(verdict)
    root = Element("testsuites", name=_xml_safe(run.id))
    for name, elements in suites.items():
        suite = SubElement(root, "testsuite")
        suite.extend(elements)
        for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(key, str(len(suite.findall(f"testcase/{tag}"))))
        seconds = sum(float(element.get("time", 0)) for element in elements)
        suite.attrib.update(name=name, tests=str(len(elements)), time=f"{seconds:.3f}")
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _xml_safe(text: str) -> str:
    return _ILLEGAL.sub(lambda match: ascii(match[0])[1:-1], text)


def _testcase(case_id: str, package: str = "") -> Element:
    """A <testcase> for a pytest id. Jenkins builds its tree from the dots in `classname`."""
    path, bracket, parameters = case_id.partition("[")
    file, *names = path.split("::")
    classname = ".".join([file.removesuffix(".py").replace("/", "."), *names[:-1]])
    name = (names[-1] if names else file) + bracket + parameters
    return Element("testcase", classname=_xml_safe(package + classname), name=_xml_safe(name))


def _add_result(testcase: Element, tag: str, kind: str, message: str, *details: str) -> None:
    child = SubElement(testcase, tag, type=kind, message=_xml_safe(headline(message)))
    child.text = _xml_safe("\n".join(filter(None, [message, *details])))


def _case(case: Case) -> Element:
    element = _testcase(case.id)
    element.set("time", f"{case.duration:.3f}")
    details = (
        case.note,
        "The base run fails the same way." if case.inherited else "",
        case.log and f"Log: {case.log}",
        case.reproduce and f"Reproduce: {case.reproduce}",
    )
    if case.outcome == "flaky":
        text = "\n".join(filter(None, [f"Flaky: {case.message}", *details]))
        SubElement(element, "system-out").text = _xml_safe(text)
    elif case.outcome != "passed":
        decides = case.outcome in FAILING and case.decides
        tag = "failure" if decides else "skipped"
        _add_result(element, tag, case.outcome, case.message, *details)
    return element


def _timing(benchmark: Benchmark) -> Element:
    element = _testcase(benchmark.id, "performance.")
    if benchmark.verdict in PASSING_TIMINGS:
        return element
    moved = f"{change(benchmark.ratio)} ({interval(benchmark.low, benchmark.high)})"
    parts = [
        benchmark.verdict,
        moved if benchmark.ratio and not benchmark.deciding_cost else "",
        benchmark.reason,
    ]
    tags = {"regression": "failure", "inconclusive": "error", "missing": "error"}
    tag = tags.get(benchmark.verdict, "skipped") if benchmark.decides else "skipped"
    reproduce = benchmark.reproduce and f"Reproduce: {benchmark.reproduce}"
    _add_result(element, tag, benchmark.verdict, ": ".join(filter(None, parts)), reproduce)
    return element
