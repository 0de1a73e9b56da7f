import os
import stat
from unittest import mock

import pytest

from pdrt import cache

with_modes = pytest.mark.skipif(os.name != "posix", reason="on Windows, the user's folder is what keeps others out")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PDRT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


def test_an_entry_comes_back_under_its_own_key_only():
    cache.store("kernels", "a", [b"co", b"de"])
    assert (bytes(cache.load("kernels", "a")), cache.load("kernels", "b")) == (b"code", None)


@with_modes
def test_the_cache_is_private_to_its_user(folder):
    cache.store("kernels", "a", [b"co", b"de"])
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder.parent, folder, *folder.iterdir()))


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"X", lambda data: b""])
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.store("kernels", "a", [b"co", b"de"])
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load("kernels", "a") is None


@with_modes
def test_an_entry_that_others_could_have_written_is_a_miss(folder):
    cache.store("kernels", "a", [b"co", b"de"])
    next(folder.iterdir()).chmod(0o666)
    assert cache.load("kernels", "a") is None


def test_a_cache_that_cannot_be_written_is_only_a_miss(folder):
    folder.parent.write_text("a file is in the way")
    cache.store("kernels", "a", [b"co", b"de"])
    assert cache.load("kernels", "a") is None


def test_the_entries_that_were_used_longest_ago_go_first(folder):
    for age, key in enumerate("abc"):
        cache.store("kernels", key, [bytes(5000)])
        newest = max(folder.iterdir(), key=lambda path: path.stat().st_mtime)
        os.utime(newest, (age, age))
    cache.load("kernels", "a")
    cache.trim(folder, 11_000)
    assert [cache.load("kernels", key) is not None for key in "abc"] == [True, False, True]


@pytest.mark.parametrize("size", [100, 5 << 20])
def test_an_entry_is_aligned_and_outlives_its_file_and_any_flipped_bit_is_a_miss(folder, size):
    cache.store("kernels", "a", [bytes(range(100)), bytes(size)])
    (entry,) = folder.iterdir()
    data, loaded = bytearray(entry.read_bytes()), cache.load("kernels", "a")
    entry.unlink()
    assert (loaded.ctypes.data % 64, loaded.flags.writeable, loaded.sum()) == (0, False, 4950)
    data[-50] ^= 4
    entry.write_bytes(data)
    assert cache.load("kernels", "a") is None


def test_a_write_that_fails_leaves_nothing(folder):
    with mock.patch("os.replace", side_effect=OSError(28, "No space left")):
        assert not cache.store("kernels", "a", [b"code"])
    with mock.patch("os.replace", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        cache.store("kernels", "a", [b"code"])
    assert not list(folder.iterdir())


def test_the_first_of_two_writers_can_keep_its_entry():
    for data in b"first", b"second":
        assert cache.store("kernels", "a", [data], replace=False)
    assert bytes(cache.load("kernels", "a")) == b"first"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_in_the_place_of_an_entry_is_a_miss(folder):
    cache.store("kernels", "a", [b"code"])
    (entry,) = folder.iterdir()
    entry.unlink()
    os.mkfifo(entry, 0o600)
    assert cache.load("kernels", "a") is None
