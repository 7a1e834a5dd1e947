"""Each bundled suite stages what it imports, unless every release of jax brings that."""

import ast
import sys

import pytest
from packaging.requirements import Requirement

from harness.config.loading import load_config
from harness.config.settings import BUNDLED

# A worker is given the harness and the suites.
IN_EVERY_STACK = {"jax", "jaxlib", "numpy", "ml_dtypes", "pytest", "suites", "harness"}


def imported_by(file, seen):
    """The packages that importing the file loads, through the suites' other files too."""
    if not file.is_file() or file in seen:
        return
    seen.add(file)
    for node in ast.parse(file.read_text()).body:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level:
            module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for path in (module, *(module / alias.name for alias in node.names)):
                yield from imported_by(path.with_suffix(".py"), seen)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("name", ["ops", "features", "models", "generated", "distributed"])
def test_a_suite_requires_what_it_imports(name, tmp_path):
    suite, seen = load_config(folder=tmp_path).suites[name], set()
    files = [file for path in suite.paths for file in (BUNDLED / path).rglob("*.py")]
    imported = {package for file in files for package in imported_by(file, seen)}
    staged = {Requirement(text).name for text in suite.requires}
    assert "jax" in imported
    assert imported - staged - IN_EVERY_STACK - sys.stdlib_module_names == set()
