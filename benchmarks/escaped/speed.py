"""Both searches in equal processor time: python -m benchmarks.escaped.speed OUT

It measures the jax that it runs under, lists what each search found, and leaves the scripts in OUT.
Shrinking counts towards the time, and gathering the programs to mutate does not.
"""

import argparse
import itertools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from suites.generated.device import Device
from suites.generated.enumerated import search as enumerated
from suites.generated.enumerated.walk import batches_in_a_round
from suites.generated.mutated import seeds
from suites.generated.mutated.search import Mutator
from suites.generated.parts import Part
from suites.generated.store import Notes, write

SHARDED_SHARE = 0.24
ROUND = 1000


def processor_seconds(pid: int) -> float:
    """Of a process and of all that it has started."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(processor_seconds(int(child)) for child in children)


@dataclass
class ProcessorPart(Part):
    """A busy machine does not use up its time."""

    origin: float = 0.0

    def has_time(self) -> bool:
        self.tally.seconds = processor_seconds(os.getpid()) - self.origin
        return self.tally.seconds < self.seconds


def measure(folder: Path, seconds: float, search: Callable[[Part], object]) -> None:
    part = ProcessorPart(
        seconds, Notes(folder), lambda _: None, origin=processor_seconds(os.getpid())
    )
    search(part)
    tally = part.tally
    print(f"{folder.name}: {tally.programs} programs, {tally.judged} judged, {tally.seconds:.0f} s")
    print(f"  shrinking: {tally.shrinking_seconds:.0f} s; given up: {tally.not_judged.total()}")
    for identity, names in tally.failed.items():
        print(f"  {names[0]}, after {tally.found_after[identity]:.0f} s: {identity}", flush=True)
    write(folder / "not-judged.json", json.dumps(tally.not_judged, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder")
    parser.add_argument("--seconds", type=float, default=150, help="of each search")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", choices=["mutated", "enumerated"])
    options = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    device, out, seconds = Device("cpu (cpu)"), options.out.absolute(), options.seconds
    if options.only != "enumerated":
        origin = str(options.seed)
        mutator = Mutator(seeds.gather(device, out / "recorded", origin, seconds), origin)
        measure(out / "mutated", seconds, partial(mutator.search, device))
    for sharded, share in ((False, 1 - SHARDED_SHARE), (True, SHARDED_SHARE)):
        if options.only != "mutated":
            batches = itertools.count(options.seed * ROUND * batches_in_a_round(sharded))
            search = partial(enumerated.search, device, batches, sharded)
            measure(out / "enumerated", seconds * share, search)
    device.close()


if __name__ == "__main__":
    main()
