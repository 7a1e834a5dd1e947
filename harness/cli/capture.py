"""`harness capture`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from harness.cli import options
from harness.config.loading import load_config
from harness.report.terminal import table
from harness.shared.captures import DATA, INDEX, Capture
from harness.shared.signature import headline
from harness.util.files import shown
from harness.util.formatting import count
from harness.workflows.capture import capture_application
from harness.workflows.inputs import read_inputs

MAX_MEGABYTES = 500
MAX_LISTED = 8


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", nargs="*", metavar="NAME", help="an application of the config")
    options.add(parser, "--app", "--config", "--backend", "--stack", "--env")
    options.add(parser, "--out", required=True, help="the capture's own folder")
    add = parser.add_argument
    add("--made-up", action="store_true", help="save random numbers in place of its data")
    size = f"the most megabytes to save, before compression (default {MAX_MEGABYTES})"
    add("--max-size", default=MAX_MEGABYTES, **options.number(1, 1_000_000, size))
    parser.set_defaults(keyword="", size="", seed=0)


def handle(arguments: argparse.Namespace) -> int:
    config, folder = load_config(arguments.config), arguments.out.absolute()
    inputs = read_inputs(config, options.request_of(arguments, config))
    size, had_one = arguments.max_size * 10**6, (folder / INDEX).is_file()
    capture = capture_application(inputs, folder, made_up=arguments.made_up, max_bytes=size)
    if had_one:
        options.show([f"Replaced the earlier capture of {capture.application} in {shown(folder)}"])
    options.show(_describe(capture, folder))
    saved = any(not program.left_out for program in capture.programs)
    return 1 if capture.failure else 0 if saved else 3


def _describe(capture: Capture, folder: Path) -> Iterator[str]:
    programs = sorted(capture.programs, key=lambda program: -program.share)
    saved = [program for program in programs if not program.left_out]
    size = sum((folder / name).stat().st_size for name in (INDEX, DATA)) / 1e6
    yield capture.stack
    yield (
        f"Captured {count(len(saved), 'program')} in {shown(folder)} ({size:.2g} MB), with "
        f"{sum(program.share for program in saved):.0%} of the time in programs"
    )
    rows = [
        (
            f"{p.share:.0%}",
            p.name,
            p.source,
            " ".join(p.modules),
            "" if p.timed_trips is None else "timed",
        )
        for p in saved[:MAX_LISTED]
    ]
    yield from table([("share", "program", "called at", "lowered for", ""), *rows])
    for program in (program for program in programs if program.left_out):
        yield f"Left out {program.name}, with {program.share:.0%} of the time: {program.left_out}."
    if capture.failure:
        yield f"It failed, so these are its programs up to then: {headline(capture.failure)}"
    if capture.made_up:
        yield "Its inputs are made up. It still holds the programs, with their small constants."
    else:
        yield "It holds your data: the programs' inputs and results. To share none, give --made-up."
    yield f"To replay it: harness run {shown(folder)}"
