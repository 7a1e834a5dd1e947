"""Screens batches of mutants until a part's time is up, and looks into those that fail."""

import itertools
from collections.abc import Sequence

from ..choices import Choices
from ..device import Device
from ..parts import Part
from ..trial import gist
from . import findings, graph, mutants, session
from .graph import Block, Step
from .pieces import Corpus

BATCH = 24
# So many batches of the sweep take as long as one of random mutants, which have more steps.
SWEPT = 3
# One batch in so many has its machine code optimized, which takes several times as long.
OPTIMIZED = 7
# A mutant that shows this many rewrites that none has shown before is mutated further.
NOVEL_REWRITES = 4
NOVEL_SHARE = 0.3
# A search goes on past its time until it has judged a program, or has tried this many batches.
PATIENCE = 4

Traits = frozenset[tuple[object, ...]]


def _trait(step: Step) -> tuple[object, ...]:
    dtypes = [value.dtype for value in (*step.operands, *step.results)]
    return step.name, step.attributes, *dtypes


def traits_of(program: Block) -> Traits:
    """Its steps without their shapes, and which constant or operation feeds which."""
    steps = graph.operations(program)
    makers = {v: (step.name, step.fill) for step in program.steps for v in step.results}
    links = ((s.name, makers[value]) for s in steps for value in s.operands if value in makers)
    return frozenset([*map(_trait, steps), *links])


class Mutator:
    """Lasts from part to part, so that it goes on with its sweep and remembers what it has seen."""

    def __init__(self, corpus: Corpus, origin: str) -> None:
        self._corpus = corpus
        self._choose = Choices(findings.number_of(origin))
        sweep = mutants.sweep(corpus, Choices(findings.number_of(f"{origin} sweep")))
        at_random = mutants.at_random(corpus, self._choose, self._again)
        self._sources = itertools.cycle([*itertools.repeat(sweep, SWEPT), at_random])
        self._batches = 0
        self._novel: list[Block] = []
        self._rewrites: set[tuple[str, str]] = set()
        """An operation that the compiler took out of a program, and an opcode that it put in."""
        self._failing: set[Traits] = set()
        """A mutant that has all of one of these would only fail again."""

    def search(self, device: Device, part: Part) -> None:
        for count in itertools.count():
            if not part.has_time() and (part.tally.judged or count >= PATIENCE):
                break
            self._batches += 1
            batch = list(itertools.islice(next(self._sources), BATCH))
            self.screen(device, batch, part, optimized=self._batches % OPTIMIZED == 0)

    def screen(self, device: Device, batch: Sequence[Block], part: Part, optimized: bool) -> None:
        """A batch that fails as a whole is halved."""
        batch = [program for program in batch if not self._would_fail(program)]
        if not batch:
            return
        reply = device.call(session.screen, batch, optimized, processor_seconds=findings.SECONDS)
        if reply.value is None and len(batch) > 1:
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                self.screen(device, half, part, optimized)
            return
        for program, screened in zip(batch, reply.value or [None], strict=True):
            if screened and screened.status != "suspect":
                part.tally.programs += 1
                part.tally.judged += screened.status == "right"
                self._note_rewrites(program, screened.opcodes)
            elif not self._would_fail(program):
                self._examine(device, program, part)

    def _examine(self, device: Device, program: Block, part: Part) -> None:
        tally, tried = part.tally, findings.attempt(device, program)
        if tried.verdict and tried.verdict.status == "refused":
            tally.not_judged[f"refused: {gist(tried.verdict.text)}"] += 1
            if step := tried.verdict.refused:
                self._failing.add(frozenset([_trait(step)]))
            return
        tally.programs += 1
        tally.judged += bool(tried.verdict and tried.verdict.status != "not compared")
        if not tried.trial.symptom:
            return
        name = findings.name_for(program)
        with part.shrinking(name, tried.finding()):
            shrunk = findings.shrink(device, tried)
            seen, used = part.notes.identities(), self._corpus.in_applications
            finding = findings.confirmed(device, shrunk, seen, used)
        self._failing.add(traits_of(shrunk.program))
        if finding:
            part.found(name, finding, most_alike=2)
        else:
            tally.not_judged["it was slow to compile"] += 1

    def _would_fail(self, program: Block) -> bool:
        return any(map(traits_of(program).issuperset, self._failing))

    def _again(self) -> Block | None:
        again = self._novel and self._choose.chance(NOVEL_SHARE)
        return self._choose.one_of(self._novel) if again else None

    def _note_rewrites(self, program: Block, opcodes: set[str]) -> None:
        names = {step.name.partition(".")[2].replace("_", "-") for step in program.steps}
        new = set(itertools.product(names - opcodes, opcodes - names)) - self._rewrites
        self._rewrites |= new
        if len(new) >= NOVEL_REWRITES:
            self._novel.append(program)
