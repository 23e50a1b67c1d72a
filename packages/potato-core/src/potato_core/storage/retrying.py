"""The one retry policy. A wrong address fails in seconds, and a store that has answered before is given minutes."""

import logging
import random
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from potato_core.model.errors import PotatoError
from potato_core.storage import settings
from potato_core.storage.faults import SILENT, Cause, Fault, from_error

Value = TypeVar("Value")

# Not the shared generator: a retry must not disturb a seeded training run.
_jitter = random.SystemRandom()
# By server: True once it has answered this process, and False once it has been given up on, so that cleaning up after
# the failure does not wait all over again.
_is_alive: dict[str, bool] = {}
_last_notice: dict[str, float] = {}
_current: ContextVar[tuple[str, "Contact"]] = ContextVar("current")


@dataclass
class Contact:
    """A server and a login. It is pickled with a store, so that a new worker is as patient as its parent."""

    server: str
    has_answered: bool = False


def retrying(url: str, contact: Contact, attempt: Callable[[], Value]) -> Value:
    """What `attempt` gives. A `PotatoError` passes through, and any other failure ends as a `Fault`."""
    tries, token = _Tries(url, contact), _current.set((url, contact))
    try:
        while True:
            try:
                value = attempt()
            except PotatoError:
                raise
            except Exception as error:
                fault = from_error(error)
            else:
                _is_alive[contact.server] = contact.has_answered = True
                return value
            for seconds in tries.pauses(fault):
                time.sleep(seconds)
    finally:
        _current.reset(token)


async def retrying_request(request: Callable[[], Awaitable[Value]]) -> Value:
    """The same for one request of a library's, so that a listing or an upload goes on from where it was."""
    import asyncio

    tries = _Tries(*_current.get())
    while True:
        try:
            return await request()
        except Exception as error:
            # A missing object comes with a status, so this file is a local one.
            if (fault := from_error(error)).cause is Cause.ABSENT and not fault.status:
                seen = "a file that the login needs, such as a web identity token, is missing"
                raise Fault(seen, Cause.LOGIN) from None
            if fault.cause is not Cause.BUSY:
                raise
        for seconds in tries.pauses(fault):
            await asyncio.sleep(seconds)


async def within_deadline(transfer: Awaitable[Value], headers: Mapping[str, str]) -> Value:
    """A timeout for silence never ends a transfer that drips. `headers` are those of the body that is moved."""
    import asyncio

    return await asyncio.wait_for(transfer, settings.deadline(int(headers.get("Content-Length", 0))))


class _Tries:
    def __init__(self, url: str, contact: Contact) -> None:
        self._url, self._contact = url, contact
        self._started = time.monotonic()
        self._busy = self._broken = self._silent = 0

    def pauses(self, fault: Fault) -> Iterator[float]:
        """The wait before the next try, in short steps. Raises a `Fault` if there is to be no further try."""
        server, retries, patience = self._contact.server, settings.retries(), settings.retry_seconds()
        is_alive = _is_alive.get(server, self._contact.has_answered)
        if fault.cause is Cause.BUSY:
            tries = self._busy = self._busy + 1
            if tries == 1:
                # A long upload may have spent any time before its first fault.
                self._started = max(self._started, time.monotonic() - 4 * settings.timeout())
            waited = time.monotonic() - self._started
            # A silent server costs a whole timeout each time, so it gets only half of the tries.
            self._silent += fault.seen == SILENT
            has_tries = tries <= retries and self._silent < max(2, retries / 2)
            # A server that says it throttles is no wrong address.
            is_patient = (is_alive or (fault.wait is not None and server not in _is_alive)) and patience > 0
            if (fault.wait or 0) > max((patience or settings.RETRY_SECONDS) - waited, 1):
                raise self._given_up(f"{fault.seen}, and asks for a pause of {fault.wait:.0f} s")
            if not has_tries and not (is_patient and waited < patience):
                raise self._given_up(fault.seen)
        else:
            tries = self._broken = self._broken + 1
            if fault.cause not in (Cause.LOGIN, Cause.BROKEN) or tries > min(retries, retries if is_alive else 1):
                raise fault
        longest = min(20, patience / 30) or 20
        end = time.monotonic() + (fault.wait or 0) + min(0.1 * 2 ** min(tries, 9), longest) * _jitter.uniform(0.25, 0.5)
        if fault.cause is Cause.BUSY and is_patient and end - self._started > patience / 120:
            self._announce(fault, patience)
        while (left := end - time.monotonic()) > 0:
            if _is_ending():
                raise self._given_up(fault.seen) if fault.cause is Cause.BUSY else fault
            yield min(left, 0.1)

    def _announce(self, fault: Fault, patience: float) -> None:
        """Logged rather than warned, since a filter that makes errors of warnings would end the job."""
        now, server = time.monotonic(), self._contact.server
        if now - _last_notice.get(server, -patience) > patience / 10:
            _last_notice[server] = now
            message = "Waiting for %s: the server %s. Potato keeps trying for up to %.0f s more."
            logging.getLogger("potato").warning(message, self._url, fault.seen, max(0, self._started + patience - now))

    def _given_up(self, seen: str) -> Fault:
        _is_alive[self._contact.server] = False
        return Fault(
            f"{seen} (tried {self._busy} times in {time.monotonic() - self._started:.0f} s). Check the address and the "
            "network, or try again later. POTATO_RETRY_SECONDS sets how long a running job waits",
            Cause.UNREACHABLE,
        )


def _is_ending() -> bool:
    """Whether the main thread is handling Ctrl-C or exiting. Either way it joins the threads that wait here."""
    by_thread: dict[int, object] = getattr(sys, "_current_exceptions", dict)()
    handled = by_thread.get(threading.main_thread().ident or 0)
    # Python 3.11 gives the triple of `sys.exc_info`.
    error = handled[1] if isinstance(handled, tuple) else handled
    return isinstance(error, KeyboardInterrupt) or getattr(threading, "_SHUTTING_DOWN", False)
