"""What a secret is, and how secrets are kept out of child processes, text and stored files.

A variable is a secret, is harmless, or is neither. Text loses what is known to be a secret. A file
that travels, and a listing of the environment, keep only the values that are known to be harmless.
"""

import base64
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

SERVICES = ("JIRA", "JENKINS")
"""Each has its secret in NAME_TOKEN, and its user in NAME_USER."""
MASK = "****"

_SECRET_WORDS = {
    "TOKEN": r"TOKEN(?!S|IZ)",
    "PASS": r"PASSW|PASSPHRASE|(^|_)PASS$",
    "PW": r"(^|_)PW$|_PWD$",
    "KEY": r"_KEY|APIKEY",
    **{word: word for word in ("SECRET", "CREDENTIAL", "WEBHOOK")},
    **{word: rf"(^|_){word}(_|$)" for word in ("PAT", "AUTH", "CREDS", "COOKIE", "DSN")},
}
"""Each pattern for a secret's name, by text that it holds: logs are too long to match in full."""
_SECRET_NAME = re.compile("|".join(_SECRET_WORDS.values()), re.I)
_ABOUT_A_SECRET = ("_USER", "_USERNAME", "_NAME", "_TYPE", "_MODE", "_METHOD")
_HARMLESS_NAME = re.compile(
    r"(JAX|XLA|PJRT|ZE|ZES|ONEAPI|SYCL|XETLA|ONEDNN|DNNL|CCL|NCCL|CUDA|CUDNN|CUBLAS|OMP|KMP|OPENBLAS"
    r"|MKL|HIP|ROCR|HSA|MIOPEN|ROCBLAS|HIPBLASLT|RCCL|TF_(XLA|CUDNN|GPU|CPP)|LD|LC)_\w+"
    r"|LIBTPU_INIT_ARGS|NVIDIA_TF32_OVERRIDE|NUMBA_NUM_THREADS|LANG|PATH|PYTHONPATH"
)
_SWITCH = re.compile(r"|\d{1,3}(\.\d{1,3})?|true|false|on|off|yes|no", re.I)
# Anything shorter would be found in innocent text.
_SHORTEST = 6
_SHORTEST_PART = 4

_SHAPES = {
    **{start: rf"{start}[A-Za-z0-9]{{30,}}" for start in ("ghp_", "gho_", "ghs_", "hf_")},
    **{start: rf"{start}[\w-]{{20,}}" for start in ("github_pat_", "glpat-", "xoxb-", "xoxp-")},
    "AKIA": r"\bAKIA[A-Z0-9]{16}\b",
    "hooks.slack.com/": r"(?<=hooks\.slack\.com/)[\w/-]+",
    "Authorization: ": r"(?:(?<=Authorization: Bearer )|(?<=Authorization: Basic ))[\w.~+/=-]+",
    "PRIVATE KEY-----": r"(?<=PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s]|\\n){40,}",
}
"""What is a secret by its look, by text that it holds."""
# A password may hold a slash. A port, as in https://host:8080/user@example.org, is no password.
_URL_USER = re.compile(r"(?<=://)(?:[^/\s:@]*:(?!\d{1,5}/)[^\s'\"]{0,300}|[^/\s]+)@")
_URL_QUERY = re.compile(r"([?&](\w+)=)[^&\s'\"]+")
_ENVIRON = re.compile(r"\benviron\(\{(?:.*\}\)|.*)")
_ITEM = re.compile(r"""(\b([A-Z_][A-Z0-9_]*)\\?['"][:,] b?\\?(['"]))((?:(?!\3)[^\\\n]|\\[^"])*)""")
_ASSIGNMENT = re.compile(r"""\b([A-Z_][A-Z0-9_]*)=(?!=)("[^"\n]*"|'[^'\n]*'|[^\s"'\\]+)""")
_ELIDED = re.compile(r"""(?<![^\s'"=])([^\s'"=]{0,300}?)\.\.\.([^\s'"]*)""")

_of_children: set[tuple[str, str]] = set()


def is_secret(name: str, value: str) -> bool:
    """Whether a variable must never be stored."""
    # A weak password may be a word that paths hold too.
    copied = [*_own_tokens(os.environ), *(s for s in _known()[0] if len(s) >= 2 * _SHORTEST)]
    return _looks_secret(name, value) or any(secret in value for secret in copied)


def is_harmless(name: str, value: str) -> bool:
    """Whether a variable's value may be published: by its name, or as a switch or existing path."""
    return _looks_harmless(name, value) and not is_secret(name, value)


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """A child's environment: `env` without the harness's own tokens, nor any copy of them.

    Other secrets stay, since a test may need them, and `scrub` knows them from now on.
    """
    _of_children.update(item for item in env.items() if not item[0].startswith("HARNESS_"))
    names = {f"{service}_{part}" for service in SERVICES for part in ("TOKEN", "USER")}
    tokens = _own_tokens(env)
    return {k: v for k, v in env.items() if k not in names and not any(t in v for t in tokens)}


