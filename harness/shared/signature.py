"""What stays the same in an error message from one test, run or machine to the next."""

import re

CHECK_FAILED = ("AssertionError", "assert ", "Failed: ")
"""How the message of a failed check begins, as against that of any other error."""
MAX_MESSAGE = 4000
MAX_SIGNATURE = 200
IN_APPLICATIONS = "Your captures have each of its operations, in the same dtypes."
"""A finding whose message says this is listed first."""

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?j?)"
_VARYING = [
    (r"\x1b\[[0-9;]*m", ""),
    (r"(?<![\w>])(?:\.{0,2}/)[\w.+@~-]+(?:/[\w.+@~-]+)+/?|(?:[\w.+@~-]+/){2,}[\w.+-]+", "<path>"),
    (r"\b0x[0-9a-fA-F]+\b|\b(?=[a-f]*\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,12}){0,4}\b", "<n>"),
    (
        r"\b(?:b?float|u?int|complex|bf|[fsuic]|[FSUC]|BF)(?:4|8|16|32|64|128)(?:_?e\d\w*)?\b",
        "<dtype>",
    ),
    (rf"(?<![A-Za-z0-9>]){_NUMBER}(?:x\d+)*(?:[KMGT]i?B|B|ms|s)?(?![A-Za-z0-9])", "<n>"),
    (r"\s+", " "),
    (r"<n>(?:[, ]+<n>)+", "<n>"),
    (r"([\[({]) ?(?:<n>,? ?)?([\])}])", r"\1\2"),
]
_RULES = [(re.compile(pattern), replacement) for pattern, replacement in _VARYING]


def normalise(text: str) -> str:
    """The text with addresses, paths, dtypes, shapes and numbers replaced by placeholders."""
    text = text[:MAX_MESSAGE]
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text.strip()


def join_numbers(normalised: str) -> str:
    """Make one placeholder of a float whose long mantissa `normalise` took for a hash.

    `normalise` cannot be corrected itself, since tickets' labels are digests of what it gives.
    """
    return re.sub(r"[-+]?<n>(?:[-+.]?<n>)+", "<n>", normalised)


def headline(message: str) -> str:
    """The first line, with the next if the first only names the exception, as NumPy's do."""
    lines = [line.strip() for line in message[:MAX_MESSAGE].splitlines() if line.strip()]
    bare = len(lines) > 1 and lines[0].endswith(":")
    return " ".join(lines[: 2 if bare else 1])


def signature(message: str) -> str:
    """The normalised first line of an error, which errors of one kind have in common."""
    text = normalise(headline(message))
    if len(text) > MAX_SIGNATURE:
        text = text[: MAX_SIGNATURE + 1].rpartition(" ")[0] or text[:MAX_SIGNATURE]
    return text


def last_error(text: str) -> str:
    """The last block of `E   ` lines in a traceback as pytest prints it, or else the text."""
    blocks = re.findall(r"(?:^E(?: .*)?$\n?)+", text, re.M)
    if blocks:
        text = re.sub(r"^E {0,7}", "", blocks[-1], flags=re.M)
    return text.strip()[:MAX_MESSAGE]
