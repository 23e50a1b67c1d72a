"""What real S3 and GCS do and the emulators do not, played by the proxy."""

import base64
import gzip
import hashlib
import itertools
import json
import time
from urllib.parse import parse_qs, urlsplit

import fsspec.config
import pytest
from google.oauth2.credentials import Credentials

from potato_core.model.errors import AccessDeniedError, LimitExceededError, OptionError, StoreUnavailableError
from potato_core.storage import Destination, Source
from potato_core.storage.backends import bucket
from potato_core.storage.caches import clear_process_caches
from tests.support import stores
from tests.support.any_store import BIG, folder_with, on
from tests.support.proxy import s3_error

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture
def proxied(store):
    with store.proxied() as (remote, proxy):
        yield folder_with(remote, {"f": BIG})[1].url, remote.options, proxy


@on("s3")
def test_a_login_that_is_saved_or_renewed_meanwhile_is_picked_up(proxied, tmp_path, monkeypatch):
    def log_in(token):
        login = f"aws_access_key_id={stores.KEY}\naws_secret_access_key={stores.SECRET}\naws_session_token={token}"
        (tmp_path / "login").write_text(f"[default]\n{login}")

    url, _, proxy = proxied
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "login"))
    file = Source(f"{url}/f", {"endpoint_url": proxy.endpoint})
    with pytest.raises(AccessDeniedError, match="no AWS credentials"):
        file.exists()
    log_in("old")
    assert file.exists()
    proxy.fail(s3_error(400, "ExpiredToken"), when=lambda seen: seen.headers["x-amz-security-token"] == "old")
    with pytest.raises(AccessDeniedError, match="ExpiredToken"):
        file.read_bytes()
    log_in("new")
    assert file.read_bytes() == BIG


@on("s3")
def test_the_payer_and_the_customers_key_go_with_reads_and_copies(proxied):
    url, options, proxy = proxied
    encryption = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
    options = {**options, "requester_pays": True, "s3_additional_kwargs": encryption}
    file, key = Source(f"{url}/f", options), base64.b64encode(b"k" * 32).decode()
    assert file.read_bytes() == BIG
    Destination(f"{url}/g", options).copy_from(file)
    of_objects = [seen.headers for seen in proxy.requests if seen.path.endswith(("/f", "/g"))]
    assert {one["x-amz-request-payer"] for one in of_objects} == {"requester"}
    assert {one["x-amz-server-side-encryption-customer-key"] for one in of_objects} == {key}
    (copy,) = (seen.headers for seen in proxy.requests if seen.method == "PUT")
    assert copy["x-amz-copy-source-server-side-encryption-customer-key"] == key


@on("s3")
def test_a_virtual_host_behind_a_proxy(proxied):
    _, options, proxy = proxied
    config = {"s3": {"addressing_style": "virtual"}, "proxies": {"http": proxy.endpoint}}
    proxy.fail(lambda request: request.reply(200, request.path.encode()))
    host = f"localhost:{proxy.server_port}"
    options = {**options, "endpoint_url": f"http://{host}", "config_kwargs": config}
    assert Source("s3://lab/a b", options).read_text() == f"http://lab.{host}/a%20b"


@on("s3")
def test_an_archived_object_is_not_blamed_on_the_login(proxied):
    url, options, proxy = proxied
    proxy.fail(s3_error(403, "InvalidObjectState"), when=lambda seen: "range" in seen.headers)
    with pytest.raises(AccessDeniedError, match="restore it first"):
        Source(f"{url}/f", options).read_bytes()


@on("s3")
def test_fsspecs_own_configuration_applies(store, proxied, monkeypatch):
    url, options, proxy = proxied
    # Were the configuration passed over, the request must still stay on loopback.
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"client_kwargs": {"endpoint_url": proxy.endpoint}})
    assert Source(url, {"key": options["key"], "secret": options["secret"]}).read_bytes("f") == BIG
    assert proxy.requests


def test_an_old_version_is_left_to_s3fs(s3):
    client = stores.s3_client(s3.endpoint)
    client.create_bucket(Bucket="versions")
    client.put_bucket_versioning(Bucket="versions", VersioningConfiguration={"Status": "Enabled"})
    old, _ = (client.put_object(Bucket="versions", Key="f", Body=body)["VersionId"] for body in (b"old", b"new"))
    assert Source(f"s3://versions/f?versionId={old}", {**s3.options, "version_aware": True}).read_bytes() == b"old"


