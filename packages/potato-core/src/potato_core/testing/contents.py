"""Digests of episodes' contents, which can be compared and sent between processes."""

import hashlib
import multiprocessing
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.field import Field

Contents = list[tuple[str, dict[str, object]]]
_TIMEOUT_SECONDS = 120


def digest(value: Any) -> object:
    if isinstance(value, np.ndarray):
        data = repr(value.tolist()).encode() if value.dtype.kind == "O" else value.tobytes()
        return f"{value.dtype}{list(value.shape)} {hashlib.sha256(data).hexdigest()[:12]}"
    return repr(value)


def parts(episode: Episode) -> dict[str, Callable[[], object]]:
    """A way to read each part of an episode, so that one may fail without the others."""
    return {
        "its length": lambda: episode.num_frames,
        "its frame rate": lambda: episode.fps,
        "its instructions": lambda: (episode.instruction, tuple(episode.instructions)),
        "its timestamps": lambda: digest(episode.timestamps),
        **{f"the field {field.name}": partial(_read_field, field) for field in episode.fields},
        **{f"the extra {name}": partial(lambda one: digest(one.read()), one) for name, one in episode.extras.items()},
    }


def _read_field(field: Field) -> object:
    return digest(field[:]), digest(field.timestamps)


def contents(episodes: Iterable[Episode]) -> Contents:
    return [(one.episode_id, {name: read() for name, read in parts(one).items()}) for one in episodes]


def contents_in_child(method: str, *groups: Iterable[Episode]) -> list[Contents]:
    """The contents of each group, as a process started by `fork` or `spawn` reads them."""
    context: Any = multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    with receiver, sender:
        child = context.Process(target=_send_contents, args=(sender, groups))
        child.start()
        sender.close()
        try:
            if not receiver.poll(_TIMEOUT_SECONDS):
                raise AssertionError(f"reading hangs after a {method}. Keep handles and locks in a ProcessCache.")
            answer = receiver.recv()
        except EOFError:
            raise AssertionError(f"the process died while reading after a {method}") from None
        finally:
            child.kill()
            child.join()
    if isinstance(answer, str):
        raise AssertionError(f"reading fails after a {method}:\n{answer}")
    return answer


def _send_contents(sender: Connection, groups: Iterable[Iterable[Episode]]) -> None:
    try:
        sender.send([contents(group) for group in groups])
    except Exception:
        sender.send(traceback.format_exc())
