"""Finds the numbers in what a program prints. Those that follow the same words are one output."""

import re
from collections import defaultdict

from harness.shared.values import Values, of_texts

MAX_LABEL = 80

DATE = re.compile(
    r"\d{4}[-/_]\d\d[-/_]\d\d(?:[T_ -]\d\d(?:[-:_.]?\d\d){1,2})?|20\d{6}(?:[T_-]?\d{4,6})?"
)
_NO_RESULT = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]"  # a colour
    r"|(?:\b[A-Z][a-z]{2} +){2}\d\d? [\d:]{8}(?: \w+)? \d{4}"  # a date, as ctime gives it
    r"|(?<![\d.])\d{4}[-/]\d\d[-/]\d\d(?:T(?=\d))?|\b[IWE]\d{4}(?= \d\d:)"  # and as logs give it
    r"|(?<![\d.:])\d+:\d\d(?::\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)?(?![\d.])"  # a time
    r"|(?<![\d.])\d+(?:\.\d+){2,}[\w.+-]*"  # a version or an address
    r"|\b0x[0-9a-fA-F]+\b"
    r"|(?<![\w/.])\.{0,2}/(?:[\w.@+-]+/)+[\w.@+-]*"  # a path
    # How NumPy and JAX wrap a value differs between their releases.
    r"|\b(?:np\.\w+|\w*[Aa]rray)(?=\()|,\s+(?:dtype|weak_type)=\w+|,\s+shape=\([\d, ]*\)"
)
_DIGITS = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_NUMBER = (
    rf"(?:[-+]|(?<![\w.]))(?:{_DIGITS}|(?i:nan|inf(?:inity)?)\b)|\b(?:True|False|true|false)\b"
)
NUMBER = re.compile(_NUMBER)
_ARRAY_OR_NUMBER = re.compile(
    rf"(?P<array>\[(?:[-+\d\s.,eEj\[\]]|nan|inf|True|False|[()])*\])|{_NUMBER}|(?P<end>[\r\n])"
)


def numbers_in(text: str) -> list[str]:
    return NUMBER.findall(_NO_RESULT.sub(" ", text))


def words_in(text: str) -> str:
    """The words of a text that hold no digit, and are no number, date or path."""
    words = NUMBER.sub("0", _NO_RESULT.sub(" ", text)).split()
    return " ".join(w for w in words if re.search(r"[^\W\d]", w) and not re.search(r"\d", w))


def series_in(text: str) -> dict[str, Values]:
    """The numbers, by the start of their line, in which `#` stands for each number or array."""
    text = _NO_RESULT.sub(" ", text)
    found: dict[str, list[str]] = defaultdict(list)
    line, position = "", 0
    for match in _ARRAY_OR_NUMBER.finditer(text):
        before, position = text[position : match.start()], match.end()
        if match["end"]:
            line = ""
        elif numbers := NUMBER.findall(match[0]) if match["array"] else [match[0]]:
            # Past this length, all the numbers of a line are one output.
            line = f"{line}{before}#" if len(line) < 4 * MAX_LABEL else line
            found[line] += numbers
    labelled: dict[str, list[str]] = defaultdict(list)
    for start, numbers in found.items():
        labelled[_label(start)] += numbers
    return {label: of_texts(numbers) for label, numbers in labelled.items()}


def _label(start: str) -> str:
    label = " ".join(re.sub(r"[()]", " ", start).split())
    if len(label) <= MAX_LABEL:
        return label
    return f"{label[: MAX_LABEL // 2]}...{label[-MAX_LABEL // 2 :]} ({label.count('#')})"
