import pickle
import traceback

import pytest

from potato_core.model.errors import AccessDeniedError, CorruptDataError, PotatoError
from potato_core.storage import Destination, Source
from potato_core.storage.options import passed_on
from potato_core.storage.urls import redact, split_chain, without_credentials
from tests.support import stores
from tests.support.any_store import folder_with, on
from tests.support.proxy import s3_error

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture
def elsewhere(web):
    """A file on another host, and the requests that reach that host."""
    with web.proxied() as (remote, proxy):
        yield f"{folder_with(remote, {'f': b'there'})[1].url}/f", proxy.requests


@pytest.mark.parametrize("prefix", ["", "simplecache::"])
def test_options_may_be_flat_or_nested(s3, gcs, prefix):
    both = {"s3": s3.options, "gcs": gcs.options}
    for store in (s3, gcs):
        url = prefix + folder_with(store, {"f": b"1"})[1].url
        assert [Source(url, options).read_bytes("f") for options in (store.options, both)] == [b"1", b"1"]


def test_credentials_come_from_the_environment_too(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", stores.KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", stores.SECRET)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    assert Source(folder_with(s3, {"f": b"1"})[1].url).read_bytes("f") == b"1"


@on("s3", "gcs", "web")
def test_anon_sends_no_login(store):
    with store.proxied() as (remote, proxy):
        options = {name: value for name, value in remote.options.items() if name != "token"}
        proxy.fail(s3_error(404, "NoSuchKey"))
        with pytest.raises(FileNotFoundError):
            Source(remote.url("a"), {**options, "anon": True}).read_bytes()
        assert {seen.headers.get("authorization") for seen in proxy.requests} == {None}


def test_a_signed_url_signs_the_files_below_it_and_is_never_shown():
    with stores.website(signature="sig=hush%2B&se=1") as remote:
        url = folder_with(remote, {"a/f": b"1"})[1].url
        folder = Source(url.replace("//", "//me:hush@") + "?sig=hush%2B&se=1")
        assert [file.read_bytes() for file in pickle.loads(pickle.dumps(folder / "a")).list()] == [b"1"]
        assert (folder.url, repr(folder)) == (url, f"Source({url!r})")
        assert "hush" not in repr((folder / "a/f").key)
        with pytest.raises(AccessDeniedError, match="If the URL is signed, it may have expired"):
            Source(f"{url}/a/f?sig=old").read_bytes()


@on("s3", "web", "hub")
@pytest.mark.parametrize("fault", [403, 400, 503, "reset"])
def test_no_failure_shows_a_secret(store, fault):
    secret = store.options.get("secret") or store.options.get("token") or "hush"
    with store.proxied() as (remote, proxy):
        proxy.fail(fault)
        url = remote.url("a/b") + f"?sig={secret}" * (not remote.options)
        with pytest.raises(PotatoError) as caught:
            Source(url, remote.options).read_bytes()
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_redaction():
    assert redact("zip://a?b::https://me:pw@host/a.zip?sig=1") == "zip://a::https://host/a.zip"
    assert redact("sftp://me:pw@host/a") == "sftp://host/a"
    assert redact("hf://datasets/a/b@v1/c?") == "hf://datasets/a/b@v1/c?"


@pytest.mark.parametrize("scheme", ["s3", "gs", "hf", "http", "zip://a::http"])
@pytest.mark.parametrize("password", ["hunter2/hunter3", "hunter2?hunter3"])
def test_a_login_that_a_url_cannot_carry_is_refused_unshown(tmp_path, scheme, password):
    url = f"{scheme}://me:{password}@127.0.0.1:9/data"
    assert redact(url) == without_credentials(url) == f"{scheme}://127.0.0.1:9/data"
    for use in (Source(url).exists, Source(tmp_path / "a.json").resolve(url).exists, Destination(url).remove):
        with pytest.raises(PotatoError, match="a login that cannot be used") as caught:
            use()
        assert "hunter" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("url", ["s3://lab/12:30@a", "http://host:80/a@b", "http://[::1]:80/a@b", "sftp://host:/a@b"])
def test_an_at_sign_in_a_path_is_no_login(url):
    assert redact(url) == url


