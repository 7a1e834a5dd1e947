"""The example in docs/suites.md works as printed, and fails when its model is wrong."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs" / "suites.md").read_text(encoding="utf-8")
WRONG_ONES = """
class jnp:
    def __init__(self, n): self.sum = lambda: n + int(os.getenv("OFF", 0))
jnp.ones = jnp
"""


def test_example(real):
    path, code = re.search(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S).groups()
    real.write(path, code)
    real.write("checks/test_typo.py", code.replace("- 2 * u", "- 2.001 * u"))
    outcomes = {case.id.partition("::")[0]: case.outcome for case in real.run("checks").run.cases}
    assert outcomes == {path: "passed", "checks/test_typo.py": "failed"}


def test_example_search(project):
    path, code = re.search(r"```python\n# (mine/\S+)\n(.*?)```", PAGE, re.S).groups()
    project.write(path, code.replace("import jax.numpy as jnp", "") + WRONG_ONES)
    project.write("harness.toml", '[suites.mine]\npaths = ["mine"]\nsearch = true')
    done = project.run("mine", "--env=OFF=1", "--against=default")
    assert (done.code, done.run.counts()) == (1, {"passed": 1, "failed": 5}), done.out
    assert "It passes on stack 'default'" in done.out and "$OFF: none -> 1" in done.out
