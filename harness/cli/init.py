"""`harness init`."""

import argparse
import os
from pathlib import Path

from harness.cli import options
from harness.config.settings import BUNDLED
from harness.util.errors import InputError
from harness.util.files import read_text, shown, write_text
from harness.workflows.starter import starter_config

JENKINSFILE = BUNDLED / "Jenkinsfile"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "--config", help="the file to write, in place of ./harness.toml")
    parser.add_argument("--dry-run", action="store_true", help="print it, and write nothing")


def handle(arguments: argparse.Namespace) -> int:
    file = (arguments.config or Path("harness.toml")).absolute()
    pipeline = file.with_name(JENKINSFILE.name)
    if arguments.dry_run:
        options.show(starter_config(file.parent)[0].splitlines())
        return 0
    if os.path.lexists(file) and os.path.lexists(pipeline):
        raise InputError(f"{shown(file)} exists. Add --dry-run to see what would be written.")
    if not os.path.lexists(file):
        text, found = starter_config(file.parent)
        write_text(file, text)
        options.show([f"Wrote {shown(file)}", *(f"  {line}" for line in found)])
    if not os.path.lexists(pipeline):
        write_text(pipeline, read_text(JENKINSFILE))
        options.show([f"Wrote {shown(pipeline)}, which needs no edit. Without Jenkins, delete it"])
        options.show(["  To set its jobs up, see docs/ci.md"])
    options.show(["Next: harness doctor, harness run preci, harness baseline record preci"])
    return 0
