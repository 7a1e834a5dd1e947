"""Files are written whole or not at all."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.util.errors import UnavailableError
from harness.util.files import locked, write_bytes, write_text


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(TypeError):
        write_bytes(tmp_path / "a", None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_lock_excludes_others_and_leaves_no_file(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count(_):
        with locked(counter):
            seen = int(counter.read_text())
            time.sleep(0.001)
            counter.write_text(str(seen + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert counter.read_text() == "40" and list(tmp_path.iterdir()) == [counter]
    with locked(counter), pytest.raises(UnavailableError), locked(counter, 0):
        pass