def test_a_login_stays_on_its_host(web, s3, elsewhere):
    url, requests = elsewhere
    headers = {"headers": {"Authorization": "Bearer hush", "X-Key": "hush"}}
    with web.proxied() as (remote, proxy):
        home = folder_with(remote, {"f": b"here"})[1].url
        for options in (headers, {"http": headers}):
            manifest = Source(f"{home}/episode.json?sig=hush", options)
            assert manifest.resolve(url).read_bytes() == b"there"
            assert manifest.resolve(f"{home}/f").read_bytes() == b"here"
            assert proxy.requests[-1].headers["x-key"] == "hush"
        proxy.fail(lambda request: request.reply(302, headers={"Location": url}))
        assert Source(f"{home}/f?sig=hush", headers).read_bytes() == b"there"
    assert Source(s3.url("episode.json"), {**s3.options, "https": headers}).resolve(url).read_bytes() == b"there"
    assert len(requests) == 4
    assert not any(word in f"{seen.path} {seen.headers}" for seen in requests for word in ("hush", stores.KEY))


def test_options_that_name_a_store_or_a_host_follow_a_reference_there(s3, gcs, elsewhere):
    url, requests = elsewhere
    host = "/".join(url.split("/")[:3])
    manifest = Source(s3.url("episode.json"), {**s3.options, "gs": gcs.options, host: {"headers": {"X-Key": "1"}}})
    for store in (s3, gcs):
        assert manifest.resolve(folder_with(store, {"f": b"1"})[1].url).read_bytes("f") == b"1"
    assert manifest.resolve(url).read_bytes() == b"there"
    assert requests[-1].headers["x-key"] == "1"


def test_a_local_files_options_are_for_the_urls_in_it(s3, tmp_path):
    items = Source(tmp_path / "items.jsonl", s3.options)
    url = folder_with(s3, {"f": b"1"})[1].url
    assert items.resolve(url).read_bytes("f") == b"1"
    assert items.resolve(f"{tmp_path}/episode.json").resolve(url).read_bytes("f") == b"1"


@pytest.mark.parametrize(
    ("options", "referrer", "receivers"),
    [
        ({"key": "k", "secret": "s", "token": "t"}, "/items.csv", {"s3"}),
        ({"token": "hf_abc"}, "/items.csv", {"hf"}),
        ({"token": "key.json"}, "/items.csv", {"gs"}),
        ({"headers": {"A": "b"}}, "/items.csv", {"https"}),
        ({"token": "key.json"}, "gs://a/items.csv", {"gs"}),
        ({"token": "hf_abc"}, "zip://items.csv::hf://datasets/a/b/c.zip", {"hf"}),
        ({"password": "p"}, "sftp://a/items.csv", set()),
    ],
)
def test_flat_options_go_to_one_kind_of_store(options, referrer, receivers):
    ends = {scheme: split_chain(f"{scheme}://b/c")[-1] for scheme in ("s3", "gs", "hf", "https", "sftp")}
    assert {scheme for scheme, end in ends.items() if passed_on(options, split_chain(referrer)[-1], end)} == receivers


@pytest.mark.parametrize(
    "home", ["{}/a/m.json", "simplecache::{}/a/m.json", "zip://m.json::{}/a.zip", "memory://m.json"]
)
@pytest.mark.parametrize(
    "reference",
    [
        "{}",
        "file://{}",
        "LOCAL://{}",
        "simplecache::file://{}",
        "zip://f::{}",
        "potato://episodes/000000::{}",
        "tar://f::memory://a::{}",
        "dir://f::file://{}",
        "~/f",
    ],
)
def test_a_remote_file_never_reaches_a_local_one(web, tmp_path, home, reference):
    (tmp_path / "f").write_text("private")
    target = Source(home.format(web.root)).resolve(reference.format(tmp_path / "f"))
    for source in (target, target.parent, pickle.loads(pickle.dumps(target)), target.resolve("f")):
        with pytest.raises(AccessDeniedError, match="a remote file may not name"):
            source.read_bytes()


def test_a_remote_file_reaches_neither_memory_nor_above_its_store(web, memory):
    manifest = Source(web.url("a/episode.json"))
    with pytest.raises(AccessDeniedError):
        manifest.resolve(memory.url("f")).exists()
    with pytest.raises(CorruptDataError, match="leads outside its store"):
        manifest.resolve("../../f").exists()


def test_resolving_reads_nothing_and_does_not_fail(elsewhere, tmp_path):
    url, requests = elsewhere
    for reference in (url, f"zip://a::{url}", "nothing://a", "s3://", "hf://x", "http://[", "a\0b", "a" * 9000, ""):
        assert isinstance(Source(tmp_path / "items.csv").resolve(reference).url, str)
    assert requests == []
