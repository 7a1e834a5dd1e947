"""What is known so far of one fault, and the Explanation that follows from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.diagnose.explain.carriers import Carrier, package_carriers, variable_carriers
from harness.diagnose.explain.cures import CHANGED_FLAG, Cure, CureSearch
from harness.diagnose.explain.symptoms import Symptom
from harness.results.explanation import Explanation, Layer
from harness.runner.trials import Setting, Trials
from harness.util.credentials import scrub

_LAYERS: dict[Layer, str] = {
    "jax": "jax itself, before the compiler",
    "compiler": "the compiler or its runtime",
    "partitioner": "the compiler's partitioning over devices",
    "device": "one device",
    "library": "a library other than jax",
    "source": "the test's own code",
    "machine": "the machine, outside the stack",
}


@dataclass
class Inquiry:
    """What is known of one fault. Steps fill it in, so it can conclude when time runs out."""

    trials: Trials
    bad: Setting
    good_stacks: Callable[[], Iterator[tuple[str, Setting]]]
    """Each stack on which the case may pass, with its description."""
    known_cures: Sequence[Cure]
    files: Path
    """Its files go in the run's folder under this path, each with a suffix of its own."""
    run_folder: Path
    hides_data: bool = False
    """No script may hold the inputs of its programs, which are the user's data."""
    symptom: str = ""
    """Such as `A crash`."""
    good: Setting | None = None
    layer: Layer = ""
    """Where the fault lies. Set it with `blame`."""
    operation: str = ""
    line: str = ""
    """The place in the user's source, as `file:line`."""
    summary: str = ""
    """If set, it replaces the usual sentence."""
    evidence: list[str] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)
    """The groups of flags and passes that hold no cure."""
    cures: list[Cure] = field(default_factory=list)
    carriers: list[Carrier] = field(default_factory=list)
    profile: list[tuple[str, float | None, float | None]] = field(default_factory=list)
    script: str | None = None
    hlo_diff: str = ""
    out_of_time: bool = False

    def blame(self, layer: Layer, because: str, operation: str = "") -> None:
        """Say where the fault lies, with a sentence of evidence."""
        self.layer, self.operation = layer, operation or self.operation
        self.evidence.append(because)

    def find_switches(self, symptom: Symptom, *, thorough: bool = True) -> None:
        """Search the variables, and then XLA's flags and passes."""
        self.find_variables(symptom)
        self.find_flags(symptom, thorough=thorough)

    def find_variables(self, symptom: Symptom) -> None:
        if self.good:
            self.carriers.extend(variable_carriers(symptom, self.bad, self.good))

    def find_flags(self, symptom: Symptom, *, thorough: bool = True) -> None:
        if self.layer not in ("source", "library", "device"):
            search = CureSearch(
                self.trials, symptom, self.bad, self.good, self.evidence, self.ruled_out, self.cures
            )
            search.search(self.known_cures, thorough=thorough, has_cure=bool(self.carriers))
        if self.cures and not self.layer:
            self.blame("compiler", "One of XLA's flags cures it.")

    def find_packages(self, symptom: Symptom) -> None:
        if self.good and not self.carriers:
            self.carriers.extend(package_carriers(self.trials, symptom, self.bad, self.good))

    @property
    def passing(self) -> Setting | None:
        """A setting without the fault: the good stack, or else the bad one with a cure."""
        cures = sorted(self.cures, key=lambda cure: (not cure.is_general, cure.breadth))
        return self.good or (self.bad.with_flags(*cures[0].flags) if cures else None)

    def conclude(self, seconds: float) -> Explanation:
        cures = sorted(self.cures, key=lambda cure: cure.breadth)
        variables = [carrier for carrier in self.carriers if carrier.setting]
        # Each is a switch, its setting, its proof, and whether other programs can use it.
        found = [(cure.switch, cure.setting, cure.proof, cure.is_general) for cure in cures]
        narrower = sum(cure.breadth[0] == CHANGED_FLAG for cure in cures)
        found[narrower:narrower] = [(c.name, c.setting, c.proof, True) for c in variables]
        switch = found[0][0] if found else ""
        proofs = [f"With {name} changed, {proof}." for name, _, proof, _ in found]
        ruled_out = [f"Ruled out: {group}." for group in self.ruled_out]
        return Explanation(
            summary=scrub(self.summary or self._sentence(switch)),
            cures=[setting for _, setting, _, _ in found],
            script=self.script,
            layer=self.layer,
            operation=self.operation,
            line=self.line,
            switch=switch,
            workaround=next((setting for _, setting, _, general in found if general), ""),
            carriers=[carrier.name for carrier in self.carriers],
            evidence=list(map(scrub, [*self.evidence, *ruled_out, *proofs])),
            profile=self.profile,
            hlo_diff=self.hlo_diff,
            seconds=round(seconds, 1),
            finished=not self.out_of_time,
        )

    def _sentence(self, switch: str) -> str:
        places = [
            f"at `{self.operation}`" if self.operation else "",
            self.line and f"in {self.line}",
        ]
        place = " ".join(filter(None, places))
        subject = f"{self.symptom}, {place}," if place else self.symptom
        carriers = " or ".join(carrier.name for carrier in self.carriers if carrier.name != switch)
        clauses = []
        if self.layer:
            clauses.append(f"comes from {_LAYERS[self.layer]}")
        if carriers:
            clauses.append(f"came with {carriers}")
        if switch:
            clauses.append(f"depends on {switch}")
        if len(clauses) > 1:
            clauses[-1] = f"and {clauses[-1]}"
        if clauses:
            return f"{subject} {', '.join(clauses)}."
        why = ", for lack of time" if self.out_of_time else ""
        ruled_out = f"; ruled out: {', '.join(self.ruled_out)}" if self.ruled_out else ""
        return f"{subject} is unexplained{why}{ruled_out}."
