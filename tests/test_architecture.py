"""What docs/architecture.md and CONTRIBUTING.md say of the code."""

import ast
import re
import runpy
from collections import Counter
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
PACKAGE = REPOSITORY / "harness"


def test_each_file_that_the_page_names_exists():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    names = set(re.findall(r"\b(?:harness/)?((?:[a-z]+/)+\w+\.(?:py|toml))", page)) - {
        "scripts/reference.py"
    }
    absent = [name for name in names if "NAME" not in name and not (PACKAGE / name).is_file()]
    assert len(names) > 40 and absent == []


def test_a_class_name_has_one_meaning():
    trees = [ast.parse(file.read_text()) for file in PACKAGE.rglob("*.py")]
    names = Counter(
        n.name.lstrip("_") for t in trees for n in t.body if isinstance(n, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_each_link_in_the_docs_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("[bd]*/*.md")]:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_reference_has_the_commands_and_keys_that_the_code_has():
    script = runpy.run_path(str(REPOSITORY / "scripts/reference.py"))
    assert script["PAGE"].read_text() == script["current_page"](), "run scripts/reference.py"
