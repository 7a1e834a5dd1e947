"""The example in docs/suites.md works as printed, and fails when its model is wrong."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs" / "suites.md").read_text(encoding="utf-8")


def test_example(real):
    path, code = re.search(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S).groups()
    real.write(path, code)
    real.write("checks/test_typo.py", code.replace("- 2 * u", "- 2.001 * u"))
    outcomes = {case.id.partition("::")[0]: case.outcome for case in real.run("checks").run.cases}
    assert outcomes == {path: "passed", "checks/test_typo.py": "failed"}
