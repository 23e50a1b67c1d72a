import ssl
import subprocess

import pytest

from potato_core.model.errors import StoreUnavailableError
from potato_core.storage import Source
from tests.support.any_store import BIG, folder_with
from tests.support.proxy import Proxy

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=loopback"
    command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", path.with_suffix(".key"), "-out", path], check=True, capture_output=True)
    return path


def behind_tls(store, certificate):
    proxy = Proxy(store.endpoint)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
    proxy.endpoint = proxy.endpoint.replace("http:", "https:")
    return proxy


def test_https_checks_the_certificate(web, certificate, monkeypatch):
    with behind_tls(web, certificate) as proxy:
        url = folder_with(web.at(proxy.endpoint), {"f": BIG})[1].url
        with pytest.raises(StoreUnavailableError, match="certificate that is not trusted"):
            Source(url).read_bytes("f")
        assert Source(url, {"ssl": str(certificate)}).read_bytes("f") == BIG
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    with behind_tls(web, certificate) as proxy:
        assert folder_with(web.at(proxy.endpoint), {"f": BIG})[1].read_bytes("f") == BIG


def test_s3_over_tls_trusts_what_botocore_is_told_to(s3, certificate):
    with behind_tls(s3, certificate) as proxy:
        remote = s3.at(proxy.endpoint)
        _, folder = folder_with(remote, {"f": BIG})
        for use in (folder.list, (folder / "f").head):
            with pytest.raises(StoreUnavailableError, match="certificate that is not trusted"):
                use()
        trusting = Source(folder.url, {**remote.options, "client_kwargs": {"verify": str(certificate)}})
        assert [file.read_bytes() for file in trusting.list()] == [BIG]


def test_the_environments_proxy_is_used(web, monkeypatch):
    with Proxy(web.endpoint) as unused, Proxy(web.endpoint) as gateway:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", gateway.endpoint)
        gateway.fail(lambda request: request.reply(200, request.path.encode()))
        assert Source(f"{unused.endpoint}/f").read_text() == f"{unused.endpoint}/f"
        assert unused.requests == []


def test_redirects_are_bounded_and_stay_on_the_web(web, tmp_path):
    with web.proxied() as (remote, proxy):
        for location, message in (("/again", "redirects without end"), (tmp_path.as_uri(), "to a file: URL")):
            proxy.reset()
            proxy.fail(lambda request, location=location: request.reply(302, headers={"Location": location}))
            with pytest.raises(StoreUnavailableError, match=message):
                Source(remote.url()).exists()


def test_an_error_page_in_a_files_place_is_not_taken_for_a_folder(web):
    with web.proxied() as (remote, proxy):
        page = b'<html><a href="help.html">Help</a><a href="/login/">Log in</a></html>'
        proxy.fail(lambda request: request.reply(200, page, {"Content-Type": "text/html"}))
        assert Source(remote.url("run/a.h5")).accident().startswith("is an HTML page")
