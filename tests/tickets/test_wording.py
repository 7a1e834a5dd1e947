"""A ticket as its receiver reads it."""

from harness.config.settings import JiraConfig
from harness.results.explanation import Explanation
from harness.results.run import Benchmark, Case, Cost
from harness.tickets.markup import markdown
from harness.tickets.offline import contents_of
from tests.made_up import A100, night, saved

SCRIPT = "import jax\nx = jax.numpy.ones(3)\nprint(x + 1)"


def ticket(reports, item, **more):
    folder = saved(reports, run := night(0, [item], **more))
    quoted = "\n".join(f"E   {line}" for line in SCRIPT.splitlines())
    (folder / "log").write_text(f"F0101 the backend's own words\n{SCRIPT}\n{quoted}")
    (content,) = contents_of(run, folder, JiraConfig())[1]
    return content.title, markdown(content.title, content.body)


def test_a_finding_has_a_plain_title_opens_with_the_fault_and_holds_its_script_once(tmp_path):
    error = "RuntimeError: Generated program: crash (Check failed: bit_offset != nullptr vs. ))."
    cause = Explanation("An error is unexplained, for lack of time.", finished=False)
    case = Case("a.py::test_seed[1]", "failed", 1, f"{error}\n\n{SCRIPT}", log="log", cause=cause)
    title, text = ticket(tmp_path, case)
    assert title == "[xpu] A generated program: crash (Check failed: bit_offset != nullptr)"
    assert text.index("Failed in 1 case") < text.index("What was tried") < text.index("unexplained")
    assert text.count("print(x + 1)") == 1 and "the backend's own words" in text


def test_a_backends_error_is_titled_by_its_code_and_loses_jaxs_note_on_frames(tmp_path):
    note = f"{'-' * 20}\nFor simplicity, JAX has removed its internal frames from the traceback."
    error = f"jax.errors.JaxRuntimeError: NOT_FOUND: No FFI handler for mine\n{note}"
    title, text = ticket(
        tmp_path, Case("a.py::t", "failed", 1, error), stack_changes=["jax: 1 -> 2"]
    )
    assert title == "[xpu] NOT_FOUND: No FFI handler for mine"
    assert "For simplicity" not in text and "jax: 1 -> 2" in text


def test_a_rise_in_a_cost_is_named_and_so_are_both_stacks(tmp_path):
    cost = Cost("peak memory", "regression", 2.0, 1.9, 2.1, 0.1)
    slow = Benchmark("a.py::b", "regression", 1.0, 0.99, 1.01, threshold=0.05, costs=[cost])
    title, text = ticket(tmp_path, slow, against=A100)
    assert title == "[xpu] A rise in peak memory: a.py::b"
    assert "peak memory +100.0% (+90.0% to +110.0%), where 10% is allowed" in text
    assert "Stack 'default' was compared with stack 'default'" in text
