"""Which store a project's stacks are in."""

from contextlib import suppress

from harness.config.settings import Config
from harness.history.project import project_of
from harness.kept.store import Claim, Store, files_under
from harness.results.kept import KeptStack
from harness.util.errors import UnavailableError


def store_of(config: Config) -> Store:
    claim = Claim(str(config.baselines), tuple(project_of(config)))
    return Store(config.store, config.cache, claim)


def store_holding(config: Config, store: Store, kept: KeptStack, *, may_write: bool) -> Store:
    """The store that has a stack. Earlier releases kept stacks in the cache, by default.

    If it may, it first copies such a stack to `store`, where deleting the cache cannot lose it.
    """
    former = Store(config.cache / "store", config.cache)

    def only_there() -> list[str]:
        return [d for d in kept.digests if former.path(d).is_dir() and not store.path(d).is_dir()]

    if may_write:
        for digest in only_there():
            with suppress(UnavailableError):
                store.put(dict(files_under(former.path(digest))), digest)
    return former if only_there() else store
