"""Real store servers on loopback. Each function is a context manager that gives a `Remote`; none needs pytest."""

import base64
import contextlib
import functools
import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from peers import OFFLINE_ENV
from tests.support.loopback import free_ports
from tests.support.proxy import Proxy
from tests.support.web import HubServer, WebServer

BUCKET = "lab"
#: On SeaweedFS, anyone may read this bucket.
PUBLIC_BUCKET = "pub"
KEY, SECRET = "potato-test-key", "potato-test-secret"


@dataclass(frozen=True)
class Remote:
    """A running server. Its files are put there by a client that is not Potato."""

    endpoint: str
    root: str
    options: dict
    put: Callable[[str, bytes], object]

    def url(self, key=None):
        """The URL of `key`, or of a new name that nothing else uses."""
        key = uuid.uuid4().hex[:12] if key is None else key
        return f"{self.root}/{quote(key) if self.root.startswith('http') else key}"

    def upload(self, path, key=None):
        """Copy a file or a folder to `key`, or to a new place where it keeps its name, and give its URL."""
        path = Path(path)
        key = key or f"{uuid.uuid4().hex[:12]}/{path.name}"
        for file in [path] if path.is_file() else sorted(path.rglob("*")):
            if file.is_file():
                self.put(f"{key}/{file.relative_to(path)}".removesuffix("/."), file.read_bytes())
        return self.url(key)

    def at(self, endpoint):
        """The same store, reached at another address. Uploads still go straight to it."""
        options = {
            name: value.replace(self.endpoint, endpoint) if isinstance(value, str) else value
            for name, value in self.options.items()
        }
        return replace(self, endpoint=endpoint, root=self.root.replace(self.endpoint, endpoint), options=options)

    @contextlib.contextmanager
    def proxied(self, latency=0.0):
        """Gives the same store behind a new `Proxy`, and that proxy."""
        with Proxy(self.endpoint, latency) as proxy:
            yield self.at(proxy.endpoint), proxy


@contextlib.contextmanager
def moto():
    (port,) = free_ports(1)
    with _running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield _s3(port, [BUCKET])


@contextlib.contextmanager
def seaweedfs():
    """Unlike moto, it checks logins, and reads only the range that is asked for. `weed` must be on PATH."""
    ports = free_ports(8)
    names = [f"-{server}.port{grpc}" for server in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
    login = {"accessKey": KEY, "secretKey": SECRET}
    identities = [
        {"name": "owner", "credentials": [login], "actions": ["Admin", "Read", "Write", "List", "Tagging"]},
        {"name": "reader", "credentials": [{**login, "accessKey": "reader"}], "actions": ["Read", "List"]},
        {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}", f"List:{PUBLIC_BUCKET}"]},
    ]
    with tempfile.TemporaryDirectory(prefix="weed-") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        command = [
            *(shutil.which("weed") or "weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=100"),
            *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"),
            *(f"{name}={port}" for name, port in zip(names, ports, strict=True)),
        ]
        with _running(command, ports[0]):
            yield _s3(ports[0], [BUCKET, PUBLIC_BUCKET])


@contextlib.contextmanager
def gcs_emulator():
    (port,) = free_ports(1)

    def call(method, route, body, kind="application/json"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, route, body, {"Content-Type": kind})
            reply = connection.getresponse()
            assert reply.status == 200
            return reply.headers

    def put(key, data):
        route = f"/upload/storage/v1/b/{BUCKET}/o?uploadType=resumable&name={quote(key, safe='')}"
        session = call("POST", route, "{}")["Location"].partition("?")[2]
        call("PUT", f"/upload/storage/v1/b/{BUCKET}/o?{session}", data, "application/octet-stream")

    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", "127.0.0.1", "--port", port, "--in-memory"]
    with _running(command, port):
        call("POST", "/storage/v1/b", json.dumps({"name": BUCKET}))
        endpoint = f"http://127.0.0.1:{port}"
        yield Remote(endpoint, f"gs://{BUCKET}", {"token": "anon", "project": "test", "endpoint_url": endpoint}, put)


@contextlib.contextmanager
def azurite():
    """Microsoft's emulator, with an account of the tests' own. `azurite-blob` must be on PATH."""
    from azure.storage.blob import BlobServiceClient

    (port,) = free_ports(1)
    endpoint, key = f"http://127.0.0.1:{port}", base64.b64encode(SECRET.encode()).decode()
    login = f"DefaultEndpointsProtocol=http;AccountName=potato;AccountKey={key};BlobEndpoint={endpoint}/potato"
    command = ["env", f"AZURITE_ACCOUNTS=potato:{key}", "azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port]
    with _running([*command, "--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"], port):
        container = BlobServiceClient.from_connection_string(login).create_container(BUCKET)
        put = functools.partial(container.upload_blob, overwrite=True)
        yield Remote(endpoint, f"az://{BUCKET}", {"connection_string": login}, put)


@contextlib.contextmanager
def sftp():
    """Gives the store, and its `SFTPServer`."""
    from tests.support.sftp import SFTPServer

    with tempfile.TemporaryDirectory() as folder, SFTPServer(Path(folder), KEY, SECRET) as server:
        # Without the last two, paramiko would offer the user's own keys.
        options = {"username": KEY, "password": SECRET, "look_for_keys": False, "allow_agent": False}
        address = f"127.0.0.1:{server.port}"
        yield Remote(address, f"sftp://{address}/{BUCKET}", options, _writer(Path(folder, BUCKET))), server


@contextlib.contextmanager
def website(**behaviour):
    """`behaviour` is `WebServer`'s."""
    with tempfile.TemporaryDirectory() as folder, WebServer(folder, **behaviour) as server:
        yield Remote(server.endpoint, server.endpoint, {}, _writer(folder))


@contextlib.contextmanager
def hub():
    """The first part of a key is the repository's name."""
    with tempfile.TemporaryDirectory() as folder, HubServer(folder) as server:
        options = {"endpoint": server.endpoint, "token": HubServer.TOKEN}
        yield Remote(server.endpoint, "hf://datasets/private", options, _writer(Path(folder, "private")))


def s3_client(endpoint):
    import boto3
    from botocore.config import Config

    config = Config(request_checksum_calculation="when_required", retries={"total_max_attempts": 8})
    login = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    return boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", config=config, **login)


def _s3(port, buckets):
    endpoint = f"http://127.0.0.1:{port}"
    client = s3_client(endpoint)
    for bucket in buckets:
        client.create_bucket(Bucket=bucket)
        # SeaweedFS takes many seconds over a bucket's first write.
        client.put_object(Bucket=bucket, Key="first", Body=bytes(1 << 20))
    options = {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
    return Remote(
        endpoint, f"s3://{BUCKET}", options, lambda key, data: client.put_object(Bucket=BUCKET, Key=key, Body=data)
    )


def _writer(folder):
    def put(key, data):
        path = Path(folder, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        # The file system's own clock is too coarse to tell two writes apart.
        os.utime(path, ns=(time.time_ns(), time.time_ns()))

    return put


@contextlib.contextmanager
def _running(command, port):
    os.environ.update(OFFLINE_ENV)
    with tempfile.TemporaryFile() as log, subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + 180
            while not _is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.1)
            yield
        finally:
            # SeaweedFS takes 12 s to stop politely, and none of them has anything to save.
            process.kill()


def _is_listening(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection, contextlib.suppress(OSError):
        connection.connect()
        return True
    return False
