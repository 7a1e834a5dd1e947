"""Turns the programs that an application has run into a capture, checking each by replaying it."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.apps.by_programs import HOT_SHARE, MAX_HOT, TRIPS, function_of, loops_in, shares_of
from harness.apps.oracle import NUDGES, Answer, Oracle
from harness.programs.modules import GENERIC
from harness.programs.tensors import digest_of, unpack
from harness.runner.replays import CaseRunner
from harness.shared.captures import SavedArray, SavedCall, SavedModule, SavedProgram
from harness.shared.programs import Edits, Program, Tensor
from harness.shared.signature import headline
from harness.shared.tolerance import SENSITIVE

MAX_WHOLE_SECONDS = 2.0
"""A longer call has its loops cut, to check it and to time it."""
TIMED_TRIPS = 64
CALLBACK_DIFFERENCE = 1e-4


@dataclass
class _Draft:
    """One program on its way into a capture."""

    name: str
    share: float
    calls: list[Program]
    left_out: str = ""
    artifacts: dict[str, str] = field(default_factory=dict)
    results: dict[str, int] = field(default_factory=dict)
    """For each platform whose module is kept, how many of its results are checked."""
    answers: list[Answer] = field(default_factory=list)

    @property
    def last(self) -> Program:
        return self.calls[-1]


@dataclass(frozen=True)
class Capturer:
    oracle: Oracle
    """Of the application's own run, with the stack that made it."""
    runner: CaseRunner
    backend: str
    made_up: bool
    max_bytes: int

    def capture(self) -> tuple[list[SavedProgram], dict[str, bytes]]:
        """The programs in the order of their first calls, and the bytes that they name."""
        assert self.oracle.observation
        drafts = _drafts(self.oracle.observation.programs)
        for step in (self._try_callbacks, self._make_portable, self._answer, self._try_generic):
            step([draft for draft in drafts if not draft.left_out])
        data: dict[str, bytes] = {}
        by_share = sorted(drafts, key=lambda draft: (_is_finished(draft), -draft.share))
        hot = [draft.name for draft in by_share if _is_finished(draft)][:MAX_HOT]
        saved = {draft.name: self._saved(draft, data, draft.name in hot) for draft in by_share}
        return [saved[draft.name] for draft in drafts], data

    def _try_callbacks(self, drafts: list[_Draft]) -> None:
        drafts = [d for d in drafts if "_callback" in d.last.text and d.last.outputs]
        zeroed = [replace(draft.last, edits=Edits(no_callbacks=True)) for draft in drafts]
        for draft, found in zip(drafts, self.runner.replay(zeroed, "run"), strict=True):
            if found.difference > CALLBACK_DIFFERENCE:
                draft.left_out = "it uses the result of a host callback"

    def _make_portable(self, drafts: list[_Draft]) -> None:
        """From here on, each call is replayed from the artifact that will travel."""
        if self.made_up:
            for draft in drafts:
                draft.calls = [draft.last]
        action = "portable-made-up" if self.made_up else "portable"
        for draft, found in zip(
            drafts, self.runner.replay([d.last for d in drafts], action), strict=True
        ):
            if found.error:
                draft.left_out = f"it cannot be made portable ({headline(found.error)[:200]})"
                continue
            draft.artifacts = {name or self.backend: a for name, a in found.artifacts.items()}
            edits = Edits(no_callbacks=True, highest_precision=True)
            draft.calls = [
                replace(call, artifact=found.artifacts[""], edits=edits) for call in draft.calls
            ]
            if self.made_up and draft.last.inputs is not None:
                draft.calls = [replace(draft.last, inputs=found.outputs)]
            draft.results = dict.fromkeys(draft.artifacts, 0)

    def _answer(self, drafts: list[_Draft]) -> None:
        """Find the results and their spreads: of the whole program, or else with its loops cut."""
        drafts = list(filter(_is_finished, drafts))
        looping = [draft for draft in drafts if loops_in(draft.last)]
        # With made-up inputs, a loop might never end.
        whole = [d for d in looping if not self.made_up and d.last.seconds <= MAX_WHOLE_SECONDS]
        self._ask(whole, 1)
        for draft in looping:
            moved = [spread.largest for answer in draft.answers for spread in answer.spreads]
            if not draft.answers or max(moved, default=0) > SENSITIVE:
                draft.calls = [replace(c, edits=replace(c.edits, trips=TRIPS)) for c in draft.calls]
        self._ask(drafts, NUDGES)
        for draft in drafts:
            if error := next((answer.error for answer in draft.answers if answer.error), ""):
                draft.left_out = f"it cannot be replayed ({headline(error)[:200]})"
            elif not any(answer.is_steady for answer in draft.answers):
                draft.left_out = "one ulp moves its results too far to judge them"
            else:
                draft.results = dict.fromkeys(draft.artifacts, len(draft.answers[0].outputs or []))

    def _ask(self, drafts: list[_Draft], nudges: int) -> None:
        answers = iter(self.oracle.answers([c for draft in drafts for c in draft.calls], nudges))
        for draft in drafts:
            draft.answers = [next(answers) or Answer(None) for _ in draft.calls]

    def _try_generic(self, drafts: list[_Draft]) -> None:
        """Keep a module for another platform only as far as it is seen to give these results.

        Only the generic one can run here. Once loops are cut, it speaks for those with its loops.
        """
        drafts = [draft for draft in drafts if draft.answers]
        others = [d for d in drafts if d.artifacts.get(GENERIC, d.last.artifact) != d.last.artifact]
        generic = [replace(draft.last, artifact=draft.artifacts[GENERIC]) for draft in others]
        for draft, found in zip(others, self.runner.replay(generic, "run"), strict=True):
            counts = (draft.results.pop(GENERIC), len(draft.last.outputs or []))
            if found.outputs:
                for count in counts:
                    if _agrees(draft.answers[-1], found.outputs or [], count):
                        draft.results.setdefault(GENERIC, count)
        for draft in (draft for draft in drafts if draft.last.edits.trips):
            loops = {
                name: text.count("stablehlo.while") for name, text in draft.last.variants.items()
            }
            for name in draft.results.keys() - {self.backend, GENERIC}:
                del draft.results[name]
                if GENERIC in draft.results and loops[name] == loops[GENERIC]:
                    draft.results[name] = min(draft.results[GENERIC], len(draft.last.outputs or []))

    def _saved(self, draft: _Draft, data: dict[str, bytes], is_hot: bool) -> SavedProgram:
        """Add its bytes to `data`, unless they would make that too large."""
        last, own = draft.last, dict[str, bytes]()
        saved = SavedProgram(draft.name, round(draft.share, 4), last.source, draft.left_out)
        if draft.left_out:
            return saved
        modules = {}
        for name, count in sorted(draft.results.items()):
            artifact = base64.b64decode(draft.artifacts[name])
            own[digest := digest_of(artifact)] = artifact
            modules[name] = SavedModule(digest, count)
        answers = draft.answers or [Answer([])] * len(draft.calls)
        calls = [
            SavedCall(_arrays(call.inputs, own), _arrays(answer.outputs or [], own), answer.spreads)
            for call, answer in zip(draft.calls, answers, strict=True)
            if call.inputs is not None
        ]
        if sum(map(len, (data | own).values())) > self.max_bytes:
            return replace(saved, left_out="it does not fit within --max-size")
        data |= own
        timed_trips = None
        if is_hot and draft.share >= HOT_SHARE:
            timed_trips = TIMED_TRIPS if self.made_up or last.seconds > MAX_WHOLE_SECONDS else 0
        return replace(
            saved,
            modules=modules,
            calls=calls,
            devices=last.devices,
            replicas=last.replicas,
            tokens=last.tokens,
            propagation=last.propagation,
            trips=last.edits.trips,
            timed_trips=timed_trips,
        )


