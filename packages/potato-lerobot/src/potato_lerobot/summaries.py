"""Each episode's length and instruction, from the episode list alone or by scanning the `task_index` column."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from potato_core.plugins import DAMAGE, Array, Summary, progress
from potato_lerobot.episodes import LeRobotEpisodes
from potato_lerobot.metadata.features import LeRobotFeature
from potato_lerobot.tables.bulk import read_column

_EPISODES_AT_ONCE = 1000


def listed_summaries(episodes: LeRobotEpisodes, positions: Sequence[int]) -> Iterator[Summary]:
    """An episode with several tasks gets no instruction, since the list does not say which comes first."""
    lengths, problems = episodes.listed.lengths, episodes.listed.problems
    # Many episodes have equal summaries, and looking one up is quicker than making it.
    summary = lru_cache(4096)(Summary)
    for position in positions:
        if position in problems:
            yield Summary(problem=str(problems[position]))
        else:
            listed = episodes.listed_instructions(position)
            yield summary(
                lengths.item(position) - bool(episodes.short_cameras.by_list(position)),
                listed[0] if len(listed) == 1 else None,
            )


def scanned_summaries(episodes: LeRobotEpisodes, positions: Sequence[int]) -> Iterator[Summary]:
    with progress("Listing episodes", len(positions)) as advance:
        for first in range(0, len(positions), _EPISODES_AT_ONCE):
            batch = positions[first : first + _EPISODES_AT_ONCE]
            listed = [position for position in batch if position not in episodes.listed.problems]
            columns = read_column([episodes.rows(position) for position in listed], LeRobotFeature("task_index"))
            episodes.short_cameras.fetch(listed)
            numbers = dict(zip(listed, columns, strict=True))
            yield from (_scanned(episodes, position, numbers.get(position)) for position in batch)
            advance(len(batch))


def _scanned(episodes: LeRobotEpisodes, position: int, numbers: Array | None) -> Summary:
    if (
        numbers is not None
        and numbers.ndim == 1
        and not episodes.short_cameras.of(position)
        and not (episodes.restorer and episodes.restorer.may_change_instruction(position))
    ):
        with suppress(*DAMAGE, KeyError):
            table = episodes.tasks.read()
            first, *later = dict.fromkeys(table[number] for number in dict.fromkeys(numbers.tolist()))
            return Summary(len(numbers), first, later_instructions=tuple(later))
    try:
        episode = episodes.build(position)
        if episode.num_frames:
            rows = episodes.rows(position)
            rows.segments(rows.open())
        return Summary.of(episode)
    except DAMAGE as error:
        return next(listed_summaries(episodes, [position]))._replace(problem=str(error))
