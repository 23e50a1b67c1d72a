"""What must be on the disk, and by when. The tests watch the system calls, since they cannot cut the power."""

import errno
import fcntl
import os
import time
from pathlib import Path

import pytest

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label
from potato_core.ops.export import run
from potato_core.plugins.writing import Survey
from tests.support.recordings import WRITERS, write_capture


@pytest.fixture
def events(monkeypatch):
    """In order: the inode of each synced file, and the path of each that was renamed into place."""
    seen, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), seen.append(os.fstat(file).st_ino)))
    monkeypatch.setattr(os, "replace", lambda old, new: (replace(old, new), seen.append(Path(new))))
    return seen


@pytest.fixture
def source(tmp_path):
    return write_capture(tmp_path / "source.h5", (2, 3, 4), cameras=())


def assert_synced_around_its_rename(path, events):
    renamed = events.index(path)
    assert {one.stat().st_ino for one in (path, *path.rglob("*"))} <= set(events[:renamed])
    assert path.parent.stat().st_ino in events[renamed:]


@pytest.mark.parametrize("format", WRITERS)
def test_an_export_is_on_the_disk_before_it_is_published(source, tmp_path, format, events):
    potato.export(source, tmp_path / "place/out", format, workers=1)
    assert_synced_around_its_rename(tmp_path / "place/out", events)
    assert all(path.stat().st_ino in events for path in (tmp_path / "place").iterdir())


def test_labels_are_on_the_disk_before_they_replace_the_old(tmp_path, events):
    LabelFile(tmp_path / "labels.jsonl").edit(("a", "0"), Label(), Label(note="slipped"))
    assert_synced_around_its_rename(tmp_path / "labels.jsonl", events)


def as_on_macos(monkeypatch, full_sync):
    command, control = 51, fcntl.fcntl
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", command, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda file, asked, *rest: full_sync(file) if asked == command else control(file, asked, *rest)
    )


def test_on_macos_the_drives_cache_is_flushed_around_the_rename(source, tmp_path, events, monkeypatch):
    as_on_macos(monkeypatch, lambda file: events.append("flush"))
    out = tmp_path / "out"
    potato.export(source, out, "manifest", workers=1)
    renamed, files = events.index(out), [one.stat().st_ino for one in out.rglob("*")]
    assert "flush" in events[max(map(events.index, files)) : renamed]
    assert "flush" in events[renamed:]
    assert events.count("flush") < len(files)


def test_on_macos_a_network_share_that_cannot_be_flushed_is_still_synced(source, tmp_path, events, monkeypatch):
    as_on_macos(monkeypatch, refusing(errno.ENOTSUP))
    potato.export(source, tmp_path / "out", "manifest", workers=1)
    assert_synced_around_its_rename(tmp_path / "out", events)


def refusing(number):
    def fsync(file):
        raise OSError(number, os.strerror(number))

    return fsync


def test_a_write_that_the_disk_lost_is_neither_published_nor_resumed_from(source, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", refusing(errno.EIO))
    with pytest.raises(potato.OutputError, match="was not published.*Input/output error"):
        potato.export(source, tmp_path / "place/out", "manifest", workers=1)
    assert list((tmp_path / "place").iterdir()) == []


def test_a_file_system_that_cannot_sync_is_still_written(source, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", refusing(errno.EINVAL))
    potato.export(source, tmp_path / "out", "manifest", workers=1)
    assert potato.diff(source, tmp_path / "out").ok


def test_after_a_restart_the_last_parts_are_written_again(source, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Survey, "partition", lambda self, *_, **__: [range(n, n + 1) for n in range(3)])
    with monkeypatch.context() as patch:
        patch.setattr(run, "encode_provenance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            potato.export(source, tmp_path / "out", "manifest", workers=1)
    before_boot = time.time() - time.monotonic() - 10
    for path in filter(Path.is_file, (tmp_path / ".potato-work.out").rglob("*")):
        is_last = "000002" in path.parts or path.name == "2.json"
        if is_last and path.suffix == ".npy":
            path.write_bytes(b"")
        os.utime(path, (before_boot - (0 if is_last else 3600),) * 2)
    assert potato.export(source, tmp_path / "out", "manifest", workers=1).resumed_parts == 2
    assert potato.diff(source, tmp_path / "out").ok