def scrub(text: str) -> str:
    """The text without secrets, and without the values in any listing of the environment."""
    if len(text) < _SHORTEST:
        return text
    secrets, private = _known()

    def item(match: re.Match[str]) -> str:
        hidden = match[2] in private or _holds_secret(match[2], match[4])
        return match[1] + MASK if hidden else match[0]

    def assignment(match: re.Match[str]) -> str:
        name, value = match[1], match[2].strip("'\"")
        is_line = match.start() == 0 or match.string[match.start() - 1] == "\n"
        listed = is_line and any(v.startswith(value) for v in private.get(name, ()))
        return f"{name}={MASK}" if listed or _holds_secret(name, value) else match[0]

    def elided(match: re.Match[str]) -> str:  # pytest cuts the middle out of a long value
        start, end = (part if len(part) >= _SHORTEST_PART else "\0" for part in match.groups())
        return MASK if any(s.startswith(start) or s.endswith(end) for s in secrets) else match[0]

    for secret in secrets:
        text = text.replace(secret, MASK)
    text = _without_shapes(text)
    if "environ({" in text:
        text = _ENVIRON.sub(f"environ({MASK})", text)
    if any(s[:_SHORTEST_PART] in text or s[-_SHORTEST_PART:] in text for s in secrets):
        text = _ELIDED.sub(elided, text)
    names = (name for name in private if len(name) > 1)
    if any(word in text for word in (*_SECRET_WORDS, *names)):
        text = _ASSIGNMENT.sub(assignment, _ITEM.sub(item, text))
    return text


def _without_shapes(text: str) -> str:
    """Remove what is a secret by its look: well-known tokens, and the credentials in a URL."""
    if "://" in text:
        text = _URL_USER.sub("", text)
        text = _URL_QUERY.sub(lambda m: m[1] + MASK if _SECRET_NAME.search(m[2]) else m[0], text)
    for start, shape in _SHAPES.items():
        if start in text:
            text = re.sub(shape, MASK, text)
    return text


def _holds_secret(name: str, value: str) -> bool:
    """Whether text that gives a name this value gives away a secret, and is not code."""
    is_code = value.startswith("$") or "(" in value
    return len(value) >= _SHORTEST and not is_code and bool(_SECRET_NAME.search(name))


def _looks_secret(name: str, value: str) -> bool:
    inside = (_holds_secret(name, given) for name, given in _ASSIGNMENT.findall(value))
    return bool(_SECRET_NAME.search(name)) or _without_shapes(value) != value or any(inside)


def _looks_harmless(name: str, value: str) -> bool:
    return bool(_HARMLESS_NAME.fullmatch(name) or _SWITCH.fullmatch(value) or _is_path(value))


def _is_path(value: str) -> bool:
    paths = [path for path in value.split(os.pathsep) if path]
    return all(map(os.path.isabs, paths)) and any(map(os.path.exists, paths))


def _own_tokens(env: Mapping[str, str]) -> list[str]:
    """Each service's token as it is, and as HTTP's Basic scheme sends it."""
    found = []
    for service in SERVICES:
        token, user = (env.get(f"{service}_{part}", "").strip() for part in ("TOKEN", "USER"))
        if len(token) >= _SHORTEST:
            found += [base64.b64encode(os.fsencode(f"{user}:{token}")).decode(), token]
    return found


def _known() -> tuple[list[str], dict[str, list[str]]]:
    return _classified(tuple(os.environ.items()), frozenset(_of_children))


@functools.lru_cache(maxsize=1)
def _classified(
    own: tuple[tuple[str, str], ...], of_children: frozenset[tuple[str, str]]
) -> tuple[list[str], dict[str, list[str]]]:
    """The secret values, longest first; and the values of each variable that is not harmless."""
    secrets, private = set(_own_tokens(dict(own))), dict[str, list[str]]()
    for name, value in {*own, *of_children}:
        if _looks_secret(name, value) or not _looks_harmless(name, value):
            private.setdefault(name, []).append(value)
        if _SECRET_NAME.search(name) and not (name.endswith(_ABOUT_A_SECRET) or _is_path(value)):
            secrets.update([value.strip(), *map(str.strip, value.splitlines())])
    long_enough = (secret for secret in secrets if len(secret) >= _SHORTEST)
    return sorted(long_enough, key=len, reverse=True), private


def scrub_file(path: Path) -> None:
    """Scrub a text file that another process wrote. If there is no room for that, empty it."""

    def blocks() -> Iterator[str]:
        with path.open(encoding="latin-1", newline="") as file:  # any bytes survive it
            yield from map("".join, iter(lambda: file.readlines(1 << 20), []))

    if all(scrub(block) == block for block in blocks()):
        return
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("w", encoding="latin-1", newline="") as file:
            file.writelines(map(scrub, blocks()))
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        os.truncate(path, 0)
