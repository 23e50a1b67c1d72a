"""The checks that `potato check` runs only on Zarr replay buffers."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from potato_core.plugins import DAMAGE, Episode
from potato_core.plugins.checking import Finding, Rules
from potato_zarr.reader import ReplayBuffer


class BufferRules(Rules):
    """`check` reads only a sample of a camera's frames, so this looks for missing chunks among the others."""

    codes: ClassVar[Mapping[str, str]] = {"zarr-chunk-missing": "A camera lacks a chunk of an episode's images."}

    def __init__(self, reader: ReplayBuffer) -> None:
        self._reader = reader

    def episode(self, position: int, episode: Episode) -> Iterator[Finding]:
        for name in episode.streams:
            try:
                self._reader.require_chunks(position, name)
            except DAMAGE as error:
                yield Finding("zarr-chunk-missing", "error", str(error), episode.episode_id, name)
