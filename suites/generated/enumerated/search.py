"""Goes through batches of programs until a part's time is up."""

import itertools
from collections import Counter
from collections.abc import Iterator

from ..device import Device
from ..parts import Part, Passed, Tally
from ..program import is_sharded
from ..store import name_of
from ..trial import WRONG
from . import dtypes, session, walk
from .data import Condition, conditions
from .findings import Failure, Refusal, confirm, investigate
from .outline import Outline, outline_of, parse
from .plan import Plan

# One batch in so many gets the backend's full code generation, which takes four times as long.
FULLY_OPTIMIZED = 11
# A search goes on past its time until it has judged a program, or has tried this many batches,
# of which it then takes only the first few programs.
PATIENCE = 8
OVERTIME_PROGRAMS = 3
# The most seeds of one finding that a part reports, where another stack is to try them.
MAX_ALIKE = 2
# After so many refusals and no success, a step or a dtype is left out for the rest of a part.
MAX_REFUSALS = 3


def search(device: Device, batches: Iterator[int], sharded: bool, part: Part) -> Tally:
    searcher = _Searcher(device, part)
    for count in itertools.count():
        if not part.has_time() and (part.tally.judged or count >= PATIENCE):
            break
        batch = next(batches)
        seeds = walk.seeds_of(batch, sharded)[: None if part.has_time() else OVERTIME_PROGRAMS]
        searcher.run(seeds, quick=batch % FULLY_OPTIMIZED != 0)
    return part.tally


def screen_again(device: Device, group: Passed, part: Part) -> None:
    _Searcher(device, part).screen({seed: walk.generate(seed) for seed in group.seeds}, group.quick)


class _Searcher:
    def __init__(self, device: Device, part: Part) -> None:
        self._device, self._part, self._tally = device, part, part.tally
        self._refusals: Counter[str] = Counter()
        self._working: set[str] = set()

    def run(self, seeds: range, quick: bool) -> None:
        """Whatever is likely to take a whole batch with it is compiled apart from the rest."""
        fatal = self._fatal_outlines()
        groups: list[dict[int, Plan]] = [{}, {}]
        for seed in seeds:
            plan = walk.generate(seed)
            outline = outline_of(plan, *conditions(plan))
            if known := next((x for x in fatal if x.place_in(outline) is not None), None):
                self._tally.not_judged[f"it holds a program that does not run: {known}"] += 1
            elif missing := self._missing(plan):
                self._tally.not_judged[f"the stack lacks {missing}"] += 1
            else:
                groups[any(dtype in dtypes.NARROW for dtype in plan.dtypes)][seed] = plan
        for group in filter(None, groups):
            self.screen(group, quick)

    def _fatal_outlines(self) -> list[Outline]:
        """Those of this run's crashes, hangs and errors."""
        findings = self._part.notes.findings().items()
        own = (finding for name, finding in findings if name.startswith(f"v{walk.VERSION}-"))
        return [x for f in own if not f.kind.startswith(WRONG) and (x := parse(f.outline))]

    def _missing(self, plan: Plan) -> str:
        words = (*plan.names, *plan.dtypes)
        doubtful = (word for word in words if word not in self._working)
        return next((word for word in doubtful if self._refusals[word] >= MAX_REFUSALS), "")

    def screen(self, plans: dict[int, Plan], quick: bool) -> bool:
        """A batch that does not run is split up. Returns whether any program was to blame."""
        seeds = list(plans)
        reply = self._device.call(
            session.screen,
            list(plans.values()),
            quick,
            sharded=is_sharded(seeds[0]),
            processor_seconds=2 + len(seeds) / (4 if quick else 1),
        )
        if reply.value is not None:
            results = zip(seeds, reply.value, strict=True)
            right = [seed for seed, found in results if found.judged and not found.suspect]
            self._tally.passed.append(Passed(right, quick))
            for seed, found in zip(seeds, reply.value, strict=True):
                suspects = [found.suspect] if found.suspect else []
                self._settle(seed, plans[seed], suspects, quick, found.judged)
            return False
        if len(seeds) == 1:
            self._settle(seeds[0], plans[seeds[0]], conditions(plans[seeds[0]]), quick, False)
            return True
        size = (len(seeds) + 3) // 4
        pieces = (seeds[start : start + size] for start in range(0, len(seeds), size))
        if not sum(self.screen({seed: plans[seed] for seed in piece}, quick) for piece in pieces):
            self._tally.not_judged[
                f"a batch, though none of its parts, failed: {reply.status}"
            ] += 1
        return True

    def _settle(
        self, seed: int, plan: Plan, suspects: list[Condition], quick: bool, judged: bool
    ) -> None:
        found = confirm(self._device, plan, suspects, unoptimized=quick)
        words = (*plan.names, *plan.dtypes)
        if isinstance(found, Refusal):
            self._tally.not_judged[f"refused: {found.reason}"] += 1
            self._refusals.update({*words})
            return
        self._working.update(words)
        self._tally.programs += 1
        self._tally.pairs.update([" > ".join(walk.combination(seed))])
        if isinstance(found, Failure):
            name, seen = name_of(seed, walk.VERSION), self._part.notes.findings().values()
            with self._part.shrinking(name, found.finding()):
                finding = investigate(self._device, found, seen)
            self._part.found(name, finding, MAX_ALIKE)
            self._tally.judged += found.trial.symptom == WRONG
        elif suspects:
            self._tally.not_judged["suspect in a batch, but right alone"] += 1
        else:
            self._tally.judged += judged
