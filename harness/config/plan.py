"""From targets (tiers, suites, paths and case ids) to what each suite must run."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.config.apps import DEFAULT_TIMEOUT, AppConfig, is_script
from harness.config.globs import expanded, has_glob
from harness.config.settings import BUNDLED, SIZES, Config, TierConfig
from harness.config.suites import SuiteConfig
from harness.shared import apps, captures
from harness.shared.ids import file_of, path_id, within
from harness.util.errors import InputError, guess, suggest
from harness.util.files import located
from harness.util.text import name_of

CAPTURES = "captures"
"""The suite of captures that belong to no configured one."""
LOOSE = "paths"
"""The suite of paths that belong to no configured one."""


@dataclass(frozen=True)
class Suite:
    """A suite of the config, narrowed to what one run asks of it."""

    name: str
    settings: SuiteConfig
    root: Path
    """Where its ids start. For someone else's suite, this is known once it is staged."""
    scopes: tuple[str, ...] = ()
    """What to run, as the starts of case ids."""
    packages: Path | None = None
    """Staged test dependencies."""
    pytest_settings: Path | None = None
    """Set for a kept copy, in which pytest must look for nothing in the folders above."""
    app: AppConfig | None = None
    """Set if it is an application, in place of tests. Its name is then `apps/NAME`."""
    app_cwd: str = ""
    """Where that runs. It is from `root` if it lies there, so as to move with a kept copy."""

    @property
    def app_folder(self) -> Path:
        return self.root / self.app_cwd

    @property
    def is_bundled(self) -> bool:
        return self.root == BUNDLED and all(within(scope, "suites") for scope in self.scopes)

    @property
    def prefix(self) -> str:
        return f"{self.name}/" if self.settings.outside else ""

    def id_of(self, path: str) -> str:
        """The id of a path as config gives it, which may go on with `::test`."""
        file, separator, test = path.partition("::")
        return path_id(located(file, self.root), self.root, self.prefix) + separator + test

    def path_of(self, case_id: str) -> Path:
        return self.root / f"{file_of(case_id)}/".removeprefix(self.prefix)

    def covers(self, case_id: str) -> bool:
        ignored = any(within(case_id, self.id_of(path)) for path in self.settings.ignore)
        return not ignored and any(within(case_id, scope) for scope in self.scopes)


@dataclass(frozen=True)
class Plan:
    suites: dict[str, Suite]
    tiers: list[TierConfig] = field(default_factory=list)
    samples: dict[str, int] = field(default_factory=dict)
    """How many tests to run of each suite that every target only samples."""

    @property
    def max_time(self) -> float | None:
        """The sum of its tiers' limits, if all have one."""
        limits = [tier.max_time or 0 for tier in self.tiers]
        return sum(limits) if limits and all(limits) else None

    def size(self, backend: str) -> str:
        """The largest model size that any of its tiers asks of this backend."""
        sizes = [(backend == "cpu" and tier.cpu_size) or tier.size for tier in self.tiers]
        return max(sizes, key=SIZES.index, default="small")

    def budget(self, config: Config) -> float:
        budgets = [tier.budget for tier in self.tiers if tier.budget is not None]
        return max(budgets, default=config.gate.budget)

    @property
    def scopes(self) -> list[str]:
        return [scope for suite in self.suites.values() for scope in suite.scopes]

    @property
    def all_cores(self) -> bool:
        return not self.tiers or any(tier.all_cores for tier in self.tiers)

    @property
    def flaky_passes(self) -> bool:
        return bool(self.tiers) and all(tier.flaky == "pass" for tier in self.tiers)

    @property
    def flaky_fails(self) -> bool:
        return any(tier.flaky == "fail" for tier in self.tiers)


