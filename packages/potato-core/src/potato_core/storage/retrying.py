"""One policy for faults that may pass: a few tries, in a bounded time."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from potato_core.model.errors import PotatoError, StoreUnavailableError
from potato_core.storage import settings

Value = TypeVar("Value")

# Not the shared generator: a retry must not disturb a seeded training run.
_jitter = random.SystemRandom()


class Transient(Exception):
    """A fault worth another try. Its text continues "the server ...", and holds no URL."""


class StaleLogin(Exception):
    """The credentials are missing or no longer valid. `error` is what to raise if there are no better ones."""

    def __init__(self, error: PotatoError) -> None:
        self.error = error


def is_transient(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


def retrying(url: str, attempt: Callable[[], Value]) -> Value:
    started, tries = time.monotonic(), 0
    while True:
        try:
            return attempt()
        except Transient as fault:
            tries += 1
            waited, retries = time.monotonic() - started, settings.retries()
            # A silent server costs a whole timeout each time, so it gets only half of the tries.
            if tries > retries or (tries > 1 and waited >= settings.timeout() * retries / 2 and tries >= retries / 2):
                raise StoreUnavailableError(
                    f"{url} is out of reach: the server {fault} (tried {tries} times in {waited:.0f} s). "
                    "Check the address and the network, or try again later."
                ) from None
        time.sleep(min(0.1 * 2**tries, 20) * _jitter.uniform(0.25, 0.5))
