import errno
import os
import pickle

import pytest

from potato_core.model.errors import OutputError, SourceChangedError
from potato_core.storage import Destination, Source, destination
from potato_core.storage.backends import bucket
from tests.support import stores
from tests.support.any_store import AZURE, BIG, SEAWEEDFS, SFTP, folder_with, on

pytestmark = pytest.mark.usefixtures("impatient")

WRITABLE = ["disk", "memory", "s3", "gcs", SEAWEEDFS, AZURE, SFTP]
# S3's parts are at least 5 MiB.
THREE_PARTS = BIG * 16


def is_part(seen):
    return int(seen.headers.get("content-length", 0)) > 100_000


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(bucket, "UPLOAD_PART_BYTES", 5 << 20)
    monkeypatch.setattr(destination, "_COPY_STEP", 1 << 20)


@on(*WRITABLE)
def test_files_are_written_copied_moved_and_removed(store):
    key, theirs = folder_with(store, {"out2/kept": b"kept"})
    out = pickle.loads(pickle.dumps(Destination.of(theirs) / "out"))
    assert (out.url, out.name, out.parent.url, out.walk()) == (store.url(f"{key}/out"), "out", theirs.url, [])
    (out / "a/e[1] #%é").write_bytes(b"old")
    assert out.source().read_bytes("a/e[1] #%é") == b"old"
    (out / "a/e[1] #%é").write_bytes(b"new")
    (out / "a/e1 #%é").write_bytes(b"")
    with (out / ".hidden/v.mp4").local_file() as path:
        assert path.suffix == ".mp4"
        path.write_bytes(BIG)
        assert not out.source().exists(".hidden/v.mp4")
    (out / "b/copy+").copy_from((out / "a/e[1] #%é").source())
    (out / ".hidden/v.mp4").move_to(out / "c/v.mp4")
    (out / ".empty").copy_from((out / "a/e1 #%é").source())
    for _ in range(2):
        (out / "a/e[1] #%é").remove()
    found = {name: out.source().read_bytes(name) for name in out.walk()}
    assert found == {".empty": b"", "a/e1 #%é": b"", "b/copy+": b"new", "c/v.mp4": BIG}
    for _ in range(2):
        out.remove_tree()
    assert (out.source().exists(), out.parent.walk()) == (False, ["out2/kept"])


@on(*WRITABLE)
def test_a_failure_leaves_the_old_file_and_nothing_else(store, web):
    out = Destination(store.url(), store.options)
    (out / "f").write_bytes(b"old")

    def write_half():
        with (out / "f").local_file() as path:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OutputError, match="No space left on device. Free some space"):
        write_half()
    key, folder = folder_with(web, {"f": BIG})
    assert folder.exists("f")
    web.put(f"{key}/f", BIG[::-1])
    with pytest.raises(SourceChangedError):
        (out / "f").copy_from(folder / "f")
    assert (out.walk(), out.source().read_bytes("f")) == (["f"], b"old")


@on("s3", "gcs", SEAWEEDFS)
def test_a_large_file_goes_in_parts_and_is_copied_inside_the_store(store, small_parts):
    with store.proxied() as (remote, proxy):
        out = Destination(remote.url(), remote.options)
        proxy.fail("reset", times=1, when=is_part)
        (out / "f").write_bytes(THREE_PARTS)
        assert sum(map(is_part, proxy.requests)) == 4
        proxy.reset()
        (out / "g").copy_from((out / "f").source())
        assert proxy.bytes < 200_000
        assert [file.read_bytes() == THREE_PARTS for file in out.source().list()] == [True, True]


@on("s3", "gcs")
@pytest.mark.parametrize("status", [400, 403, 405, 501])
def test_a_copy_that_the_store_refuses_is_uploaded(store, status):
    with store.proxied() as (remote, proxy):
        _, folder = folder_with(remote, {"f": BIG, "g": b"old"})
        proxy.fail(status, when=lambda seen: "x-amz-copy-source" in seen.headers or "/rewriteTo/" in seen.path)
        copy = Destination.of(folder) / "g"
        copy.copy_from(folder / "f")
        assert status in [seen.status for seen in proxy.requests]
        assert copy.source().read_bytes() == BIG


