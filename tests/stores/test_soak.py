"""A loader and an export through a proxy that throttles, stalls, resets and expires logins."""

import collections
import contextlib
import json
import os
import random
import time

import numpy as np
import pytest
from google.oauth2.credentials import Credentials

import potato_core as potato
from potato_core.storage import destination
from potato_core.storage.backends import bucket
from tests.lerobot.building import write_v2
from tests.support import stores
from tests.support.any_store import on
from tests.support.proxy import s3_error
from tests.support.recordings import tree, write_capture

pytestmark = pytest.mark.stores

SEED = int(os.environ.get("POTATO_SOAK_SEED", 0))
OUTAGE_SECONDS = 1
# In requests: the most between two faults, and the life of a login.
LONGEST_CALM, LOGIN_REQUESTS = 16, 40


class Weather:
    """Deals faults to a proxy's requests from a seed, and counts them. Every so many requests the login expires."""

    def __init__(self, proxy, has_login):
        self.counts = collections.Counter()
        self.token = "t0"
        self._tokens, self._refused_at = [self.token], {}
        self.on_renewal = lambda: None
        self._random = random.Random(SEED)
        self._deck, self._next_fault = [], 3
        self._outage_ends = 0
        self._has_login = has_login
        self._dealt = None
        proxy.fail(self._issue_token, when=lambda seen: seen.path == "/token")
        proxy.fail(self._refuse_login, when=self._is_expired)
        self._faults = {
            "throttle": s3_error(429, "SlowDown", {"Retry-After": "0.2"}),
            "outage": s3_error(503, "ServiceUnavailable"),
            **{name: name for name in ("stall", "reset", "short", "lose-reply")},
        }
        proxy.fail(self._faults["outage"], when=self._deal)
        for name, fault in self._faults.items():
            proxy.fail(fault, when=lambda seen, name=name: self._dealt == name)

    def _deal(self, seen):
        """Chooses this request's fault, and says whether it falls in an outage. The proxy holds its lock meanwhile."""
        if time.monotonic() < self._outage_ends:
            return True
        self.counts["requests"] += 1
        if self._has_login and self.counts["requests"] % LOGIN_REQUESTS == 0:
            self.token = f"t{self.counts['requests']}"
            self._tokens.append(self.token)
            self.on_renewal()
        self._dealt = None
        if self.counts["requests"] == self._next_fault:
            self._next_fault += self._random.randint(1, LONGEST_CALM)
            # Each kind comes once in a round, so that even a short job meets them all.
            self._deck = self._deck or self._random.sample(sorted(self._faults), len(self._faults))
            self._dealt = self._deck.pop()
            self.counts[self._dealt] += 1
            if self._dealt == "outage":
                self._outage_ends = time.monotonic() + OUTAGE_SECONDS
        return False

    def _is_expired(self, seen):
        """A real login outlasts a request's retries, and these do not. So a renewed one stays good for that request."""
        sent = seen.headers.get("x-amz-security-token") or seen.headers.get("authorization", "").removeprefix("Bearer ")
        request, newest = (seen.method, seen.path.partition("?")[0]), len(self._tokens) - 1
        if not self._has_login or sent in self._tokens[self._refused_at.get(request, newest) :]:
            return False
        self._refused_at.setdefault(request, newest)
        return True

    def _refuse_login(self, request):
        self.counts["expired"] += 1
        s3_error(400, "ExpiredToken")(request) if "X-Amz-Security-Token" in request.headers else request.reply(401)

    def _issue_token(self, request):
        request.reply(200, json.dumps({"access_token": self.token, "expires_in": 3600}).encode())

    def met_everything(self):
        return all(self.counts[name] for name in [*self._faults, *["expired"] * self._has_login])


@pytest.fixture
def stormy(store, tmp_path, monkeypatch):
    """The store behind the weather, with the options of a login that can be renewed."""

    def save_login():
        keys = f"aws_access_key_id={stores.KEY}\naws_secret_access_key={stores.SECRET}"
        (tmp_path / "draft").write_text(f"[default]\n{keys}\naws_session_token={weather.token}")
        (tmp_path / "draft").replace(tmp_path / "login")

    # The outages are longer than all the tries that a new address gets, so only patience outlasts them.
    for name, value in {"POTATO_TIMEOUT": 0.5, "POTATO_RETRIES": 3, "POTATO_RETRY_SECONDS": 30}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(bucket, "UPLOAD_PART_BYTES", 5 << 20)
    monkeypatch.setattr(destination, "_COPY_STEP", 1 << 20)
    with store.proxied() as (behind, proxy):
        scheme, options = behind.root.partition(":")[0], behind.options
        weather = Weather(proxy, has_login=scheme in ("s3", "gs"))
        if scheme == "s3":
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
                monkeypatch.delenv(name, raising=False)
            monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "login"))
            options, weather.on_renewal = {"endpoint_url": proxy.endpoint}, save_login
            save_login()
        if scheme == "gs":
            login = Credentials(None, "refresh", token_uri=f"{proxy.endpoint}/token", client_id="a", client_secret="b")
            options = {**options, "token": login}
        yield behind, options, weather


def batches(dataset):
    with contextlib.closing(iter(dataset.numpy(batch_size=16, horizon=4, seed=SEED, shuffle="uniform"))) as epoch:
        return list(epoch)


@on("s3", "gcs", "azure", "web", "hub")
def test_a_loader_gets_the_same_batches_as_from_disk(stormy, tmp_path):
    store, options, weather = stormy
    folder = write_v2(tmp_path / "set", [6] * 50, video=True)
    found = batches(potato.open(store.upload(folder), storage_options=options))
    np.testing.assert_equal(found, batches(potato.open(folder)))
    assert weather.met_everything(), weather.counts


@on("s3", "gcs", "azure")
@pytest.mark.parametrize("format", ["lerobot-v2", "hdf5"])
def test_an_export_writes_the_same_bytes_as_from_disk(store, stormy, tmp_path, format):
    behind, options, weather = stormy
    # As HDF5 it is large enough to be uploaded in parts.
    noise = {"obs/noise": lambda length: np.random.default_rng(length).random((length, 80_000))}
    file = write_capture(tmp_path / "set.h5", [6] * 3, **(noise if format == "hdf5" else {}))
    name = "out.h5" if format == "hdf5" else "out"
    potato.export(potato.open(file), tmp_path / "disk" / name, format, workers=2, consumer_check=False)
    out = behind.url()
    dataset = potato.open(behind.upload(file), storage_options=options)
    potato.export(dataset, f"{out}/{name}", format, storage_options=options, workers=2, consumer_check=False)
    written, expected = potato.plugins.Source(out, store.options), tree(tmp_path / "disk")
    assert destination.Destination.of(written).walk() == list(expected)
    # Only the provenance says where the episodes came from.
    same = [path for path in expected if "provenance" not in path]
    assert [path for path in same if written.read_bytes(path) != expected[path]] == []
    assert weather.met_everything(), weather.counts