@on("s3", "gcs")
def test_an_option_that_only_the_library_knows_is_left_to_it(proxied):
    url, options, proxy = proxied
    is_gcs = url.startswith("gs")
    connection = {"connector_args": {"keepalive_timeout": 5}}
    options = options | ({"session_kwargs": {"headers": {"X-Lab": "1"}}} if is_gcs else {"config_kwargs": connection})
    folder = Destination(url, options)
    with (folder / "lock").lock():
        (folder / "sub/[1] *").write_bytes(b"1")
    assert [entry.name for entry in folder.source().list()] == ["f", "sub"]
    assert folder.source().read_bytes("sub/[1] *") == b"1"
    assert (folder.source() / "f").read_range(400_000, 400_009) == BIG[400_000:400_009]
    (folder / "sub").remove_tree()
    assert not Source(url, options).exists("sub")
    assert all("x-lab" in seen.headers for seen in proxy.requests) == is_gcs
    # Only the libraries' own client sends this.
    assert all("accept" in seen.headers for seen in proxy.requests)


@on("gcs")
def test_a_google_token_is_renewed_before_it_expires(proxied):
    url, options, proxy = proxied
    tokens = ({"access_token": f"t{number}", "expires_in": 3600 if number else 1} for number in itertools.count())
    proxy.fail(lambda request: request.reply(200, json.dumps(next(tokens)).encode()), when=lambda s: s.path == "/token")
    login = Credentials(None, "refresh", token_uri=f"{proxy.endpoint}/token", client_id="a", client_secret="b")
    assert Source(f"{url}/f", {**options, "token": login}).read_bytes() == BIG
    assert {seen.headers["authorization"] for seen in proxy.requests if seen.path != "/token"} == {"Bearer t1"}


@on("gcs")
def test_a_google_token_that_is_refused_early_is_renewed(proxied):
    url, options, proxy = proxied
    tokens = ({"access_token": f"t{number}", "expires_in": 3600} for number in itertools.count())
    proxy.fail(lambda request: request.reply(200, json.dumps(next(tokens)).encode()), when=lambda s: s.path == "/token")
    login = Credentials(None, "refresh", token_uri=f"{proxy.endpoint}/token", client_id="a", client_secret="b")
    file = Source(f"{url}/f", {**options, "token": login})
    assert file.exists()
    proxy.fail(401, when=lambda seen: seen.headers["authorization"] == "Bearer t0")
    assert file.read_bytes() == BIG


@on("gcs")
@pytest.mark.parametrize("status", [400, 404])
def test_an_upload_whose_session_has_expired_starts_again(proxied, monkeypatch, status):
    url, options, proxy = proxied
    monkeypatch.setattr(bucket, "UPLOAD_PART_BYTES", 256 << 10)
    proxy.fail(status, times=1, when=lambda seen: seen.headers.get("content-range", "").startswith("bytes 262144-"))
    Destination(f"{url}/g", options).write_bytes(BIG)
    assert status in [seen.status for seen in proxy.requests]
    assert Source(url, options).read_bytes("g") == BIG


@on("s3")
def test_every_upload_carries_the_checksum_that_object_lock_wants(proxied, monkeypatch):
    url, options, proxy = proxied
    monkeypatch.setattr(bucket, "UPLOAD_PART_BYTES", 5 << 20)
    for data in (b"small", bytes(10 << 20)):
        Destination(f"{url}/g", options).write_bytes(data)
    sent = [base64.b64decode(seen.headers["content-md5"]) for seen in proxy.requests if seen.method == "PUT"]
    assert sent == [hashlib.md5(part).digest() for part in (b"small", bytes(5 << 20), bytes(5 << 20))]


@on("s3")
def test_a_missing_token_file_is_no_missing_object(proxied, tmp_path, monkeypatch):
    url, _, proxy = proxied
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/lab")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "gone"))
    for use in (Source.exists, Source.list):
        with pytest.raises(AccessDeniedError, match="a file that the login needs"):
            use(Source(f"{url}/f"))


@on("s3")
def test_a_token_file_that_goes_missing_during_a_job_is_no_removed_object(proxied, tmp_path, monkeypatch):
    url, options, proxy = proxied
    for name, value in {"ACCESS_KEY_ID": options["key"], "SECRET_ACCESS_KEY": options["secret"]}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
    file = Source(f"{url}/f")
    assert file.exists()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/lab")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "gone"))
    clear_process_caches()
    with pytest.raises(AccessDeniedError, match="a file that the login needs"):
        file.read_bytes()


