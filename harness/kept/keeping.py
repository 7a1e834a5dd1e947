"""Puts a stack, and its benchmarks' source, in the store."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import Config
from harness.kept import contents
from harness.kept import variables as kept_variables
from harness.kept.location import store_of
from harness.kept.outside import is_under, library_digests, only_under
from harness.results import records
from harness.results.kept import KeptImage, KeptStack, KeptSuite, NotKept, Tree
from harness.runner.journal import Journal
from harness.runner.measuring import timed_benchmarks
from harness.runner.worker import WorkerContext, worker_environment
from harness.shared.messages import Layout, Loaded
from harness.stack import images
from harness.stack.linking import layout_of, site_path
from harness.stack.opening import SHELLS_OWN, Stack
from harness.stack.wrapper import Wrapper
from harness.util import git
from harness.util.errors import UnavailableError
from harness.util.files import shown
from harness.util.formatting import count

_PYTHONS_OWN = re.compile(r"HARNESS_\w+|PYTHON(PATH|HOME)|LC_CTYPE|PATH|VIRTUAL_ENV\w*|PYENV_\w+")


@dataclass(frozen=True)
class SuiteUse:
    """How a suite's benchmarks ran, and what they read."""

    suite: Suite
    env: Mapping[str, str]
    cwd: Path
    files: Sequence[Path]
    """The benchmarks' own."""
    sources: Iterable[str]
    """Every file that they read under the suite's root, by its path from there."""
    loaded: Sequence[Loaded]
    plugin: str = ""
    """The PJRT library that the harness registered, if it did."""


class Keeper:
    """Keeps one stack. Each method raises UnavailableError if it cannot."""

    def __init__(self, config: Config, stack: Stack, python_version: str) -> None:
        self._store, self._stack = store_of(config), stack
        self._root, self._cache = config.root, config.cache
        self._python_version = python_version
        self._trees: dict[str, Tree] = {}
        self._installed: dict[Path, str] = {}
        self._suites: dict[str, KeptSuite] = {}
        self._outside: dict[str, str] = {}
        self._launched: dict[str, str] = {}
        self._layout: Layout | None = None
        self._image: KeptImage | None = None

    def add(self, use: SuiteUse) -> None:
        """Keep a suite's source, and all that its workers import."""
        if wrapper := self._stack.wrapper:
            use, layout = self._add_image(wrapper, use)
        else:
            layout = layout_of(self._stack.python, use.env, use.cwd)
        suite = use.suite
        root, sites = suite.root.resolve(), list(map(Path, layout.sites))
        folders = list(map(Path, layout.path))
        installed = [
            folder
            for folder in folders
            if folder in sites or (folder != root and any(folder.glob("*.dist-info")))
        ]
        origins = _module_origins(use, installed)
        origins |= {i.name: i for folder in installed for i in contents.editable_records(folder)}
        if use.plugin and not any(map((plugin := Path(use.plugin)).is_relative_to, installed)):
            origins[f"pjrt-library/{plugin.name}"] = plugin
        code = _loaded_code(use)
        ignored = git.ignored(str(root / path) for path in use.sources)
        left_out = [
            path
            for path in use.sources
            if str(root / path) in ignored and (root / path).resolve() not in code
        ]
        source = self._store.put({p: str(root / p) for p in set(use.sources) - set(left_out)})
        libraries = [self._add_modules(origins, layout.version, code)] if origins else []
        for folder in folders:
            if folder == root:
                libraries.append(source)
            elif folder in installed:
                libraries.append(self._add_installed(folder, layout.version, folder in sites))
        found = next((Path(loaded.settings) for loaded in use.loaded if loaded.settings), None)
        settings = shown(found, suite.root) if found and found.is_file() else ""
        env, all_env = kept_variables.record(suite.settings.env, self._store)
        self._suites[suite.name] = KeptSuite(
            source, libraries, settings, env, all_env, sorted(left_out)
        )
        self._note_outside(use, [*installed, *origins.values()])
        given = use.env
        self._launched |= {k: v for k, v in layout.environ.items() if given.get(k) != v}
        self._layout = layout

    def result(self) -> KeptStack | None:
        """The description of all that was added, or None if nothing was."""
        if self._layout is None:
            return None
        launched = {
            name: value
            for name, value in self._launched.items()
            if not (SHELLS_OWN.fullmatch(name) or _PYTHONS_OWN.fullmatch(name))
        }
        stack = self._stack
        env, all_env = kept_variables.record(
            kept_variables.left_by_setup(stack) | launched, self._store
        )
        unset = (name for name in stack.inherited if name not in stack.env)
        return KeptStack(
            python=self._layout.python,
            version=self._layout.version,
            setup=[],
            env=env,
            outside=dict(sorted(self._outside.items())),
            trees=self._trees,
            suites=self._suites,
            all_env=all_env,
            unset=sorted(
                name
                for name in unset
                if name.isidentifier()
                and not (SHELLS_OWN.fullmatch(name) or name.startswith("HARNESS_"))
            ),
            root=str(self._root),
            image=self._image,
        )

    def _add_image(self, wrapper: Wrapper, use: SuiteUse) -> tuple[SuiteUse, Layout]:
        """Keep a container's image. Returns what is left to keep: what came from the host."""
        if wrapper.image is None:
            raise UnavailableError(
                "its packages are inside its wrapper. Give the stack an `image`."
            )
        shared = [*wrapper.folders, *self._stack.overlay_folders]
        entries = [entry for entry in use.env.get("PYTHONPATH", "").split(os.pathsep) if entry]
        from_host = [entry for entry in entries if is_under(entry, shared)]
        if self._image is None:
            with self._stack.scratch() as scratch:
                files = images.files_of(wrapper.image, wrapper.env, scratch, self._cache)
                tree = self._store.put(files)
            self._trees[tree] = Tree({} if wrapper.image.engine else files)
            inside = [entry for entry in entries if entry not in from_host]
            self._image = KeptImage(wrapper.image.digest, tree, inside)
        version = ".".join(self._python_version.split(".")[:2])
        layout = Layout(self._stack.python, version, path=from_host, sites=[], environ={})
        plugin = use.plugin if is_under(use.plugin, shared) else ""
        loaded = [only_under(each, shared) for each in use.loaded]
        return replace(use, loaded=loaded, plugin=plugin), layout

    def _add_installed(self, folder: Path, version: str, site: bool) -> str:
        if folder not in self._installed:
            digest = self._store.put(contents.installed_files(folder, version))
            origin = {site_path(version): shown(folder, self._root)}
            self._trees[digest] = Tree(origin, contents.requirements_of(folder), site)
            self._installed[folder] = digest
        return self._installed[folder]

    def _add_modules(self, found: Mapping[str, Path], version: str, code: set[Path]) -> str:
        site = site_path(version)
        origins = {f"{site}/{path}": shown(origin, self._root) for path, origin in found.items()}
        files = contents.copied_files(origins, self._root)
        unfit = contents.unfit_to_keep(files)
        needed = sorted(
            path for path in unfit if Path(files[path]).resolve() in code or ".dist-info/" in path
        )
        left_out = unfit - set(needed)
        digest = self._store.put({p: file for p, file in files.items() if p not in left_out})
        self._trees[digest] = Tree(origins, needed=needed)
        return digest

    def _note_outside(self, use: SuiteUse, kept: list[Path]) -> None:
        kept += [use.suite.root.resolve() / path for path in use.sources]
        kept += [path.resolve() for path in kept]
        libraries = {Path(file) for loaded in use.loaded for file in loaded.libraries}
        self._outside |= library_digests(
            file for file in libraries if not any(map(file.is_relative_to, kept))
        )


