"""Writes a script that shows a fault with only jax and NumPy. It is saved only if it does.

The test's own code reads best, so that is tried first. Otherwise the script holds the StableHLO.
"""

import math
import pprint
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from harness.backends import MASK_VARIABLES, backend_of, platform_env
from harness.backends.plugin import LIBRARIES_VARIABLE
from harness.config.settings import BUNDLED, PACKAGE
from harness.diagnose.explain.culprits import Culprit, with_made_up_data
from harness.diagnose.explain.inquiry import Inquiry
from harness.diagnose.explain.standalone import NotAloneError, standalone_test
from harness.kept.variables import harmless
from harness.programs.tensors import pack, unpack
from harness.runner.trials import Setting, Trial
from harness.shared.ids import function_of
from harness.shared.private_files import is_code
from harness.shared.programs import Program, Tensor
from harness.util import git, processes
from harness.util.credentials import scrub
from harness.util.files import write_text

MIN_RATIO = 1.3
"""A script has no pair, so it can show only a slowdown of this size."""

_NO_SCRIPT = "No stand-alone script could be made to show it."
_CHECK_RESULT = """
executable = compile_program(PROGRAM)
if PROGRAM["inputs"] is not None:
    error = difference(execute(executable, place(PROGRAM)), PROGRAM["outputs"])
    assert error <= {tolerance:.3g}, f"the result is off by {{error:.3g}} of its size"
"""
_CHECK_TIME = """
start = time.perf_counter()
executable = compile_program(PROGRAM)
seconds = {seconds}
print(seconds, "seconds")
assert seconds <= LIMIT, f"it takes {{seconds:.3g}} s"
"""


def write_failure_script(inquiry: Inquiry, first: Trial, culprit: Culprit | None) -> None:
    header = _header(inquiry, culprit.program if culprit else None)
    if first.outcome == "timeout":
        limit = inquiry.trials.limit
        header += f"import faulthandler\n\nfaulthandler.dump_traceback_later({limit}, exit=True)\n"
    bodies = [_own_code(inquiry, first, "")]
    if culprit and inquiry.hides_data:
        culprit = _made_up(inquiry, culprit.program, at_least=culprit.difference / 100)
    if culprit and not _read_ignored_data(inquiry, first):
        check = _CHECK_RESULT.format(tolerance=min(culprit.difference / 4, 1e-3) or 1e-3)
        bodies.append(_with_program(culprit.program, check))
    for script in (header + body for body in bodies if body):
        fails, passing = _fails_alike(_run(inquiry, inquiry.bad, script), first), inquiry.passing
        if fails and (passing is None or _run(inquiry, passing, script).code == 0):
            return _save(inquiry, script)
    inquiry.evidence.append(_NO_SCRIPT)


def write_slowdown_script(
    inquiry: Inquiry, field: str, costliest: tuple[Program, str] | None
) -> None:
    bad, passing = inquiry.bad, inquiry.passing
    if not passing or field == "peak_bytes":
        inquiry.evidence.append(_NO_SCRIPT)
        return None
    for body in _timed_bodies(inquiry, field, costliest):
        header = _header(inquiry, costliest and costliest[0])
        unlimited = f'{header}LIMIT = float("inf")\n{body}'
        slow, fast = (_seconds(_run(inquiry, side, unlimited)) for side in (bad, passing))
        if fast and slow > MIN_RATIO * fast:
            machine = f"{slow:.3g} s against {fast:.3g} s on {bad.context.fingerprint.hardware}"
            script = f"{header}LIMIT = {math.sqrt(slow * fast):.3g}  # it took {machine}\n{body}"
            if _run(inquiry, bad, script).code == 1 and _run(inquiry, passing, script).code == 0:
                return _save(inquiry, script)
    inquiry.evidence.append(_NO_SCRIPT)


def _timed_bodies(
    inquiry: Inquiry, field: str, costliest: tuple[Program, str] | None
) -> Iterator[str]:
    trial = inquiry.trials.run(inquiry.bad)
    if body := _own_code(inquiry, trial, field):
        yield body
    if costliest and inquiry.hides_data:
        copy = _made_up(inquiry, costliest[0], at_least=0)
        costliest = (copy.program, costliest[1]) if copy else None
    if costliest and not _read_ignored_data(inquiry, trial):
        program, rose = costliest
        seconds = (
            "fastest(executable, PROGRAM)" if rose == "seconds" else "time.perf_counter() - start"
        )
        yield _with_program(program, _CHECK_TIME.format(seconds=seconds))


def _ignored_files(inquiry: Inquiry, files: list[str]) -> set[str]:
    """The user's files that git ignores. A script is attached to tickets, so it may hold none."""
    suite = inquiry.bad.context.suites[inquiry.trials.suite]
    others = [BUNDLED / "suites", suite.root] if suite.settings.outside else [BUNDLED / "suites"]
    return git.ignored(f for f in files if not any(map(Path(f).is_relative_to, others)))


def _read_ignored_data(inquiry: Inquiry, trial: Trial) -> bool:
    """Whether a program's inputs and constants may come from a file that git ignores."""
    return bool(_ignored_files(inquiry, [f for f in trial.imported if not is_code(f)]))


def _made_up(inquiry: Inquiry, program: Program, *, at_least: float) -> Culprit | None:
    """The program without the user's data, if it is then still wrong by so much."""
    passing = inquiry.passing
    copies = with_made_up_data(inquiry.trials, inquiry.bad, passing, program) if passing else []
    if copies and copies[0].difference >= at_least:
        return copies[0]
    inquiry.evidence.append(
        "It does not show with made-up data. To let a script hold the application's own, set "
        "`user_data = true` under [explain]."
    )
    return None