def make_plan(config: Config, targets: Sequence[str], cwd: Path) -> Plan:
    """Resolve the targets, of which paths start at `cwd`. Raises InputError for a wrong one."""
    configured = {part.name: part for name in config.suites for part in _parts(config, name)}
    tiers = [config.tiers[name_of(t)] for t in targets if name_of(t) in config.tiers]
    chosen: dict[str, Suite] = {}
    scopes: dict[str, dict[str, None]] = {}
    needed: set[str] = set()
    sizes: dict[str, list[int]] = {}
    for target in targets:
        tier = config.tiers.get(name_of(target))
        for part in _resolve(config, configured, target, cwd):
            if not (tier and part.name in tier.optional):
                needed.add(part.name)
            sizes.setdefault(part.name, []).append(tier.sample.get(part.name, 0) if tier else 0)
            chosen[part.name] = part
            scopes.setdefault(part.name, {}).update(dict.fromkeys(part.scopes))
    suites = {name: replace(suite, scopes=tuple(scopes[name])) for name, suite in chosen.items()}
    for name in suites.keys() - needed:
        suites[name] = replace(suites[name], settings=replace(suites[name].settings, optional=True))
    for suite in suites.values():
        if suite.app and not suite.app_folder.is_dir():
            raise InputError(
                f"{suite.name} runs in {suite.app_folder}, which is no folder. Correct its `cwd`."
            )
        if not (suite.settings.outside or suite.app):
            check_paths(suite, config)
    _check_overlaps(list(suites.values()))
    return Plan(suites, tiers, {name: max(found) for name, found in sizes.items() if all(found)})


def check_unambiguous(config: Config, targets: Sequence[str], cwd: Path) -> None:
    """Raise InputError if a target names both a bundled suite and a folder of the user's tests."""
    for target in map(str.strip, targets):
        if (name := name_of(target)) not in config.bundled:
            continue
        folder, paths = cwd / target, config.suites[name].paths
        tests = itertools.chain(folder.rglob("test_*.py"), folder.rglob("*_test.py"))
        if not folder.resolve().is_relative_to(BUNDLED / "suites") and any(tests):
            raise InputError(
                f"'{target}' is both a bundled suite and a folder of tests here. Write ./{target} "
                f"for the folder, or {' '.join(paths)} for the suite."
            )


def selection_of(config: Config, targets: Sequence[str], cwd: Path) -> list[str]:
    """The targets in one spelling: a tier or suite by its name, and a path from the project."""

    def spelling(target: str) -> str:
        if (name := name_of(target)) in config.tiers or name in config.suites:
            return name
        if name in config.apps:
            return apps.PREFIX + name
        file, separator, test = target.strip().partition("::")
        if _exists(cwd / next(expanded([file], cwd))):
            path = cwd / file
            file = path_id(path.parent.resolve() / path.name, config.root)
        return os.path.normpath(file) + separator + test

    return sorted(set(map(spelling, targets)))


def _check_overlaps(suites: list[Suite]) -> None:
    """Raise InputError if two suites hold the same test with different variables."""
    for one, other in itertools.permutations(suites, 2):
        shared = one.settings.env != other.settings.env and list(filter(other.covers, one.scopes))
        if shared:
            raise InputError(
                f"Suites '{one.name}' and '{other.name}' both hold {shared[0]}, with different "
                "env, and a test has one outcome in a run. Run them one at a time."
            )


def check_paths(suite: Suite, config: Config) -> None:
    for file in dict.fromkeys(map(file_of, suite.scopes)):
        path = suite.path_of(file)
        if not (path.exists() or capture_at(path)):
            siblings = [p.name for p in path.parent.glob("[!._]*")][:200]
            hint = guess(path.name, siblings)
            raise InputError(
                f"Suite '{suite.name}' has no {file}. {hint}Correct the target, or "
                f"suites.{suite.name}.paths or the tier's `only`, in "
                f"{config.file or 'harness.toml'}."
            )


