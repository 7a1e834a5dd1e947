"""Says, before a driver is replaced, whether the stored timings could judge a new one."""

import math
import socket
from dataclasses import replace

from harness.config.settings import Config
from harness.gate.baseline import Baseline, node_key
from harness.gate.resolution import chance_to_pass, stored_margin
from harness.gate.rules import Gate
from harness.gate.variation import MIN_SITTINGS
from harness.history.sittings import read_sittings
from harness.history.store import History
from harness.util.formatting import count
from harness.util.times import now

LIKELY = 0.5


def driver_readiness(config: Config, baseline: Baseline) -> list[str]:
    """Lines on how often a harmless new driver would be accepted on this node."""
    if not baseline.benchmarks:
        return []
    newest = max(baseline.recordings.values(), key=lambda recording: recording.date)
    stack = replace(newest.stack, host=socket.gethostname())
    nights = read_sittings(History.of(config), baseline, stack, now())
    gate = Gate(config.gate, baseline, node=node_key(stack.host), nights=lambda: nights)
    pasts = {name: past for name, past in gate.pasts.items() if not gate.is_advisory(name)}
    if not pasts:
        return []
    margins = {name: stored_margin(past, len(pasts)) for name, past in pasts.items()}
    chances = {name: chance_to_pass(margins[name], gate.threshold(name)) for name in pasts}
    chance = math.prod(chances.values())
    sittings = min(
        max(len(past.sittings), len(nights.unchanged.get(name, ()))) for name, past in pasts.items()
    )
    odds = f"one that changes nothing would be accepted in about {round(10 * chance)} of 10 tries"
    if chance >= LIKELY:
        return [f"A new driver could be judged, from {count(sittings, 'sitting')}: {odds}."]
    worst = min(chances, key=chances.__getitem__)
    lines = [
        f"A new driver could not be judged yet, from {count(sittings, 'sitting')}: {odds}. "
        f"The timings of {worst} resolve only {margins[worst]:.1%}."
    ]
    if not all(past.learnt for past in pasts.values()):
        lines.append(
            f"It takes {MIN_SITTINGS} sittings or more to learn how they vary. Record the same "
            "stack again on other days, or let the nightly run: each adds one."
        )
    return lines