def _drafts(programs: Sequence[Program]) -> list[_Draft]:
    """One for each distinct module that ran, or at which the application ended."""
    shares, by_text = shares_of(programs), defaultdict(list)
    for program in programs:
        if program.call or not program.compiled:
            by_text[program.text].append(program)
    drafts, numbers = [], Counter[str]()
    for calls in by_text.values():
        name = re.sub(r"[^\w.]", "", function_of(calls[0]))[:60] or "program"
        numbers[name] += 1
        name += f"-{numbers[name]}" if numbers[name] > 1 else ""
        share = sum(shares.get(executable, 0) for executable in {c.executable for c in calls})
        distinct = {tuple(t.digest for t in c.inputs or []): c for c in (calls[0], calls[-1])}
        drafts.append(draft := _Draft(name, share, list(distinct.values())))
        if not _is_finished(draft):
            draft.calls = [draft.last]
        if draft.last.call and draft.last.inputs is None:
            draft.left_out = "its arrays are too large, or lie on several hosts"
    return drafts


def _is_finished(draft: _Draft) -> bool:
    return draft.last.outputs is not None


def _agrees(answer: Answer, given: list[Tensor], count: int) -> bool:
    return len(given) >= count and not answer.judge(given, count).wrong


def _arrays(tensors: list[Tensor], data: dict[str, bytes]) -> list[SavedArray]:
    data |= {tensor.digest: unpack(vars(tensor)).tobytes() for tensor in tensors}
    return [SavedArray(t.dtype, t.shape, t.digest, t.shards) for t in tensors]
