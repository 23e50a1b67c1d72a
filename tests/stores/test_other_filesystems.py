"""Azure and SFTP, which Potato reaches through their fsspec filesystems alone."""

import threading

import numpy as np
import pytest

import potato_core as potato
from potato_core.storage import Destination, Source
from tests.lerobot.building import write_v3
from tests.stores.contents import contents
from tests.support import stores
from tests.support.any_store import BIG, folder_with, on
from tests.support.loopback import dead_address
from tests.support.proxy import s3_error
from tests.support.recordings import WRITERS, write_capture

pytestmark = pytest.mark.stores


@on("azure", "sftp")
@pytest.mark.parametrize("format", WRITERS)
def test_an_export_replaces_a_dataset_and_reads_as_one_on_disk(store, tmp_path, format):
    file, folder, options = write_capture(tmp_path / "set.h5"), store.url(), store.options
    dataset, name = potato.open(store.upload(file), storage_options=options), "out.h5" if format == "hdf5" else "out"
    settings = {"storage_options": options, "consumer_check": False, "workers": 2}
    potato.export(dataset[:1], f"{folder}/{name}", format, **settings)
    potato.export(dataset, f"{folder}/{name}", format, overwrite=True, **settings)
    potato.export(potato.open(file), tmp_path / "disk" / name, format, **settings)
    written = potato.open(f"{folder}/{name}", storage_options=options)
    assert contents(written) == contents(potato.open(tmp_path / "disk" / name))
    assert Destination(folder, options).walk() == Destination(tmp_path / "disk").walk()


@on("azure", "sftp")
def test_a_loader_gives_the_batches_that_it_gives_from_disk(store, tmp_path):
    folder = write_v3(tmp_path / "set", [5] * 12, video=True, per_file=2)
    datasets = potato.open(store.upload(folder), storage_options=store.options), potato.open(folder)
    found, expected = (list(one.numpy(batch_size=8, horizon=3, shuffle="uniform", num_workers=4)) for one in datasets)
    assert len(found) == 8
    np.testing.assert_equal(found, expected)


def test_sftp_is_reconnected_to_after_an_outage_but_not_with_a_wrong_password(monkeypatch):
    monkeypatch.setenv("POTATO_RETRIES", "1")
    monkeypatch.setenv("POTATO_RETRY_SECONDS", "30")
    with stores.sftp() as (remote, server):
        _, folder = folder_with(remote, {"f": BIG})
        assert folder.exists("f")
        server.stop()
        threading.Timer(2, server.start).start()
        assert folder.read_bytes("f") == BIG
        server.stop()
        server.password = "another"
        server.start()
        with pytest.raises(potato.AccessDeniedError) as caught:
            folder.exists("g")
        assert stores.SECRET not in str(caught.value)


@pytest.mark.usefixtures("impatient")
def test_a_dead_sftp_server_is_not_a_missing_file(sftp):
    with dead_address() as address, pytest.raises(potato.StoreUnavailableError, match="does not accept connections"):
        Source(sftp.at(address).url(), sftp.options).exists()


def test_sftp_takes_a_login_in_the_url_and_spares_what_a_link_leads_to():
    with stores.sftp() as (remote, server):
        key, folder = folder_with(remote, {"data/f": b"1", "out/g": b"2"})
        for link, target in (("link", "data"), ("out/link", "../data")):
            (server.root / stores.BUCKET / key / link).symlink_to(target)
        url = folder.url.replace("//", f"//{stores.KEY}:{stores.SECRET}@")
        top = Destination(url, {"look_for_keys": False, "allow_agent": False})
        assert top.url == folder.url
        assert (top / "data").overlaps(folder)
        (top / "out").remove_tree()
        (top / "link").remove_tree()
        assert top.walk() == ["data/f"]


def test_sftp_spares_what_a_link_leads_to_when_the_link_cannot_be_removed(monkeypatch):
    def remove(client, name):
        if name.endswith("/link"):
            raise PermissionError
        client.unlink(name)

    with stores.sftp() as (remote, server):
        key, folder = folder_with(remote, {"data/f": b"1"})
        (server.root / stores.BUCKET / key / "link").symlink_to("data")
        monkeypatch.setattr("paramiko.SFTPClient.remove", remove)
        with pytest.raises(potato.OutputError):
            Destination.of(folder / "link").remove_tree()
        assert folder.read_bytes("data/f") == b"1"


@pytest.mark.parametrize("size", [1000, 70 << 20])
def test_an_azure_upload_repeats_only_the_failed_request_from_its_start(azure, monkeypatch, size):
    monkeypatch.setenv("POTATO_RETRY_SECONDS", "6")
    data = np.random.default_rng(0).bytes(size)
    with azure.proxied() as (remote, proxy):
        out = Destination(remote.url() + "/f", remote.options)
        proxy.fail(503, times=5, when=lambda seen: seen.method == "PUT")
        with out.local_file() as path:
            path.write_bytes(data)
        stored = [seen.path for seen in proxy.requests if seen.status == 201]
        assert len(stored) == len(set(stored))
        assert out.source().read_bytes() == data


@pytest.mark.usefixtures("impatient")
def test_an_azure_login_that_has_expired_is_no_missing_file(azure):
    with azure.proxied() as (remote, proxy):
        _, folder = folder_with(remote, {"f": BIG})
        assert folder.exists("f")
        proxy.fail(s3_error(403, "AuthenticationFailed", {"x-ms-error-code": "AuthenticationFailed"}))
        for use in ((folder / "f").read_bytes, (folder / "g").exists, folder.list, folder.walk):
            with pytest.raises(potato.AccessDeniedError, match="AuthenticationFailed"):
                use()


def test_azure_urls_of_one_place_overlap_and_a_missing_container_is_not_created(azure):
    out = Destination(azure.url("a/b"), azure.options)
    assert out.overlaps(Source("abfs://lab@potato.dfs.core.windows.net/a", azure.options))
    with pytest.raises(potato.OutputError, match="no such bucket"):
        Destination("az://nowhere/f", azure.options).write_bytes(b"1")
