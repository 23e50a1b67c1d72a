"""What a loader must know of every episode before it can draw any."""

from collections.abc import Mapping, Sequence

import numpy as np

from potato_core.model.compare import DisagreementError
from potato_core.model.errors import UNUSABLE, CorruptDataError, PotatoError, UnsupportedError
from potato_core.model.indexing import Indices
from potato_core.model.reader import Reader, require_confirmed_sources
from potato_core.transforms.episodes.held_out import held_out
from potato_core.transforms.episodes.task_numbers import full_summaries, texts_in


class SourceListing:
    """Each episode's length and task. A damaged or held-out episode has the length 0, so it is never drawn."""

    def __init__(self, reader: Reader, label: str) -> None:
        require_confirmed_sources(reader)
        self.label = label
        self._reader = reader
        self._supported: set[int] = set()
        self.ids: Sequence[str] = reader.episode_ids()
        self.held_out = held_out(reader)
        rows = np.delete(np.arange(len(reader)), self.held_out)
        positions = rows.tolist() if len(self.held_out) else range(len(reader))
        summaries = full_summaries(reader, positions)

        self.problems = {at: one.problem for at, one in zip(positions, summaries, strict=True) if one.problem}
        #: The instructions, in order of first use.
        self.texts = texts_in(summaries)
        places = {text: place for place, text in enumerate(self.texts)}
        self.lengths, self._first_texts = np.zeros((2, len(reader)), np.int64)
        self.lengths[rows] = [0 if one.problem else one.num_frames or 0 for one in summaries]
        self._first_texts[rows] = [places.get(one.instruction or "", 0) for one in summaries]
        self.changes_task = np.zeros(len(reader), bool)
        self.changes_task[rows] = [bool(one.later_instructions) for one in summaries]

    def first_tasks(self, numbers: Mapping[str, int]) -> Indices:
        """The number of each episode's first instruction."""
        by_place = np.array([numbers[text] for text in self.texts] or [0], np.int64)
        return np.where(self.lengths > 0, by_place[self._first_texts], 0)

    def name(self, position: int) -> str:
        return f"episode {self.ids[position]} of {self.label}"

    def skip_or_raise(self, position: int, error: PotatoError, skips: bool) -> None:
        """Return only if the loader may go on without this episode."""
        if isinstance(error, DisagreementError):
            raise error from None
        if position not in self._supported:
            error = self._unsupported_cause(position) or error
        if not skips or isinstance(error, UnsupportedError):
            raise self.refusal(position, error) from None
        self._supported.add(position)

    def settle_problems(self, skips: bool) -> None:
        """Skip the episodes that could not be listed, or raise their error if the loader may not skip them."""
        for position, problem in self.problems.items():
            self.skip_or_raise(position, CorruptDataError(problem), skips)

    def refusal(self, position: int, error: PotatoError) -> PotatoError:
        advice = "To train without what is damaged, give on_error='skip'."
        if isinstance(error, UnsupportedError):
            advice = f"To train without it, use .exclude([{self.ids[position]!r}]) or .drop()."
        return type(error)(f"{self.name(position)} cannot be loaded: {error} {advice}")

    def _unsupported_cause(self, position: int) -> UnsupportedError | None:
        """A listing keeps only an error's text, and a field that cannot be read only shows as one that is missing."""
        try:
            for extra in self._reader.episode(position).extras.values():
                if extra.problem:
                    extra.read()
        except UNUSABLE as error:
            return error if isinstance(error, UnsupportedError) else None
        return None