def _own_code(inquiry: Inquiry, trial: Trial, field: str) -> str:
    if inquiry.trials.substitute or inquiry.bad.context.suites[inquiry.trials.suite].app:
        return ""  # it has no test that would fail by itself
    case_id = inquiry.trials.case_id
    suite = inquiry.bad.context.suites[inquiry.trials.suite]
    file, function = suite.path_of(case_id), function_of(case_id).partition("::")[2]
    ignored = _ignored_files(inquiry, [str(file), *trial.imported])
    if str(file) in ignored:
        return ""
    modules = [name for name in trial.imported if is_code(name)]
    try:
        return standalone_test(file, function, trial.parameters, modules, field, ignored)
    except (NotAloneError, SyntaxError, OSError, UnicodeError, RecursionError):
        return ""


def _seconds(done: processes.Finished) -> float:
    printed = re.findall(r"^(\S+) seconds$", done.stdout, re.M)
    return float(printed[-1]) if printed and done.code == 0 else 0.0


def _with_program(program: Program, check: str) -> str:
    sources = ((PACKAGE / "programs" / name).read_text() for name in ("tensors.py", "replaying.py"))
    functions = "".join(source.split('"""\n', 1)[1] for source in sources)
    functions = functions.replace("from .tensors import unpack\n", "")
    tensors = {
        name: None if (found := getattr(program, name)) is None else list(map(_inline, found))
        for name in ("inputs", "outputs")
    }
    fields = {
        "devices": program.devices,
        "replicas": program.replicas,
        "propagation": program.propagation,
        **tensors,
    }
    text = program.text.replace("\\", "\\\\").replace("'''", "\\'''")
    data = pprint.pformat(fields, width=100, sort_dicts=False)
    return (
        f"\nTEXT = '''\n{text}'''\n# `outputs` are the right ones.\nPROGRAM = {data}\n"
        f"PROGRAM['text'] = TEXT\n{functions}\n{check}"
    )


def _inline(tensor: Tensor) -> dict[str, object]:
    packed = pack(unpack(vars(tensor)), tensor.shards)
    return {key: packed[key] for key in ("dtype", "shape", "shards", "data")}


def _header(inquiry: Inquiry, program: Program | None) -> str:
    """The pinned versions, and the variables that both stacks have."""
    context = inquiry.bad.context
    stack, good = context.fingerprint, inquiry.good.context.fingerprint if inquiry.good else None
    names = dict.fromkeys(["jax", "jaxlib", "numpy", stack.plugin.get("name", "")])
    pins = ", ".join(
        f'"{backend_of(stack).with_runtime(name, stack.packages)}=={stack.packages[name]}"'
        for name in names
        if name in stack.packages
    )
    own = {k: v for k, v in stack.env.items() if k not in MASK_VARIABLES and "CACHE" not in k}
    shared = {k: v for k, v in own.items() if good is None or good.env.get(k) == v}
    suite = harmless(context.suites[inquiry.trials.suite].settings.env)
    flags = [shared.pop("XLA_FLAGS", ""), suite.pop("XLA_FLAGS", "")]
    flags += inquiry.bad.flags
    if program and program.devices > 1:
        flags.append(f"--xla_force_host_platform_device_count={program.devices}")
    needs = " ".join(
        f"{k}={shlex.quote(v)}" for k, v in own.items() if good and good.env.get(k) != v
    )
    library = {k: v for k, v in platform_env(stack, {}).items() if k == LIBRARIES_VARIABLE}
    lines = [
        "# /// script",
        f'# requires-python = "=={".".join(stack.python.split(".")[:2])}.*"',
        f"# dependencies = [{pins}]",
        "# ///",
        f"# It fails with these versions, on {stack.hardware}.",
    ]
    if needs:
        lines.append(f"# Run it with {needs!a} set.")
    if good:
        without = ", or without that" if needs else ""
        lines.append(f"# It passes with jax {good.packages.get('jax')}{without}.")
    lines.append("import os\n")
    for name, value in {"JAX_PLATFORMS": stack.platform, **library, **shared, **suite}.items():
        lines.append(f"os.environ.setdefault({name!r}, {value!r})")
    if joined := " ".join(filter(None, flags)):
        lines.append(f'os.environ["XLA_FLAGS"] = {joined + " "!r} + os.getenv("XLA_FLAGS", "")')
    return "\n".join(lines) + "\n"


def _run(inquiry: Inquiry, setting: Setting, script: str) -> processes.Finished:
    file = inquiry.trials.new_folder() / "script.py"
    file.write_text(script, encoding="utf-8")
    command = [setting.context.stack.python, str(file)]
    return inquiry.trials.command(setting, command, file.parent, alone=True)


def _fails_alike(done: processes.Finished, first: Trial) -> bool:
    if first.outcome == "crashed" or (done.code or 0) < 0:  # a test's own subprocess may crash
        return (done.code or 0) < 0 and not first.message.startswith("assert")
    if first.outcome == "timeout":
        return done.code is None or "Timeout (" in done.stderr
    raised = re.findall(r"^(?:\w+\.)*(\w*(?:Error|Exception|Warning))\b", done.stderr, re.M)
    wrong = first.message.startswith(("assert ", "Failed: "))
    expected = "AssertionError" if wrong else first.message
    return done.code == 1 and any(name in expected for name in raised[-1:])


def _save(inquiry: Inquiry, script: str) -> None:
    inquiry.script = str(Path(f"{inquiry.files}.py"))
    write_text(inquiry.run_folder / inquiry.script, scrub(script))
    other = "the good stack" if inquiry.good else "the first cure"
    passes = f", and passed with {other}" if inquiry.passing else ""
    inquiry.evidence.append(f"The script was run: it failed on this stack{passes}.")
