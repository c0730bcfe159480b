"""Errors from a real disk are called reads or writes only when they are."""

import errno
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from datafactory.storage.faults import storage_error


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory() as name:  # Other users cannot enter pytest's own folders.
        Path(name).chmod(0o755)
        (Path(name) / "data").mkdir()
        (Path(name) / "data").chmod(0o777)
        yield Path(name)


@contextmanager
def unprivileged():
    if os.getuid() != 0:
        yield
        return
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


def message(root, action):
    with unprivileged():
        with pytest.raises(OSError) as caught:
            action()
        return str(storage_error(root, caught.value))


@pytest.mark.parametrize("name", ["labels.csv", "data/ledger.parquet"])
def test_a_file_that_cannot_be_read_is_named(top, name):
    file = top / name
    assert message(top / "data", file.read_bytes).startswith(f"Cannot access {file}: No such file")
    file.touch(0)
    assert message(top / "data", file.read_bytes).startswith(f"Cannot access {file}: Permission denied")


def test_a_failing_disk_is_not_blamed_on_the_root(top):
    found = str(storage_error(top / "data", OSError(errno.EIO, "Input/output error")))
    assert "Input/output error" in found and "root" not in found and "write" not in found


def test_a_root_that_cannot_be_written_is_named(top):
    root = top / "data"
    (root / "walks").mkdir(0o555)
    expected = f"Cannot write under {root}: Permission denied. Make it writable"
    assert message(root, (root / "walks/receipt.json").touch).startswith(expected)
    (top / "file").touch()
    assert message(top / "file", (top / "file/walks").mkdir).startswith(f"Cannot write under {top / 'file'}")


def test_a_file_outside_the_root_that_cannot_be_written_is_named(top):
    lock = top / "datafactory.lock"
    lock.touch(0o444)
    assert message(top / "data", lambda: lock.write_text("")).startswith(f"Cannot write {lock}: Permission")


def test_a_full_disk_asks_for_room(top):
    found = str(storage_error(top / "data", OSError(errno.ENOSPC, "No space left on device")))
    assert found.startswith(f"Cannot write under {top / 'data'}: No space left on device. Make room")
