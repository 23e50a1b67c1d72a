"""The base of views that keep every frame."""

from collections.abc import Iterator, Sequence

from potato_core.model.indexing import Array
from potato_core.model.reader import Rate, ReaderView
from potato_core.model.schema import Schema, Summary


class SameFramesView(ReaderView):
    """Passes every fast path on to its parent. A subclass overrides those whose answer it changes."""

    def rate(self) -> Rate | None:
        return self.parent.rate()

    def schema(self) -> Schema:
        return self.parent.schema()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        return self.parent.summaries(positions, scan)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return self.parent.column(name, positions)

    def column_from_episodes(self, name: str, positions: Sequence[int]) -> list[Array]:
        """The slow way, which is right for a signal that this view makes, hides or changes."""
        return super().column(name, positions)