def with_globs_expanded(suite: Suite) -> Suite:
    """Call it once the suite's root is known."""
    paths = [f"{scope}/".removeprefix(suite.prefix)[:-1] or "." for scope in suite.scopes]
    settings = replace(suite.settings, ignore=list(expanded(suite.settings.ignore, suite.root)))
    if not any(map(has_glob, [*paths, *suite.settings.ignore])):
        return suite
    suite = _narrowed(replace(suite, settings=settings), list(expanded(paths, suite.root)))
    # pytest collects a file that it is given, even if that is to be ignored.
    return replace(suite, scopes=tuple(filter(suite.covers, suite.scopes)) or suite.scopes)


def _parts(config: Config, name: str, paths: Sequence[str] = ()) -> list[Suite]:
    """A suite with these paths, or else its own. Bundled tests among a project's are a second."""
    settings = config.suites[name]
    suite = Suite(name, settings, BUNDLED if name in config.bundled else config.root)
    paths = paths or settings.paths or ["."]
    if settings.outside:
        return [_narrowed(suite, paths)]
    lent = [] if name in config.bundled else [p for p in paths if _is_bundled(p, config.root)]
    own = [path for path in paths if path not in lent]
    parts = [_narrowed(suite, own)] if own else []
    if lent:
        parts.append(_of_bundled(config, f"{name}-bundled" if own else name, settings, lent))
    return list(map(with_globs_expanded, parts))


def _is_bundled(path: str, root: Path) -> bool:
    """Whether a path names bundled tests: the project has no such file, and the harness has."""
    files = [file_of(next(expanded([path], start))) for start in (root, BUNDLED)]
    is_own = root != BUNDLED and _exists(root / files[0])
    return within(path, "suites") and not is_own and _exists(BUNDLED / files[1])


def _of_bundled(config: Config, name: str, settings: SuiteConfig, paths: list[str]) -> Suite:
    """With the project's settings, and what the bundled suites that hold these tests need."""
    suite = with_globs_expanded(_narrowed(Suite(name, settings, BUNDLED), paths))
    holders = [
        other
        for other in map(config.suites.__getitem__, sorted(config.bundled))
        if any(within(a, b) or within(b, a) for a in suite.scopes for b in other.paths)
    ]
    timeouts = [other.timeout for other in holders if settings.timeout == SuiteConfig.timeout]
    settings = replace(
        settings,
        requires=sorted({need for other in (settings, *holders) for need in other.requires}),
        ranks=any(other.ranks for other in (settings, *holders)),
        search=any(other.search for other in (settings, *holders)),
        timeout=max([settings.timeout, *timeouts]),
    )
    return replace(suite, settings=settings)


def _narrowed(suite: Suite, paths: Sequence[str]) -> Suite:
    return replace(suite, scopes=tuple(map(suite.id_of, paths)))


def _resolve(config: Config, suites: dict[str, Suite], target: str, cwd: Path) -> Iterator[Suite]:
    name, target = name_of(target), target.strip()
    if name in config.tiers:
        tier = config.tiers[name]
        for member in [*tier.suites, *tier.apps]:
            if member in config.suites:
                yield from _parts(config, member, tier.only.get(member, ()))
            else:
                yield _application(config, member)
    elif name in config.suites:
        yield from _parts(config, name)
    elif file_of(name).removeprefix(apps.PREFIX) in config.apps:
        yield _application(config, target)
    else:
        starts = _starts(config, target, cwd) if has_glob(target) else []
        matches = (list(expanded([target], start)) for start in starts)
        for path in next((found for found in matches if found != [target]), [target]):
            yield from _resolve_path(config, suites, path, cwd)


def _application(config: Config, target: str) -> Suite:
    """From `NAME`, `apps/NAME`, or the id of its case or of one of its benchmarks."""
    given, separator, part = target.partition("::")
    name = name_of(given).removeprefix(apps.PREFIX)
    parts = [apps.RESULTS, *apps.PHASES]
    if separator and part not in parts and not part.startswith("program["):
        raise InputError(f"Application '{name}' has no '{part}'. {suggest(part, parts)}")
    app = config.apps[name]
    cwd = (app.cwd or config.root).resolve()
    return Suite(
        apps.PREFIX + name,
        SuiteConfig(timeout=app.timeout or DEFAULT_TIMEOUT),
        config.root,
        (apps.PREFIX + name + separator + part,),
        app=app,
        app_cwd=str(cwd.relative_to(config.root) if cwd.is_relative_to(config.root) else cwd),
    )


