"""Makes a kept stack ready to run: a virtual environment over its trees, and its source."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.backends import MASK_VARIABLES, backend_of
from harness.kept.contents import import_path
from harness.kept.outside import library_changes, only_under
from harness.kept.store import Store, files_under
from harness.kept.variables import NAME, KeptVariables, keepable, moved_root
from harness.results.kept import KeptImage, KeptStack, KeptSuite
from harness.shared.digests import file_digest
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Loaded
from harness.stack.images import stored_image
from harness.stack.installing import folders_in_rpaths
from harness.stack.linking import LAYOUT_SECONDS, site_path
from harness.stack.opening import Stack, search_path, variables_inside, with_relay
from harness.stack.wrapper import Wrapper
from harness.util import processes
from harness.util.credentials import is_secret
from harness.util.errors import UnavailableError

# Today's copies of these would change how the kept source is imported.
_NEVER_LINKED = ("conftest.py", "__init__.py", "sitecustomize.py", "__pycache__")


@dataclass(frozen=True)
class Restored:
    """A kept stack, for one suite."""

    stack: Stack
    source: Path
    """The root of the suite that it runs: a copy of the kept source, or today's."""
    live: Path
    """The root of today's."""
    store: Path
    libraries: list[Path]
    outside: dict[str, str]

    def changes(self, loaded: Loaded) -> Iterator[str]:
        """A phrase for each thing that a worker of it loaded, and that is not as recorded."""
        own = (self.store, self.source.resolve())
        if self.stack.wrapper:
            loaded = only_under(loaded, self.stack.wrapper.folders)
        files = map(Path, loaded.libraries)
        yield from library_changes(
            self.outside,
            (file for file in files if not any(map(file.is_relative_to, own))),
            same_source=self.source != self.live,
        )
        for name, given in loaded.modules.items():
            file = Path(given).resolve()
            if file.is_file() and not any(map(file.is_relative_to, own)):
                copies = [folder / import_path(name, given) for folder in self.libraries]
                copies.append(self.source / os.path.relpath(file, self.live.resolve()))
                kept = [copy for copy in copies if any(map(copy.resolve().is_relative_to, own))]
                if file_digest(str(file)) not in [file_digest(str(copy)) for copy in kept]:
                    yield f"the kept side imported today's {file}"


class Restorer:
    """Makes one suite's kept stack ready to run. Raises UnavailableError or StackError."""

    def __init__(
        self,
        store: Store,
        kept: KeptStack,
        suite: KeptSuite,
        variables: KeptVariables,
        today: Stack,
        environ: Mapping[str, str],
    ) -> None:
        self._store, self._kept, self._suite, self._variables = store, kept, suite, variables
        self._wrapper = _wrapper_for(store, kept.image, today) if kept.image else None
        self._python = kept.python if kept.image else interpreter_for(kept, today)
        self._environ = variables_inside(NAME, self._wrapper, environ) if self._wrapper else environ

    def restore(self, source: Path, live: Path, folder: Path) -> Restored:
        """The stack, importing the suite from `source` in place of `live`. `folder` is scratch."""
        kept, site = self._kept, site_path(self._kept.version)
        libraries = {
            digest: source if digest == self._suite.source else self._store.path(digest) / site
            for digest in self._suite.libraries
        }
        variables = replace(self._variables, source=(str(live), source))
        env, python, wrapper = variables(self._environ), self._python, self._wrapper
        if wrapper and kept.image:
            env["PYTHONPATH"] = search_path(*libraries.values(), *kept.image.path)
            env["PYTHONDONTWRITEBYTECODE"] = "1"  # bytecode would damage a tree
            wrapper = with_relay(wrapper, python, env)
        else:
            python = self._make_environment(folder, libraries)
        stack = Stack(NAME, python, env, kept_variables=variables, wrapper=wrapper)
        trees = self._store.path("")
        return Restored(stack, source, live, trees, list(libraries.values()), kept.outside)

    def _make_environment(self, folder: Path, libraries: Mapping[str, Path]) -> str:
        """Make a virtual environment that imports from these trees, and return its Python."""
        trees, site = self._kept.trees, folder / site_path(self._kept.version)
        lines = [
            "import sys; sys.dont_write_bytecode = False",
            f"import sys; sys.pycache_prefix = {str(self._store.bytecode)!a}",
        ]
        for digest, path in libraries.items():
            add = "site.addsitedir" if digest in trees and trees[digest].site else "sys.path.append"
            lines.append(f"import site, sys; {add}({str(path)!a})")
        site.mkdir(parents=True)
        (site / "kept.pth").write_text("\n".join(lines) + "\n")
        # Intel's wheels put their runtime in lib/, from where the plugin loads it by `sys.prefix`.
        for digest in trees.keys() & libraries.keys():
            for library in self._store.path(digest).glob("lib/*.so*"):
                if not (link := folder / "lib" / library.name).exists():
                    link.symlink_to(library)
        settings = f"home = {Path(self._python).parent}\ninclude-system-site-packages = false\n"
        (folder / "pyvenv.cfg").write_text(settings, encoding="utf-8")
        (folder / "bin").mkdir()
        (folder / "bin" / "python").symlink_to(self._python)
        return str(folder / "bin" / "python")


