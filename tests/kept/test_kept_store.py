"""The store of kept stacks, and what goes into it."""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from harness.kept import contents
from harness.kept.store import Store, files_under
from harness.util.errors import UnavailableError


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return dict(files_under(folder))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", tmp_path / "cache")


def objects(store):
    return sorted(file.read_text() for file in store.folder.glob("v1/objects/*/*"))


def test_the_digest_that_baselines_store_does_not_change(store, tmp_path):
    assert store.put(written(tmp_path / "a", {"x/y": "1"})) == "c72c8dea94b5c39d271f838c1e9cb877"


def test_a_second_tree_costs_only_what_differs_and_a_later_edit_reaches_neither(store, tmp_path):
    live = tmp_path / "live"
    first = store.put(written(live, {"a": "same", "b/c": "old"}))
    second = store.put(written(live, {"b/c": "new"}))
    (live / "a").write_text("edited")
    assert objects(store) == ["new", "old", "same"]
    assert (store.path(first) / "a").samefile(store.path(second) / "a")
    assert [store.problem(digest) for digest in (first, second, "0" * 32)] == ["", "", "absent"]


@pytest.mark.parametrize("damage", ["edit", "add", "remove", "mode"])
def test_damage_is_found_even_after_a_check_and_putting_again_repairs_it(store, tmp_path, damage):
    files = written(tmp_path / "live", {"a": "one", "b": "two"})
    digest = store.put(files)
    file = store.path(digest) / "a"
    before = file.stat()
    if damage == "edit":
        while file.stat().st_ctime_ns == before.st_ctime_ns:  # the kernel's clock ticks slowly
            file.chmod(0o644)
            file.write_text("uno")
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif damage == "mode":
        while file.stat().st_ctime_ns == before.st_ctime_ns:
            file.chmod(0o555)
    else:
        file.unlink() if damage == "remove" else file.with_name("c").touch()
    assert store.problem(digest) == "damaged"
    assert (store.put(files), store.problem(digest), file.read_text()) == (digest, "", "one")


def test_writers_at_once_leave_one_whole_tree(store, tmp_path):
    files = written(tmp_path / "live", {f"{n % 7}/{n}": str(n % 200) for n in range(400)})
    with ProcessPoolExecutor(3) as pool:
        (digest,) = set(pool.map(store.put, [files] * 3))
    assert store.problem(digest) == "" and len(list(store.path("").iterdir())) == 1


def test_pruning_goes_by_last_use_and_spares_shared_files(store, tmp_path):
    old, used, spared = (
        store.put(written(tmp_path / name, {"own": name, "shared": "all"}))
        for name in ("old", "used", "spared")
    )
    for path in store.folder.glob("v1/[tu]*/*"):
        os.utime(path, (0, 0))
    store.mark_used([used])
    for dry_run in (True, False):
        assert store.problem(old) == ""
        pruned = store.prune(30, {spared}, dry_run=dry_run)
        assert (list(pruned.trees), pruned.size) == ([old], 3)
    assert [store.problem(digest) for digest in (old, used, spared)] == ["absent", "", ""]
    assert objects(store) == ["all", "spared", "used"]


def test_a_store_that_cannot_be_written_is_named(tmp_path):
    files = written(tmp_path, {"file": ""})
    with pytest.raises(UnavailableError, match="file"):
        Store(tmp_path / "file", tmp_path).put(files)


def test_a_loop_of_links_is_not_followed(tmp_path):
    written(tmp_path, {"a/file": ""})
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert sorted(dict(files_under(tmp_path))) == ["a/file", "b/file"]


def test_what_an_environment_gives_its_tree(tmp_path):
    site = "lib/python3.11/site-packages"
    beside = ["lib/libsycl.so.8", "bin/ptxas"]
    kept = ["p/__init__.py", "p/.libs/x.so", "p-1.dist-info/METADATA", "hook.pth"]
    dropped = ["p/__pycache__/x.pyc", "p-1.dist-info/INSTALLER", "pip/x.py", "__editable__.q.pth"]
    written(tmp_path / site, dict.fromkeys([*kept, *dropped], "Name: p\nVersion: 1\n"))
    written(tmp_path, {**dict.fromkeys(beside, "ELF"), "bin/tool": "#!/env/bin/python"})
    record = "".join(f"../../../{path},,\n" for path in (*beside, "bin/tool", "../outside"))
    editable = '{"dir_info": {"editable": true}}'
    more = {"q.pth": "/checkout\n", "q-1.dist-info/direct_url.json": editable}
    written(tmp_path / site, {"p-1.dist-info/RECORD": record, **more})
    files = contents.installed_files(tmp_path / site, "3.11")
    assert set(files) == {*beside, *(f"{site}/{path}" for path in kept)}
    assert all(Path(file) == tmp_path / path for path, file in files.items())
    assert contents.requirements_of(tmp_path / site) == "p==1"
