"""Mutates pieces of real programs until a part's time is up."""

import contextlib
import hashlib
import itertools

from ..choices import Choices
from ..device import Device
from ..parts import Part, Tally
from ..program import InvalidError
from ..store import name_of
from ..trial import gist
from . import findings, graph, session
from .graph import Block
from .mutations import MUTATIONS
from .pieces import Corpus

VERSION = 4
"""It tells a mutant's name from a seed's. No name can make its mutant again."""
MAX_MUTATIONS = 4
TRIES = 6
MAX_STEPS = 16
# Comparing values takes about six times as long as screening, so one mutant in so many gets it,
COMPARED = 8
# and so does any that shows this many rewrites that none has shown before.
NOVEL_REWRITES = 8
NOVEL_SHARE = 0.3
# A search goes on past its time until it has judged a program, or has tried this many.
PATIENCE = 50


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(ascii(text).encode()).digest()[:5], "big")


class Mutator:
    """Remembers the mutants that made the compiler do something new, and mutates those further."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._novel: list[Block] = []
        self._rewrites: set[tuple[str, str]] = set()
        """An operation that the compiler took out of a program, and an opcode that it put in."""

    def search(self, device: Device, origin: str, part: Part) -> Tally:
        start = _number(origin)
        for count in itertools.count():
            if not part.has_time() and (part.tally.judged or count >= PATIENCE):
                break
            if program := self.mutant(Choices(start + count)):
                self.try_mutant(device, program, part, compare=count % COMPARED == 0)
        return part.tally

    def mutant(self, choose: Choices) -> Block | None:
        """None if it is invalid."""
        again = self._novel and choose.chance(NOVEL_SHARE)
        program = choose.one_of(self._novel) if again else self._corpus.piece(choose)
        wanted = choose.between(1, MAX_MUTATIONS)
        for mutation in choose.shuffled(MUTATIONS):
            for _ in range(TRIES if wanted else 0):
                with contextlib.suppress(InvalidError):
                    changed = mutation(program, choose, lambda: self._corpus.piece(choose))
                    short = sum(s.name != graph.CONSTANT for s in changed.steps) <= MAX_STEPS
                    if short and (valid := session.verified(changed)):
                        program, wanted = valid, wanted - 1
                        break
        return session.verified(program)

    def try_mutant(self, device: Device, program: Block, part: Part, compare: bool) -> None:
        tally = part.tally
        opcodes = device.call(session.screen, program, processor_seconds=findings.SECONDS).value
        if opcodes is not None and not (self._is_novel(program, opcodes) or compare):
            tally.programs += 1
            return
        tried = findings.attempt(device, program)
        if tried.verdict and tried.verdict.status == "refused":
            tally.not_judged[f"refused: {gist(tried.verdict.text)}"] += 1
            return
        tally.programs += 1
        tally.judged += bool(tried.verdict and tried.verdict.status != "not compared")
        if not tried.trial.symptom:
            return
        name = name_of(10 * _number(graph.text_of(program)), VERSION)  # its last digit: unsharded
        with part.shrinking(name, tried.finding()):
            seen, used = part.notes.identities(), self._corpus.in_applications
            finding = findings.investigate(device, tried, seen, used)
        if finding:
            part.found(name, finding, most_alike=2)
        else:
            tally.not_judged["it was slow to compile"] += 1

    def _is_novel(self, program: Block, opcodes: set[str]) -> bool:
        """If so, it is remembered."""
        names = {step.name.partition(".")[2].replace("_", "-") for step in program.steps}
        new = set(itertools.product(names - opcodes, opcodes - names)) - self._rewrites
        self._rewrites |= new
        if len(new) >= NOVEL_REWRITES:
            self._novel.append(program)
        return len(new) >= NOVEL_REWRITES