def _loaded_code(use: SuiteUse) -> set[Path]:
    """The real paths of the modules, native libraries and pytest settings that were loaded."""
    files = [*map(str, use.files), use.plugin]
    for loaded in use.loaded:
        files += [*loaded.modules.values(), *loaded.libraries, loaded.settings]
    return {Path(file).resolve() for file in files if file}


def _module_origins(use: SuiteUse, installed: Sequence[Path]) -> dict[str, Path]:
    """The packages and modules that an editable install or PYTHONPATH supplied, by import path.

    Those that pytest finds by itself, in the folders above a test, are the suite's source.
    """
    root, origins = use.suite.root.resolve(), dict[str, Path]()
    tests = [file.parent.resolve() / file.name for file in use.files]
    modules = {name: Path(f) for loaded in use.loaded for name, f in loaded.modules.items()}
    for name, given in sorted(modules.items()):
        file = given.parent.resolve() / given.name
        if not file.is_file() or any(map(file.is_relative_to, [*installed, *origins.values()])):
            continue
        path = Path(contents.import_path(name, file.name))
        is_package = file.name.startswith("__init__.")
        holds_tests = file in tests or (is_package and root.is_relative_to(file.parent))
        if file.is_relative_to(root):
            above = file.parents[: len(path.parts)][-1]
            if holds_tests or any(test.is_relative_to(above) for test in tests):
                continue
        elif holds_tests or file.name == "conftest.py":
            raise UnavailableError(f"{file} lies outside the project's folder")
        origins[str(path.parent if is_package else path)] = file.parent if is_package else file
    # A lone module may load a library from beside itself.
    beside = {origin.parent for origin in origins.values() if origin.is_file()}
    libraries = (Path(file) for loaded in use.loaded for file in loaded.libraries)
    return {file.name: file for file in libraries if file.parent in beside} | origins


NOT_KEPT = "The stack was not kept"


def keep_stack(
    config: Config, context: WorkerContext, journal: Journal, show: Callable[[str], None]
) -> None:
    """Put the stack under test in the store, with the source of the benchmarks that it timed."""
    state = journal.state
    if context.request.pull_request:
        why = f"{NOT_KEPT}: a pull request only reads the store."
        journal.add(records.StackNotKept(NotKept(why, failed=False)))
        return
    show("keeping the stack")
    keeper = Keeper(config, context.stack, context.fingerprint.python)
    timed = timed_benchmarks(state, context.known)
    for suite in context.suites.values():
        names = [name for name in timed if state.cases[name].suite == suite.name]
        timings = [timing for name in names for timing in timed[name].timings if timing.loaded]
        use = SuiteUse(
            suite,
            worker_environment(suite, context, {}),
            context.cwd_of(suite),
            [suite.app_folder / "app" if suite.app else suite.path_of(name) for name in names],
            {file for timing in timings for file in timing.sources},
            [timing.loaded for timing in timings if timing.loaded],
            definition.library if (definition := context.fingerprint.definition) else "",
        )
        try:
            if timings:
                keeper.add(use)
        except (UnavailableError, OSError, ValueError) as error:
            benchmarks = f"the {count(len(names), 'benchmark')} of suite '{suite.name}'"
            why = f"{NOT_KEPT} for {benchmarks}, so stored timings alone will decide: {error}"
            journal.add(records.StackNotKept(NotKept(why)))
    try:
        if kept := keeper.result():
            journal.add(records.StackKept(kept))
    except UnavailableError as error:
        journal.add(records.StackNotKept(NotKept(f"{NOT_KEPT}: {error}")))