def _starts(config: Config, target: str, cwd: Path) -> list[Path]:
    """The folders that a target's path may start at."""
    return [cwd, config.root, *([BUNDLED] if within(target, "suites") else [])]


def _resolve_path(
    config: Config, suites: dict[str, Suite], target: str, cwd: Path
) -> Iterator[Suite]:
    """The suites that a path or case id names. It takes the settings of the suite it lies in."""
    file, separator, test = target.partition("::")
    owner = suites.get(file.partition("/")[0])
    if owner and owner.settings.outside:
        yield _narrowed(owner, [target.removeprefix(owner.prefix)])
        return
    starts = _starts(config, file, cwd)
    found = [start / file for start in starts if file and _exists(start / file)]
    if not found and has_glob(file):
        raise InputError(f"'{file}' matches no test file, and no folder that holds one.")
    if not found:
        names = [*config.tiers, *suites, *config.apps]
        hint = _hint_for_path(file, starts, names) if os.sep in file else suggest(target, names)
        raise InputError(f"'{target}' is no tier, suite or path. {hint}".strip())
    path = found[0].parent.resolve() / found[0].name
    if capture := capture_at(path):
        yield _of_capture(config, suites, capture / captures.INDEX, separator + test)
        return
    if path.is_file() and path.suffix not in (".py", ".mlir"):
        raise InputError(
            f"{target} is not a Python file. Name a test file or its folder, or run a command "
            f'with --app "{target}".'
        )
    if path.suffix == ".py" and path.is_file() and not separator and is_script(path):
        raise InputError(
            f"{target} is a script with no tests. To check it as an application, give "
            f'--app "{target}".'
        )
    local = [suite for suite in suites.values() if not suite.settings.outside]
    for suite in local:
        scope = path_id(path, suite.root) + separator + test
        if suite.covers(scope):
            yield replace(suite, scopes=(scope,))
            return
    if path == BUNDLED / "suites":
        yield from (suite for suite in local if suite.name in config.bundled)
        return
    root = BUNDLED if path.is_relative_to(BUNDLED / "suites") else config.root
    loose = Suite(LOOSE if root == config.root else "suites", SuiteConfig(), root)
    yield replace(loose, scopes=(path_id(path, root) + separator + test,))


def _hint_for_path(file: str, starts: list[Path], names: list[str]) -> str:
    """A guess at the first part of a path that is absent, from the start where most is there."""
    parts = [Path(file), *Path(file).parents]
    absent = [([p for p in parts if not _exists(start / p)] or parts, start) for start in starts]
    missing, start = min(absent, key=lambda found: len(found[0]))
    beside = [path.name for path in (start / missing[-1].parent).glob("[!._]*")][:200]
    return guess(missing[-1].name, beside if missing[-1].parent.name else [*beside, *names])


def capture_at(path: Path) -> Path | None:
    """The folder of the capture that a path names, finished or not; or None."""
    folder = path.parent if path.name == captures.INDEX else path
    is_capture = _exists(folder / captures.INDEX) or _exists(folder / captures.RECORDING)
    return folder if is_capture else None


def _of_capture(config: Config, suites: dict[str, Suite], index: Path, test: str) -> Suite:
    """A capture may come from anyone, so pytest is to load no conftest or settings around it."""
    for suite in suites.values():
        if not suite.settings.outside and suite.covers(scope := path_id(index, suite.root) + test):
            return replace(suite, scopes=(scope,))
    settings, scope = SuiteConfig(args=["--noconftest"]), path_id(index, config.root) + test
    return Suite(CAPTURES, settings, config.root, (scope,), pytest_settings=Path(os.devnull))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long to be a file's name
        return False
