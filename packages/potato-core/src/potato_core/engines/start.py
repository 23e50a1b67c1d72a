"""Starting the engine that the user asked for."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal

from potato_core.engines.engine import Engine, usable_cores
from potato_core.engines.local import LocalEngine, can_fork
from potato_core.model.errors import OptionError
from potato_core.model.naming import suggest_names
from potato_core.model.reader import Reader
from potato_core.plugins.opened import opened_readers
from potato_core.storage import Destination

EngineName = Literal["local", "ray"]


@contextmanager
def start_engine(
    name: str,
    workers: int | None,
    readers: Sequence[Reader],
    out: Destination | None = None,
    formats: Sequence[str] = (),
) -> Iterator[Engine]:
    """An engine whose workers can read `readers`, write `out` and use `formats`. `workers=None` uses every core."""
    if workers is not None and (isinstance(workers, bool) or not isinstance(workers, int) or workers < 1):
        raise OptionError(f"workers must be a whole number from 1 up, and {workers!r} was given.")
    if name == "local":
        cores = workers or usable_cores()
        yield LocalEngine(1 if _needs_this_process(readers, out) else cores, cores)
    elif name == "ray":
        from potato_core.engines.preflight import Preflight
        from potato_core.engines.ray_engine import RayEngine

        with ExitStack() as stack:
            yield RayEngine(workers, Preflight(readers, out, formats), stack)
    else:
        raise OptionError(f"{name!r} is not an engine. {suggest_names(name, ('local', 'ray'))}Use local or ray.")


def _needs_this_process(readers: Sequence[Reader], out: Destination | None) -> bool:
    """Whether memory:// rules out workers: what they write there is lost, and only forked ones can read it."""
    urls = [] if can_fork() else [opened.source.url for reader in readers for opened in opened_readers(reader)]
    return any("memory://" in url for url in (*urls, out.url if out else ""))
