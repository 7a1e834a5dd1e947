"""The file in a run's folder that lists the tests to try before all others."""

import json
from pathlib import Path

RUN_FIRST = "workers/first.json"


def read_first(run_folder: str) -> set[str]:
    file = Path(run_folder, RUN_FIRST)
    return set(json.loads(file.read_text())) if file.is_file() else set()
