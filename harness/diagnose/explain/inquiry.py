"""What is known so far of one fault, and the Explanation that follows from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.diagnose.explain.carriers import Carrier, package_carriers, variable_carriers
from harness.diagnose.explain.cures import Cure, CureSearch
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
    """It is filled in step by step, so that it can conclude whenever the time runs out."""

    trials: Trials
    bad: Setting
    good_stacks: Callable[[], Iterator[tuple[str, Setting]]]
    """Each stack in which the case may be well, with its description."""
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
    operation: str = ""
    line: str = ""
    """The place in the user's source, as `file:line`."""
    summary: str = ""
    """If set, it replaces the usual sentence."""
    evidence: list[str] = field(default_factory=list)
    cures: list[Cure] = field(default_factory=list)
    carriers: list[Carrier] = field(default_factory=list)
    profile: list[tuple[str, float | None, float | None]] = field(default_factory=list)
    script: str | None = None
    hlo_diff: str = ""
    out_of_time: bool = False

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
                self.trials, symptom, self.bad, self.good, self.evidence, self.cures
            )
            search.search(self.known_cures, thorough=thorough)
        if self.cures and not self.layer:
            self.layer = "compiler"

    def find_packages(self, symptom: Symptom) -> None:
        if self.good and not self.carriers:
            self.carriers.extend(package_carriers(self.trials, symptom, self.bad, self.good))

    @property
    def well(self) -> Setting | None:
        """The good stack, or else the bad one with a cure."""
        cures = sorted(self.cures, key=lambda cure: (not cure.is_general, cure.breadth))
        return self.good or (self.bad.with_flags(*cures[0].flags) if cures else None)

    def conclude(self, seconds: float) -> Explanation:
        cures = sorted(self.cures, key=lambda cure: cure.breadth)
        variables = [carrier for carrier in self.carriers if carrier.setting]
        # Each is a switch, its setting, its proof, and whether other programs can use it.
        found = [(cure.switch, cure.setting, cure.proof, cure.is_general) for cure in cures]
        narrower = sum(cure.breadth[0] == 0 for cure in cures)
        found[narrower:narrower] = [(c.name, c.setting, c.proof, True) for c in variables]
        switch = found[0][0] if found else ""
        proofs = [f"With {name} changed, {proof}." for name, _, proof, _ in found]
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
            evidence=list(map(scrub, [*self.evidence, *proofs])),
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
        if not (self.layer or carriers or switch):
            ruled_out = [line[11:-1] for line in self.evidence if line.startswith("Ruled out: ")]
            rest = f"; ruled out: {', '.join(ruled_out)}" * bool(ruled_out)
            return f"{subject} is unexplained{', for lack of time' * self.out_of_time}{rest}."
        clauses = [
            *[f"comes from {_LAYERS.get(self.layer)}"] * bool(self.layer),
            *[f"came with {carriers}"] * bool(carriers),
            *[f"depends on {switch}"] * bool(switch),
        ]
        return f"{subject} {', '.join(clauses[:-1])}{', and ' * (len(clauses) > 1)}{clauses[-1]}."
