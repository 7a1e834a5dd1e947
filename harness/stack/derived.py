"""Adds to a config the stacks and applications that only a request has."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.config.apps import AppConfig
from harness.config.settings import Config
from harness.results.run import DerivedStack, Request
from harness.shared.apps import PREFIX


def config_for(config: Config, request: Request) -> Config:
    given = {
        target.removeprefix(PREFIX): AppConfig(app.command, Path(app.cwd))
        for target, app in request.apps.items()
    }
    if request.compile_for:  # a benchmark's time is then that of its compilation
        gate = replace(config.gate, threshold=config.gate.compile_threshold, thresholds={})
        config = replace(config, gate=gate)
    return with_stacks(replace(config, apps=config.apps | given), request.stacks)


def with_stacks(config: Config, stacks: Mapping[str, DerivedStack]) -> Config:
    """The config with these stacks added. Each may start from one before it."""
    for name, stack in stacks.items():
        base = config.stack(stack.base)
        python, image = stack.python or base.python, stack.image or base.image
        derived = replace(base, python=python, env=base.env | stack.env, image=image)
        config = replace(config, stacks=config.stacks | {name: derived})
    return config
