"""Searches for the flags and passes that cure a fault. All are read from the stack itself."""

import difflib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.diagnose.explain.group_search import Effect, curing_sets
from harness.diagnose.explain.symptoms import Symptom
from harness.runner.trials import Setting, Trials
from harness.stack.opening import boot_command
from harness.util.formatting import count

MAX_TOGETHER = 3
NO_LIMIT = 10**9
CHANGED_FLAG, LLVM_PASS, SWITCHED_OFF, NO_OPTIMIZATION = range(4)
"""The kinds of cure, narrowest first."""

_PASSES = "--xla_disable_hlo_passes="
_LLVM_LIMIT = "--xla_backend_extra_options=-opt-bisect-limit="
# These say what XLA writes down, or how many devices there are, and not what it computes.
_NO_FEATURE = re.compile(r"dump|log|profil|annotat|device_count|verif|disable_all|crash|syntax")


@dataclass(frozen=True)
class Cure:
    switch: str
    """What it turns off or back, in words: `the HLO pass fusion`."""
    flags: tuple[str, ...]
    proof: str = ""
    breadth: tuple[int, int] = (0, 0)
    """The narrowest cure sorts first: by its kind, then by the lines of HLO that it changes."""

    @property
    def setting(self) -> str:
        flags = " ".join(self.flags)
        return f"XLA_FLAGS={flags}" if len(self.flags) == 1 else f"XLA_FLAGS='{flags}'"

    @property
    def is_general(self) -> bool:
        """A limit on LLVM's passes counts those of one program."""
        return not any(_LLVM_LIMIT in flag for flag in self.flags)


