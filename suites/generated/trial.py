"""How one attempt at a program went wrong."""

import re
from dataclasses import dataclass

from .device import Reply

WRONG = "wrong value"
UNIMPLEMENTED = re.compile(
    r"(?i)unimplemented|not ?implemented|unsupported|not supported|translation rule for primitive"
    r"|no registered implementation|no ffi handler registered"
)
# In an error: instructions, whatever is in brackets, and words with digits in them.
_VARYING = re.compile(r"%.*|\[.*?\]|\(.*?\)|\{.*?\}|\b\w*\d[\w.]*")


@dataclass(frozen=True)
class Trial:
    symptom: str = ""
    """How it went wrong, in words that like faults share. Empty if it did not."""
    detail: str = ""
    output: str = ""


def mishap(reply: Reply) -> Trial:
    if reply.status == "hang":
        return Trial("hang", "It gave no result in time.", output=reply.output)
    if reply.status == "crash":
        # Where damaged memory ends a process, and with which signal, is chance.
        check = re.search("Check failed: .*", reply.output)
        symptom = f"crash ({gist(check[0])})" if check else "crash"
        return Trial(symptom, f"The process ended with {reply.text}.", output=reply.output)
    text = re.sub(r"^(Xla|Jax)RuntimeError: ", "", reply.text)
    words = gist(re.sub(r"(?<=compile for the )\w+", "card", text))  # gist would drop "h100"
    return Trial(f"error ({words})", reply.text[:400], output=reply.output)


def gist(error: str) -> str:
    """Its first line, without what varies from one program to the next."""
    return " ".join(_VARYING.sub("", error.partition("\n")[0]).split())[:120]
