"""The names of files that are likely to hold a secret."""

import re

_PRIVATE = re.compile(
    r"(^|/)(\.|id_(rsa|dsa|ecdsa|ed25519))|token\b|secret|passw|credential"
    r"|\.(env|pem|key|p12|pfx|keytab)$",
    re.I,
)


def looks_private(path: str) -> bool:
    """Whether a path, from the folder that is being copied, is hidden or named like a secret."""
    return bool(_PRIVATE.search(path))


def is_code(path: str) -> bool:
    """Whether it names a module or a native library, and not data."""
    return bool(re.search(r"\.(py|so(\.\d+)*)$", path))
