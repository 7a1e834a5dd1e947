"""Reads a failure's message: what kind of error it is, and how wrong a value was."""

import math
import re

from harness.shared.signature import CHECK_FAILED, headline, join_numbers, normalise, signature
from harness.util.credentials import scrub

_DISK_ERROR = re.compile(
    r"No space left on device|Disk quota exceeded|Stale file handle|Read-only file system"
)
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception|Warning|Failed)\w*)(?:: ?|$)")
_FINDING = re.compile(r"RuntimeError: Generated program: (.*?)\.?")
_SILENT_DEATH = re.compile(r"The process ([^:]*?)(?: in \S+)?$")
# What NumPy, unittest and pytest say of any wrong value. The rest of the line is the test's data.
_GENERIC_ASSERTION = re.compile(
    r"$|assert\b|DID NOT |Not equal to tol|(Arrays|Items|Tuples|Lists|Sequences) (are not|differ)"
    r"|.*( != | == | is not (true|false|None)| not (raised|triggered|found in|less|greater))"
)
_BACKEND_ERROR = re.compile(
    r"\b(UNIMPLEMENTED|INTERNAL|NOT_FOUND|RESOURCE_EXHAUSTED|FAILED_PRECONDITION):"
    r"|(?i:\b(not implemented|unimplemented|not supported|unsupported|(no|missing) (\w+ )?kernel))"
)
# Python's own messages, which read the same wherever they arise.
_GENERIC_ERROR = re.compile(
    r"(Index|Key|ZeroDivision|Overflow|Recursion|Memory|Timeout)Error|StopIteration"
    r"|.*'NoneType' object|.*values to unpack|.*could not be broadcast|.*math domain error"
)
_MISSING_CALLS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"No FFI handler registered for ([\w.$]+)",
        r"No registered implementation for (?:FFI |untyped )?custom call to ([\w.$]+)",
        r"(?:Unknown|unsupported) custom.call target(?: name)?:? ['\"]?([\w.$]+)",
        r"Custom call target ['\"]?([\w.$]+)['\"]? (?:is|was) not",
        r"translation rule for (primitive '[\w-]+') not found",
        r"`(\w+)` not supported on \w+ backend",
        r"\b(PJRT_\w+)\b.* (?:not implemented|unimplemented)",
    )
]
_UNIMPLEMENTED = re.compile(r"(?:UNIMPLEMENTED|NotImplementedError): ?(.*)")
_LIBRARY = re.compile(r"(lapack|blas|(?:cu|hip|roc)(?:solver|blas|sparse))_")
MARGIN = 10
"""A mismatch varies with the seed and the hardware, so only one this many times larger is new."""
_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)"
_VALUE = rf"(?:[\w.]+\()?({_NUMBER})(?:,[^()]*)?\)?"  # also np.float64(1.5), Array(1.5, dtype=...)
_NOT_FINITE = re.compile(r"(?:nan|inf) (?:location|values) mismatch")
# NumPy, JAX, pytest.approx and the bundled suites; then unittest.
_STATED = re.compile(
    rf"(?:Max absolute difference[a-z ]*:|off by) ({_NUMBER})|\(({_NUMBER}) difference"
)
_COMPARED = re.compile(
    rf"^(?:AssertionError: )?(?:assert )?{_VALUE} (?:[=!<>]=|[<>]) {_VALUE}(?: |$)", re.M
)
_FLOAT = re.compile(r"(?<![\w.])(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan|inf)(?![\w.]*\w)")


def plain_headline(message: str) -> str:
    """An error's first line, for a reader: without classes and paths that say nothing."""
    line = headline(message)
    if finding := _FINDING.fullmatch(line):
        symptom = re.sub(r"\s*\bvs\. \)", "", finding[1])  # what is left of a check's values
        return f"A generated program: {symptom}"
    line = re.sub(r"^(\w+\.)*(Jax|Xla)RuntimeError: (?=[A-Z_]+: )", "", line)  # its code says more
    return re.sub(r" \(/\S+/site-packages/\S+\)$", "", line)


def is_disk_error(message: str) -> bool:
    return bool(_DISK_ERROR.search(headline(message)))


def error_of(outcome: str, message: str) -> tuple[str, bool]:
    """The error's signature, and whether it identifies the fault without the test's name."""
    if outcome == "timeout":
        return "timeout", False
    line = headline(message)
    if outcome == "crashed" and (death := _SILENT_DEATH.match(line)):
        return death[1], False  # where a corrupted process dies is chance
    exception = _EXCEPTION.match(line)
    name, text = (exception[1], line[exception.end() :]) if exception else ("", line)
    # The same error has had several classes, and names the function that was being compiled.
    name = name.replace("XlaRuntimeError", "JaxRuntimeError")
    error = signature(f"{name}: " + re.sub(r"\b(p?jit)(\([^()]*\)|_[\w<>]+)", r"\1", text))
    if _BACKEND_ERROR.search(text):
        return error, True
    if name in ("AssertionError", "Failed") or text.startswith("assert "):
        return ("assertion" if _GENERIC_ASSERTION.match(text) else error), False
    has_text = re.search(r"[^\W\d]{2}", re.sub(r"<\w+>", "", normalise(text)))
    return error, bool(has_text) and not _GENERIC_ERROR.match(error)


def comparable(message: str) -> str:
    """What two runs' messages of the same error have in common."""
    return join_numbers(signature(scrub(message)))


def same_symptom(old: str, new: str) -> bool:
    """Whether a finding's two errors agree, and the new value is not far more wrong.

    The operation that they name may differ, since it depends on the shrinking.
    """
    first, second = (re.split(" in | that does not repeat", comparable(m))[0] for m in (old, new))
    return first == second and is_within(new, bound_for(old))


def missing_call(message: str) -> str:
    """What an error says that the backend lacks, or '' if it is another kind of error."""
    for pattern in _MISSING_CALLS:
        if found := pattern.search(message):
            return found[1].rstrip(".")
    found = _UNIMPLEMENTED.search(headline(message))
    return (normalise(found[1])[:120] or "something that it does not name") if found else ""


def missing_library(message: str) -> str:
    """The library whose routine an error says that the backend lacks, such as `lapack`; or ''."""
    return found[1] if (found := _LIBRARY.match(missing_call(message))) else ""


def mismatch_in(message: str) -> float | None:
    """The largest absolute difference that a failed assertion reports: infinite for a NaN.

    If it states none, the largest float that it shows stands in. None for any other error.
    """
    if not message.startswith(CHECK_FAILED):
        return None
    if _NOT_FINITE.search(message):
        return math.inf
    sizes = (
        [float(one or other) for one, other in _STATED.findall(message)]
        or [float(a) - float(b) for a, b in _COMPARED.findall(message)[:1] if a != b]
        or [float(number) for number in _FLOAT.findall(message)]
    )
    return max((math.inf if math.isnan(size) else abs(size) for size in sizes), default=None)


def bound_for(message: str) -> float | None:
    """The largest mismatch that is the same failure: a power of ten, with MARGIN to spare."""
    size = mismatch_in(message)
    if size is None or size == 0:
        return size
    return float(f"1e{math.ceil(math.log10(size * MARGIN))}") if size < 1e300 else math.inf


def is_within(message: str, bound: float | None) -> bool:
    """Whether a failure is no worse than the bound. One of unknown size is not."""
    return bound is None or ((size := mismatch_in(message)) is not None and size <= bound)