@dataclass
class CureSearch:
    """Searches flags and passes. It fills its lists as it goes, in case the time runs out."""

    trials: Trials
    symptom: Symptom
    bad: Setting
    good: Setting | None
    evidence: list[str]
    ruled_out: list[str]
    cures: list[Cure] = field(default_factory=list)
    _flags: dict[str, str] = field(default_factory=dict)
    _optimized: list[str] = field(default_factory=list)
    _effects: dict[tuple[str, ...], Effect] = field(default_factory=dict)

    def search(self, known: Sequence[Cure], *, thorough: bool, has_cure: bool) -> None:
        """Start with the `known` cures of the run's other faults.

        Unless `thorough`, it tries only the flags that differ between the stacks if one of those is
        a cure, or if the fault `has_cure` already.
        """
        for cure in known:
            helps = cure.is_general and self._effect(cure.flags) == "cured"
            if helps and (proof := self.symptom.proof(self.bad.with_flags(*cure.flags))):
                self.cures.append(Cure(cure.switch, cure.flags, proof, cure.breadth))
        if self.cures and all(cure.breadth[0] == CHANGED_FLAG for cure in self.cures):
            return
        self._flags = self._flags_of(self.bad)
        changed = self._changed_defaults()
        features = [flag for flag in self._features() if flag not in changed]
        changed, features = self._accepted(changed, features)
        self._among(
            changed, "flag", " whose value differs on the good stack", CHANGED_FLAG, _flag_name
        )
        has_cure |= any(cure.breadth[0] == CHANGED_FLAG for cure in self.cures)
        if has_cure and not thorough:
            return
        passes = self._passes()
        self._among(features, "optional feature", "", SWITCHED_OFF, _flag_name)
        self._among(passes, "HLO pass", " that changed a module", SWITCHED_OFF, _pass_name)
        if self._compiles_for_cpu:
            self._llvm()
        if not self.cures:  # one that is needed may have hidden another
            for flag in passes:
                if self._effect((flag,)) == "cured":
                    self._prove([flag], SWITCHED_OFF, _pass_name(flag))

    @property
    def _compiles_for_cpu(self) -> bool:
        return self.bad.context.fingerprint.on_cpu and not self.bad.context.request.compile_for

    def _among(
        self, flags: list[str], noun: str, which: str, rank: int, name: Callable[[str], str]
    ) -> None:
        found = [
            self._prove(group, rank, " with ".join(map(name, group)))
            for group in curing_sets(flags, lambda group: self._effect(tuple(group)))
            if len(group) <= MAX_TOGETHER
        ]
        if flags and not any(found):
            self.ruled_out.append(f"{count(len(flags), noun)}{which}")

    def _effect(self, flags: tuple[str, ...]) -> Effect:
        if flags not in self._effects:
            self._effects[flags] = self.symptom.effect(self.bad.with_flags(*_joined(flags)))
        return self._effects[flags]

    def _prove(self, group: Sequence[str], rank: int, switch: str) -> bool:
        flags = _joined(group)
        if any(cure.flags == flags for cure in self.cures):
            return True
        if not (proof := self.symptom.proof(self.bad.with_flags(*flags))):
            return False
        self.cures.append(Cure(switch, flags, proof, (rank, NO_LIMIT)))
        if rank == SWITCHED_OFF:
            diff = difflib.unified_diff(self._optimized, self._dump(flags)[1], n=0)
            self.cures[-1] = Cure(switch, flags, proof, (rank, sum(1 for _ in diff)))
        return True

    def _flags_of(self, setting: Setting) -> dict[str, str]:
        file = self.trials.new_folder() / "flags.json"
        python = setting.context.stack.python
        done = self.trials.command(
            setting, boot_command(python, "harness.worker.xla_flags", str(file))
        )
        if done.code != 0:
            self.evidence.append(f"XLA's flags could not be read: {done.last_error}")
            return {}
        others = "xla_(gpu|tpu)_" if self._compiles_for_cpu else "xla_(cpu|tpu)_"
        flags: dict[str, str] = json.loads(file.read_text())
        return {
            n: v for n, v in flags.items() if not (re.match(others, n) or _NO_FEATURE.search(n))
        }

    def _changed_defaults(self) -> list[str]:
        old = self._flags_of(self.good) if self.good else {}
        return [
            f"--{name}={old[name]}"
            for name, value in self._flags.items()
            if old.get(name, value) != value and not old[name].startswith("[")
        ]

    def _features(self) -> Iterator[str]:
        """The flag that turns off each thing that is on."""
        for name, value in self._flags.items():
            if value.startswith("["):
                yield f"--{name}="
            elif value == ("false" if "disable" in name else "true"):
                yield f"--{name}={'true' if 'disable' in name else 'false'}"

    def _accepted(self, *lists: list[str]) -> list[list[str]]:
        """The flags that XLA_FLAGS takes. Some options have none, and XLA aborts on those."""
        everything = self.bad.with_flags(*(flag for flags in lists for flag in flags))
        ask = [self.bad.context.stack.python, "-c", "import jax; jax.jit(abs)(1.0)"]
        said = self.trials.command(everything, ask).stderr if everything.flags else ""
        unknown = set(" ".join(re.findall(r"Unknown flags? in XLA_FLAGS: (.*)", said)).split())
        return [[flag for flag in flags if flag not in unknown] for flags in lists]

    def _passes(self) -> list[str]:
        names, self._optimized = self._dump(())
        if not names:
            self.evidence.append("XLA dumped no module, so no HLO pass could be tried.")
        return [_PASSES + name for name in names]

    def _dump(self, flags: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """The passes that changed a module, and the lines of the optimized modules."""
        folder = self.trials.new_folder()
        dumping = (f"--xla_dump_to={folder}", "--xla_dump_hlo_pass_re=.*", "--xla_dump_hlo_as_text")
        self.trials.run(self.bad.with_flags(*flags, *dumping))
        files = sorted(folder.glob("*.txt"))
        steps = [m for f in files if (m := re.search(r"\.after_(.+)\.before_(.+)\.txt$", f.name))]
        names = [step[1] for step in steps] + [step[2] for step in steps[-1:]]  # it may crash there
        texts = [
            file.read_text() for file in files if file.name.endswith("after_optimizations.txt")
        ]
        for file in filter(Path.is_file, folder.iterdir()):
            file.unlink()
        usable = (name for name in names if not name.startswith("pipeline-"))
        return list(dict.fromkeys(usable)), comparable_lines("\n".join(texts))

    def _llvm(self) -> None:
        """Find the first of LLVM's passes after which the fault shows."""
        levels = [
            f"--{name}=0"
            for name, v in self._flags.items()
            if name.endswith("optimization_level") and v != "0"
        ]
        for flag in levels:
            if self._effect((flag,)) == "cured":
                self._prove([flag], NO_OPTIMIZATION, _flag_name(flag))
        if self._effect((f"{_LLVM_LIMIT}0",)) != "cured":
            self.ruled_out.append("LLVM's optional passes")
            return

        def passes_run(limit: int) -> dict[int, str]:
            output = self.trials.run(self.bad.with_flags(f"{_LLVM_LIMIT}{limit}")).output
            return {
                int(n): name for n, name in re.findall(r"running pass \((\d+)\) (.+?) on ", output)
            }

        names = passes_run(NO_LIMIT)
        cured, broken = 0, max(names, default=0)
        while broken - cured > 1:
            middle = (cured + broken) // 2
            is_cured = self._effect((f"{_LLVM_LIMIT}{middle}",)) == "cured"
            cured, broken = (middle, broken) if is_cured else (cured, middle)
        if broken and self._effect((f"{_LLVM_LIMIT}{broken}",)) != "cured":
            name = names.get(broken, f"number {broken}")
            self._prove([f"{_LLVM_LIMIT}{cured}"], LLVM_PASS, f"the LLVM pass {name}")


def _joined(flags: Sequence[str]) -> tuple[str, ...]:
    """The flags, with the passes to disable in one list."""
    passes = [flag.removeprefix(_PASSES) for flag in flags if flag.startswith(_PASSES)]
    others = [flag for flag in flags if not flag.startswith(_PASSES)]
    return (*others, _PASSES + ",".join(passes)) if passes else tuple(others)


def _flag_name(flag: str) -> str:
    return f"the flag {flag[2:].partition('=')[0]}"


def _pass_name(flag: str) -> str:
    return f"the HLO pass {flag.removeprefix(_PASSES)}"


def comparable_lines(hlo: str) -> list[str]:
    """HLO without source locations, nor the numbers that shift whenever an instruction is added."""
    hlo = re.sub(r"(?ms)^(FileNames|FunctionNames|FileLocations|StackFrames)\n.*?\n\n", "", hlo)
    hlo = re.sub(r", metadata=\{[^{}]*\}", "", hlo)
    return re.sub(r"(?<=[A-Za-z_])([._]\d+)+\b", "", hlo).splitlines()