@on("web")
@pytest.mark.parametrize("is_page", [False, True])
def test_a_web_login_that_has_expired_is_no_missing_or_damaged_file(proxied, is_page):
    url, _, proxy = proxied
    folder = Source(url)
    assert folder.exists("f")
    proxy.fail(403, when=lambda seen: seen.path.endswith("/absent"))
    assert not folder.exists("absent")
    page = b"<html>Log in</html>", {"Content-Type": "text/html"}
    proxy.fail((lambda request: request.reply(200, *page)) if is_page else 403)
    with pytest.raises(AccessDeniedError):
        folder.exists("g")
    with pytest.raises(AccessDeniedError):
        (folder / "f").read_range(400_000, 400_001)


@on("gcs")
def test_an_object_stored_with_gzip_is_read_as_stored(store, proxied):
    (_, options, proxy), packed = proxied, gzip.compress(b"content")
    url = folder_with(store, {"f": packed})[1].url
    headers = {"Content-Encoding": "gzip", "Content-Range": f"bytes 0-{len(packed) - 1}/{len(packed)}"}
    proxy.fail(lambda request: request.reply(206, packed, headers), when=lambda seen: "alt=media" in seen.path)
    assert Source(url, options).read_bytes("f") == packed
    assert proxy.requests[-1].headers["accept-encoding"] == "gzip"


@on("gcs")
def test_a_google_bucket_that_charges_says_so(proxied):
    url, options, proxy = proxied
    body = b'{"error": {"message": "Bucket is a requester pays bucket but no user project provided."}}'
    proxy.fail(lambda request: request.reply(400, body), when=lambda seen: "userProject=me" not in seen.path)
    with pytest.raises(AccessDeniedError, match="storage option requester_pays"):
        Source(url, options).read_bytes("f")
    assert Source(url, {**options, "requester_pays": "me"}).read_bytes("f") == BIG


@on("gcs")
def test_a_google_listing_is_followed_past_an_empty_page(proxied):
    def page(request):
        token = parse_qs(urlsplit(request.path).query).get("pageToken", [""])[0]
        request.reply(200, json.dumps(pages[token]).encode())

    _, options, proxy = proxied
    pages = {
        "": {"items": [{"name": "run/a", "size": "1"}], "nextPageToken": "+/="},
        "+/=": {"kind": "storage#objects", "nextPageToken": "last"},
        "last": {"kind": "storage#objects", "prefixes": ["run/b/"]},
    }
    proxy.fail(page, when=lambda seen: "prefix=" in seen.path)
    assert [entry.name for entry in Source("gs://lab/run", options).list()] == ["a", "b"]


@on("s3", "web")
@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Length: 9999\r\n\r\n"], ids=["headers", "body"])
def test_a_server_that_drips_is_given_up_on(proxied, monkeypatch, start):
    def drip(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n" + start)
        for _ in range(9999):
            time.sleep(0.02)
            request.wfile.write(b"x")

    url, options, proxy = proxied
    monkeypatch.setenv("POTATO_TIMEOUT", "0.1")
    monkeypatch.setenv("POTATO_RETRIES", "0")
    proxy.fail(drip)
    for use in (Source.exists, Source.list):
        with pytest.raises(StoreUnavailableError, match="does not answer in time"):
            use(Source(url, options))


@on("web")
def test_a_body_without_an_end_is_given_up_on(proxied, monkeypatch):
    def flood(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            request.wfile.write(BIG)

    url, _, proxy = proxied
    monkeypatch.setenv("POTATO_LIMIT_RECORD_BYTES", "1000000")
    proxy.fail(flood)
    with pytest.raises(LimitExceededError):
        Source(url).exists()


@on("web")
def test_web_options_are_honoured_or_refused(proxied):
    url, _, proxy = proxied
    for options in ({"cookies": {"a": "b"}}, {"client_kwargs": {"cookies": {"a": "b"}}}):
        with pytest.raises(OptionError, match="cannot use cookies"):
            Source(url, options).exists()
    with pytest.raises(OptionError, match="cannot use headers"):
        Source(url, {"headers": "X-Lab: 1"}).exists()
    for auth in ("me:pw", ("me", "pw")):
        assert Source(f"{url}/f", {"auth": auth}).exists()
        assert proxy.requests[-1].headers["authorization"] == "Basic bWU6cHc="
    proxy.fail(lambda request: request.reply(200, request.path.encode()))
    assert Source(f"{url}/f", {"proxy": proxy.endpoint}).read_text() == f"{url}/f"
