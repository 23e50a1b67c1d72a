"""What a job needs of a machine, as the driver sees it, and what a machine lacks of that."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from potato_core.model.errors import PotatoError
from potato_core.model.reader import Reader
from potato_core.plugins import registry
from potato_core.plugins.opened import opened_readers
from potato_core.storage import Destination, Source
from potato_core.storage.store import Stat

# An items file can name a source for each episode.
_MOST_SOURCES = 32
_MOST_DEPTH = 8
_SHARE_IT = "Use a bucket, or a disk that every node mounts at the same path."


class Needs(NamedTuple):
    #: The package and version of each format.
    formats: dict[str, tuple[str, str]]
    #: Places in the sources, and what the driver finds there.
    witnesses: list[tuple[Source, Stat]]
    out: Destination | None
    #: A file that the driver has just written beside the output.
    probe: Destination | None

    def unmet(self) -> list[str]:
        """What this machine lacks, each as the rest of a sentence about it."""
        found = [_format_fault(name, *release) for name, release in self.formats.items()]
        found += [_source_fault(*witness) for witness in self.witnesses]
        if self.out is not None and self.probe is not None:
            found.append(_output_fault(self.out, self.probe))
        return [fault for fault in found if fault]


@contextmanager
def needs_of(readers: Sequence[Reader], out: Destination | None, formats: Sequence[str]) -> Iterator[Needs]:
    opened = [one for reader in readers for one in opened_readers(reader)]
    plugins = map(registry.named, dict.fromkeys([*(one.format for one in opened), *formats]))
    releases = {plugin.name: (plugin.package, plugin.version) for plugin in plugins}
    sources = list(dict.fromkeys(one.source for one in opened))
    witnesses = map(_witness, sources[:: -(-len(sources) // _MOST_SOURCES) or 1])
    # A folder on a web server without listings cannot be seen from anywhere.
    seen = [(witness, stat) for witness in witnesses if (stat := witness.stat()) is not None]
    if out is None:
        yield Needs(releases, seen, None, None)
        return
    probe = _folder_beside(out) / f".potato-probe-{os.urandom(6).hex()}"
    probe.write_bytes(b"probe")
    try:
        yield Needs(releases, seen, out, probe)
    finally:
        with suppress(PotatoError):
            probe.remove()


def _witness(source: Source) -> Source:
    """On a disk, a file inside it: an empty mount point is a folder too."""
    for _ in range(_MOST_DEPTH):
        if not (source.is_local and source.is_dir() and (entries := source.list())):
            break
        source = entries[0]
    return _afresh(source)


def _afresh(source: Source) -> Source:
    return Destination.of(source).source()


def _folder_beside(out: Destination) -> Destination:
    """One that exists, so that a refused job leaves none behind."""
    folder = out.parent
    while folder.is_local and not folder.is_root and not folder.source().exists():
        folder = folder.parent
    return folder


def _format_fault(name: str, package: str, version: str) -> str | None:
    plugin = next((plugin for plugin in registry.installed() if plugin.name == name), None)
    if plugin is None:
        return f"lacks the {name} format. Install {package} {version} there."
    if plugin.problem:
        return f"fails to load the {name} format ({plugin.problem}). Reinstall {package} there."
    if plugin.version != version:
        return f"has {plugin.package} {plugin.version}, and the driver has {version}. Install that there."
    return None


def _source_fault(witness: Source, expected: Stat) -> str | None:
    try:
        found = _afresh(witness).stat()
    except PotatoError as error:
        return f"cannot read the source: {error}"
    if found is None:
        return f"cannot see the source {witness.url}. {_SHARE_IT}"
    if found != expected:
        return f"has another file at {witness.url} than the driver has. {_SHARE_IT}"
    return None


def _output_fault(out: Destination, probe: Destination) -> str | None:
    reply = probe.parent / f"{probe.name}-{os.urandom(6).hex()}"
    try:
        if not probe.source().is_file():
            return f"cannot see the place of the output {out.url}. {_SHARE_IT}"
        reply.write_bytes(b"reply")
        reply.remove()
    except PotatoError as error:
        return f"cannot write {out.url}: {error}"
    return None
