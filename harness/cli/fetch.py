"""`harness fetch`."""

import argparse
from pathlib import Path

from harness.cli import options
from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.kept.rebuilding import rebuild_kept
from harness.stack.staging import stage_ahead
from harness.workflows.inputs import in_pull_request


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", "--config", "--stack", "--env")


def handle(arguments: argparse.Namespace) -> int:
    config, name = options.with_stack(arguments, load_config(arguments.config))
    plan = make_plan(config, options.targets_of(arguments), Path.cwd())
    status, suites = 0, []
    for staged, record in stage_ahead(plan, config, name, refresh=True):
        if staged is None:
            options.show([f"{record.name}: not staged: {record.unavailable}"])
            status = 3
            continue
        suites.append(staged)
        version = " ".join(record.source.get(key, "")[:12] for key in ("ref", "commit")).strip()
        parts = [
            *([f"{version} in {staged.root}".strip()] if staged.settings.outside else []),
            *([f"its packages in {staged.packages}"] if staged.packages else []),
        ]
        options.show([f"{record.name}: {'; '.join(parts) or 'needs nothing more'}"])
    if config.gate.keep_stack and not in_pull_request():
        for line, rebuilt in rebuild_kept(config, name, suites):
            options.show([line])
            status = status if rebuilt else 3
    return status
