"""Reads the messages that processes inside a stack send."""

import json
from typing import Any

from harness.shared import messages
from harness.util.credentials import scrub
from harness.util.validation import parse


def decode(line: str | bytes) -> Any:
    """The message that `messages.encode` wrote as this line, with no secret in its text."""
    name, fields = json.loads(line)
    for key in fields.keys() & {"message", "errors", "error", "timing"}:
        fields[key] = _scrubbed(fields[key])
    return parse(getattr(messages, name), fields)


def _scrubbed(value: Any) -> Any:
    """`loaded` holds paths that the controller must open."""
    if isinstance(value, dict):
        return {key: item if key == "loaded" else _scrubbed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_scrubbed, value))
    return scrub(value) if isinstance(value, str) else value