def _wrapper_for(store: Store, image: KeptImage, today: Stack) -> Wrapper:
    """Today's wrapper, around a kept image."""
    if not ((wrapper := today.wrapper) and wrapper.image):
        raise UnavailableError(f"it is an image, and stack '{today.name}' has no wrapper for one")
    found = stored_image(wrapper.image, image.digest, store.path(image.tree), wrapper.env)
    return replace(wrapper, image=found, folders=[*wrapper.folders, store.path("")])


def kept_variables(
    store: Store, kept: KeptStack, recorded: Fingerprint, today: Stack, root: Path
) -> KeptVariables:
    """`kept.env` must hold all that was recorded, and not only what is harmless."""
    moved, fallbacks, site = {}, [], site_path(kept.version)
    for digest, tree in kept.trees.items():
        for path, origin in tree.origins.items():
            moved[str(root / origin)] = str(store.path(digest) / path)
            if tree.site and origin.endswith(f"/{site}"):
                prefix = root / origin.removesuffix(f"/{site}")
                moved[str(prefix)] = str(store.path(digest))
                if (prefix / "conda-meta").is_dir():  # conda's own libraries are no package's
                    fallbacks.append(str(prefix / "lib"))
    folders = {store.path(digest) / site: tree.site for digest, tree in kept.trees.items()}
    for wheels, home in itertools.permutations(folders, 2):
        if folders[home] and not folders[wheels]:  # such as those of --install
            fallbacks += [str(f) for f in folders_in_rpaths(wheels, home) if f.is_dir()]
    masks = (*MASK_VARIABLES, backend_of(recorded).mask_variable)
    if recorded.definition and recorded.definition.library:  # for those that it finds beside it
        fallbacks.append(str(Path(recorded.definition.library).parent))
    todays = {
        name: value
        for name, value in today.env.items()
        if name in today.own_variables and (name in masks or is_secret(name, value))
    }
    declared, fingerprinted = (
        {name: moved_root(value, kept.root, root) for name, value in keepable(env).items()}
        for env in (kept.env, recorded.env)
    )
    for name, value in declared.items():  # such as a job's scratch folder
        is_gone = re.fullmatch(r"/[^\s:]+", value) and not os.path.exists(value)  # noqa: PTH110
        if (
            is_gone
            and name in today.own_variables
            and not any(map(Path(value).is_relative_to, moved))
        ):
            todays[name] = today.env[name]
    return KeptVariables(
        kept.setup, declared, fingerprinted, todays, moved, fallbacks, root, kept.unset
    )


def interpreter_for(kept: KeptStack, today: Stack) -> str:
    """The recorded one; or if that is gone, another of its version. Raises UnavailableError."""
    if os.access(kept.python, os.X_OK):
        return kept.python
    ask = "import sys; print('%d.%d' % sys.version_info[:2], sys._base_executable)"
    said = processes.run([today.python, "-c", ask], LAYOUT_SECONDS, today.env)
    version, _, python = said.stdout.strip().partition(" ")
    other = shutil.which(f"python{kept.version}", path=today.env.get("PATH"))
    if found := python if version == kept.version else other:
        return os.path.realpath(found)
    raise UnavailableError(f"{kept.python} is gone, and there is no other Python {kept.version}")


def copy_source(tree: Path, live: Path, copy: Path) -> None:
    """Copy the kept source, since a test may write beside it, and link in the rest of `live`."""
    copy.mkdir(parents=True)
    for path, file in files_under(tree):
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        (copy / path).touch(Path(file).stat().st_mode & 0o777 | 0o200)
        shutil.copyfile(file, copy / path)
    for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        for entry in (live / folder.relative_to(copy)).glob("*"):
            link = folder / entry.name
            replaced = link.exists() or (folder / f"{entry.name}.py").exists()
            if not (replaced or entry.name in _NEVER_LINKED):
                link.symlink_to(entry)
