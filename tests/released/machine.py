"""The machine on which a release's files are made, and on which they are opened again.

Whatever differs from one computer to the next is stored as a placeholder, `@NAME@`. The digests
among these are worked out here, as the release did, and never by the code under test. So a change
to how the harness computes one fails a test, and these formulas must not follow it.
"""

import base64
import hashlib
import json
import os
import platform
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from tests.small_stack import small_stack

GIT_URL = "https://git.example.invalid/"
_LIST_PACKAGES = """
import importlib.metadata, json
print(json.dumps([(d.name, d.version) for d in importlib.metadata.distributions()]))
"""
_UNDER_TEST = (
    r"jax(lib|-\w+-(plugin|pjrt))?|numpy|scipy|ml-dtypes|intel-.*|nvidia-.*|pytest(-benchmark)?"
)
_KEPT_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH", "STANDIN")


def set_up(project, release):
    """Give the project the release's sources, one stand-in GPU and no way to fetch anything."""
    project.stand_in("cuda")
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    os.utime(project.root / "upstream/tests/a_test.py", ns=(10**18, 10**18))
    project.env = {
        name: value
        for name, value in project.env.items()
        if name in _KEPT_VARIABLES or name.startswith(("PYTHON", "PYTEST_", "TPU_", "XDG_"))
    }
    redirect = f'[url "{project.root / "server"}/"]\ninsteadOf = {GIT_URL}\n'
    project.env["GIT_CONFIG_GLOBAL"] = str(project.write("gitconfig", redirect))
    project.env["PIP_NO_INDEX"] = "1"
    project.tool("nvcc", "echo 'Cuda compilation tools, release 12.4, V12.4.131'")
    use_driver(project, "550.54")


def set_up_small_stack(project, release):
    """Give the project the release's sources, and a stack to keep. Returns its site-packages."""
    site = small_stack(project.stand_in())
    (site / "plugin.py").write_text("COST = 1\n")
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    return site


def keep_packages(project, site):
    """Put a stack's packages where 3c93215 kept them, and return their tree's digest."""
    home, store = site.parents[2], project.root.parent / "cache/jax-harness/store/v1/trees"
    shutil.copytree(
        site, store / "new" / site.relative_to(home), ignore=shutil.ignore_patterns("__pycache__")
    )
    files = {
        str(f.relative_to(store / "new")): f for f in (store / "new").rglob("*") if f.is_file()
    }
    listing = ""
    for path, file in sorted(files.items()):
        executable = "x" if file.stat().st_mode & 0o100 else ""
        listing += f"{path}\0{hashlib.sha256(file.read_bytes()).hexdigest()}{executable}\n"
    digest = hashlib.sha256(listing.encode()).hexdigest()[:32]
    (store / "new").rename(store / digest)
    return digest


def kept_placeholders(project, packages):
    version = sysconfig.get_python_version()
    return {
        "@TREE_OF_THE_PACKAGES@": packages,
        "@FOLDER@": str(project.root.parent),
        "@PYTHON@": os.path.realpath(sys.executable),
        "@PYTHON_HOME@": sys.base_prefix,
        "@LIB@": f"lib/python{version}",
        '"@PYTHON_RELEASE@"': f'"{version}"',
    }


def use_driver(project, version):
    project.tool("nvidia-smi", f'[ "$1" = -i ] && echo "1410, 0x0" || echo {version}')


def packages_of(project):
    listed = json.loads(project.call([sys.executable, "-c", _LIST_PACKAGES]).out)
    names = [(re.sub(r"[-_.]+", "-", name).lower(), version) for name, version in listed]
    return dict(sorted(dict(reversed(names)).items()))  # the first on the path wins


def placeholders(project, packages):
    root, sources = project.root, project.root.parent / "cache/jax-harness/sources"
    others = [name for name in packages if not re.fullmatch(_UNDER_TEST, name)]
    python = platform.python_version()
    file = root / "upstream/tests/a_test.py"
    checkout = _key(_key([(file, file.stat().st_size, 10**18)]), ["tests"], "")
    return {
        "@DIGEST_OF_A_SUITE@": _key(root, []),
        "@DIGEST_OF_A_SUITE_WITH_ENV@": _key(root, [("A", "1"), ("B", "2")]),
        "@DIGEST_OF_A_STAGED_SUITE@": _key(sources / "cloned-7ad65928342f065c", []),
        "@KEY_OF_THE_CHECKOUT@": checkout,
        "@KEY_OF_THE_PACKAGES@": _key(
            ["tinydep"], python.split(".")[:2], packages["numpy"], others
        ),
        "@JAX_DIGEST@": _jax_digest(project.site),
        "@PYTHON_VERSION@": python,
        "@FOLDER@": str(root.parent),
    }


def _key(*parts):
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def _jax_digest(site):
    hashes = {}
    for path in sorted((site / "jax").rglob("*.py")):
        digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest())
        hashes[path.relative_to(site).as_posix()] = "sha256=" + digest.decode().rstrip("=")
    return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:12]


def restore(release, folder, values):
    """Copy what the release stored into `folder`, with the placeholders filled in."""

    def filled(text):
        for placeholder, value in values.items():
            text = text.replace(placeholder, value)
        return text

    stored = release / "stored"
    for file in filter(Path.is_file, stored.rglob("*")):
        target = folder / filled(str(file.relative_to(stored)))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(filled(file.read_text()))
