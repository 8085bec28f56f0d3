"""The cache's folder gives back what was written or nothing, stays within its size, and trusts only its user."""

import hashlib
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mlc
from mlc.base import store

KEYS = [hashlib.sha256(bytes([number])).hexdigest() for number in range(40)]
KEY = KEYS[0]

pytestmark = pytest.mark.usefixtures("cache_folder")


def write(key, *blobs, header=None):
    store.write(key, store.Entry(header, list(map(store.as_blob, blobs))))


def read(key):
    entry = store.read(key)
    return entry and [blob.tobytes() for blob in entry.blobs]


def test_an_entry_comes_back_aligned_and_private(cache_folder):
    assert read(KEY) is None and not cache_folder.parent.exists()
    write(KEY, b"abc", b"", b"d" * 100, header={"name": "\udcff"})
    entry = store.read(KEY)
    assert entry.header == {"name": "\udcff"} and read(KEY) == [b"abc", b"", b"d" * 100]
    assert [(blob.ctypes.data % 64, blob.flags.writeable) for blob in entry.blobs if blob.size] == [(0, False)] * 2
    assert {path.stat().st_mode & 0o077 for path in (cache_folder, *cache_folder.iterdir())} == {0}


def test_any_damage_makes_an_entry_missing(cache_folder):
    write(KEY, b"code")
    whole = (path := cache_folder / KEY).read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in (*flipped, *(whole[:end] for end in range(len(whole))), whole + b"\0", bytes(len(whole))):
        path.write_bytes(damaged)
        assert read(KEY) is None
    write(KEY, b"code")
    assert read(KEY) == [b"code"]
    path.rename(cache_folder / KEYS[1])
    assert read(KEYS[1]) is None


@pytest.mark.parametrize("name", [KEY, "ledger"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path.parents[1] / "other")])
def test_only_plain_files_are_used(cache_folder, make, name):
    write(KEY, b"code")
    (cache_folder / name).rename(other := cache_folder.parent / "other")
    before = other.read_bytes()
    make(cache_folder / name)
    assert read(KEY) == (None if name == KEY else [b"code"])
    write(KEY, b"other code")
    assert other.read_bytes() == before and not list(cache_folder.glob("*.tmp"))


@pytest.mark.parametrize("name", [KEY, "."])
def test_what_others_could_have_written_is_not_read(cache_folder, name):
    write(KEY, b"code")
    (cache_folder / name).chmod((cache_folder / name).stat().st_mode | stat.S_IWGRP)
    assert read(KEY) is None


def test_the_folder_of_another_user_is_left_alone(cache_folder, monkeypatch):
    write(KEY, b"code")
    stranger = os.geteuid() + 1
    theirs = cache_folder.rename(cache_folder.with_name(f"user-{stranger}"))
    monkeypatch.setattr(os, "geteuid", lambda: stranger)
    write(KEYS[1], b"code")
    assert read(KEY) is None and not (theirs / KEYS[1]).exists()


@pytest.mark.parametrize("call", ["mkdir", "replace", "utime"])
def test_a_folder_that_cannot_be_written_can_still_be_read(cache_folder, monkeypatch, call):
    def refuse(*args, **kwargs):
        raise OSError(30, "Read-only file system")

    if call != "mkdir":
        write(KEY, b"old")
    monkeypatch.setattr(os, call, refuse)
    write(KEY, b"new")
    assert read(KEY) == {"mkdir": None, "replace": [b"old"], "utime": [b"new"]}[call]
    assert not list(cache_folder.glob("*.tmp"))


def test_a_file_in_place_of_the_folder(cache_folder):
    cache_folder.parent.write_text("mine")
    write(KEY, b"code")
    assert read(KEY) is None and cache_folder.parent.read_text() == "mine"


def test_the_least_recently_used_go_first(cache_folder, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 100 << 10)
    write(KEY, b"favourite")
    (cache_folder / "notes.txt").write_text("not an entry")
    (abandoned := cache_folder / f"{KEY}.0123.tmp").write_text("half")
    os.utime(abandoned, (0, 0))
    for age, key in enumerate(KEYS[1:], 1):
        write(key, bytes(8000))
        os.utime(cache_folder / key, (age, age))
        assert read(KEY) == [b"favourite"]
        assert sum(path.stat().st_size for path in cache_folder.iterdir()) <= store.MAX_BYTES
    kept = [key for key in KEYS[1:] if read(key)]
    assert len(kept) > 5 and kept == KEYS[-len(kept) :]
    assert (cache_folder / "notes.txt").exists() and not abandoned.exists()
    write(KEYS[1], bytes(store.MAX_BYTES))
    assert read(KEYS[1]) is None and read(KEYS[-1])


def test_a_reader_never_sees_half_of_a_write():
    def rewrite(number):
        write(KEY, bytes([number]) * 200_000)
        return set(read(KEY)[0])

    with ThreadPoolExecutor(4) as pool:
        assert {len(found) for found in pool.map(rewrite, range(40))} == {1}


def test_the_environment_chooses_the_folder(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("HOME", "/home/someone")
    for chosen, caches, root in [
        ("~/a", "/b", "/home/someone/a"),
        ("", "/b", "/b/mlc"),
        ("", "relative", "/home/someone/.cache/mlc"),
    ]:
        monkeypatch.setenv("MLC_CACHE_DIR", chosen)
        monkeypatch.setenv("XDG_CACHE_HOME", caches)
        assert Path(store.location()).parent == Path(root)
    monkeypatch.setenv("MLC_CACHE", "0")
    assert store.location() is None
    monkeypatch.setenv("MLC_CACHE", "off")
    with pytest.raises(mlc.DomainError, match="MLC_CACHE must be 0 or 1, not 'off'"):
        store.location()