@on("s3", "gcs", SEAWEEDFS)
def test_an_upload_that_fails_midway_leaves_nothing(store, small_parts):
    with store.proxied() as (remote, proxy):
        out = Destination(remote.url(), remote.options)
        proxy.fail(503, when=lambda seen: is_part(seen) and int(seen.headers["content-length"]) < 5 << 20)
        with pytest.raises(OutputError, match=f"{out.url}/f is out of reach"):
            (out / "f").write_bytes(THREE_PARTS)
        assert out.walk() == []
    if out.url.startswith("s3"):
        client = stores.s3_client(store.endpoint)
        assert not client.list_multipart_uploads(Bucket=stores.BUCKET, Prefix=out.name).get("Uploads")


@on("s3", "gcs", SEAWEEDFS)
def test_a_missing_bucket_is_not_created(store):
    out = Destination(store.url("out/f").replace("//lab", "//nowhere"), store.options)
    for _ in range(2):
        with pytest.raises(OutputError, match="no such bucket"):
            out.write_bytes(b"1")
    assert (out.is_root, out.parent.is_root, out.parent.parent.is_root) == (False, False, True)


@pytest.mark.stores
def test_a_login_that_may_only_read_cannot_write(seaweedfs):
    with pytest.raises(OutputError, match="was refused by the server"):
        Destination(seaweedfs.url(), {**seaweedfs.options, "key": "reader"}).write_bytes(b"1")


def test_a_store_that_is_only_read_says_so(web, hub, tmp_path):
    for url, options in ((web.url(), {}), (hub.url(), hub.options), (f"zip://f::{tmp_path}/a.zip", {})):
        with pytest.raises(OutputError, match="a store that Potato only reads"):
            Destination(url, options).write_bytes(b"1")


def test_a_local_path_that_cannot_be_written_says_why(tmp_path):
    (tmp_path / "file").write_text("1")
    with pytest.raises(OutputError, match="nothing else stands in its place"):
        Destination(tmp_path / "file/below").write_bytes(b"1")
    with pytest.raises(OutputError, match="is not a path inside"):
        Destination(tmp_path) / "../f"


def test_a_read_only_folder_says_so(tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError(errno.EACCES, "Permission denied")

    # Permissions do not bind root, which runs the tests in most containers.
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        with pytest.raises(OutputError, match="Choose a folder that you may write to"):
            Destination(tmp_path / "f").write_bytes(b"1")


def test_a_folder_is_renamed_only_locally_and_never_over_another(tmp_path, memory):
    top = Destination(tmp_path)
    (top / "draft/f").write_bytes(b"new")
    (top / "taken/f").write_bytes(b"old")
    for target in (top / "taken", Destination(memory.url())):
        with pytest.raises(OutputError):
            (top / "draft").rename_folder(target)
    (top / "draft").rename_folder(top / "new/out")
    assert top.walk() == ["new/out/f", "taken/f"]


def test_removing_a_tree_spares_what_its_links_lead_to(tmp_path):
    top = Destination(tmp_path)
    (top / "data/f").write_bytes(b"1")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path / "data")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    assert (top / "out").walk() == ["link"]
    (top / "out").remove_tree()
    (top / "link").remove_tree()
    assert top.walk() == ["data/f"]


def test_overlaps(tmp_path, s3):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    for output, source, expected in [
        (f"{tmp_path}/link/out", f"{tmp_path}/data", True),
        (f"file://{tmp_path}", f"{tmp_path}/link/a.h5", True),
        (f"{tmp_path}/data", f"zip://run::{tmp_path}/link/a.zip", True),
        (f"{tmp_path}/data", f"potato://episodes/000000::{tmp_path}/data", True),
        (f"{tmp_path}/data2", f"{tmp_path}/data", False),
        ("s3://lab/a/", "simplecache::s3a://lab/a", True),
        ("s3://lab/a", "s3://lab/ab", False),
        ("s3://lab/a", "memory://lab/a", False),
    ]:
        assert Destination(output, s3.options).overlaps(Source(source, {"s3": s3.options})) == expected


def test_an_uploaded_file_takes_no_room_on_the_local_disk(memory):
    with (Destination.of(folder_with(memory, {})[1]) / "v.mp4").local_file() as path:
        path.write_bytes(BIG)
        kept_open = path.open("rb")
    with kept_open:
        assert os.fstat(kept_open.fileno()).st_size == 0
