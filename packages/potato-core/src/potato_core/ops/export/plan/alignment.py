"""What aligning does to each of a bag's topics, summed over the episodes for the plan."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from potato_core.model.reader import Reader
from potato_core.model.topics import stamps_of
from potato_core.transforms.time.resample import Resampled
from potato_core.transforms.tracing import trace


class TopicReport(NamedTuple):
    """Times are in seconds."""

    #: Messages a second, on average.
    rate: float | None
    #: The median of log time minus header stamp, in the episode where that is largest. None without stamps.
    delay: float | None
    #: The age of the oldest message that a kept frame has, and the greatest that was allowed. None is no limit.
    oldest: float
    max_age: float | None
    #: The frames at which its message was too old, which are left out.
    stale_frames: int
    #: The kept frames that have the same message as the frame before.
    repeated_frames: int
    #: The longest wait for its first message, from the first of any chosen topic.
    first_message: float
    #: What is wrong with its header stamps, if anything.
    clock_fault: str
    episodes: int = 1

    def joined(self, other: "TopicReport") -> "TopicReport":
        episodes, rates = self.episodes + other.episodes, (self.rate, other.rate)
        rate = sum((one.rate or 0) * one.episodes for one in (self, other)) / episodes if any(rates) else None
        return TopicReport(
            rate,
            max((one for one in (self.delay, other.delay) if one is not None), key=abs, default=None),
            max(self.oldest, other.oldest),
            None if self.max_age is None or other.max_age is None else max(self.max_age, other.max_age),
            self.stale_frames + other.stale_frames,
            self.repeated_frames + other.repeated_frames,
            max(self.first_message, other.first_message),
            self.clock_fault or other.clock_fault,
            episodes,
        )


def aligned_topics(reader: Reader, position: int) -> Iterator[tuple[str, TopicReport]]:
    for view, place in trace(reader, position):
        if not isinstance(view, Resampled) or not (alignment := view.alignment(episode := view.parent.episode(place))):
            continue
        fresh, first = alignment.fresh, min(one.times[0] for one in alignment.clocks)
        for held in alignment.clocks:
            stamps, seconds, fault = stamps_of(episode, held.name), float(held.times[-1] - held.times[0]), ""
            if stamps is not None and (stamps.is_frozen or stamps.disagrees):
                fault = f"{'frozen' if stamps.is_frozen else stamps.offset} in episode {episode.episode_id}"
            report = TopicReport(
                rate=(len(held.times) - 1) / seconds if seconds else None,
                delay=None if stamps is None or stamps.is_frozen else stamps.delay,
                oldest=float(held.ages[fresh].max()),
                max_age=held.max_age if np.isfinite(held.max_age) else None,
                stale_frames=int(held.is_stale.sum()),
                repeated_frames=int((np.diff(held.rows[fresh]) == 0).sum()),
                first_message=float(held.times[0] - first),
                clock_fault=fault,
            )
            yield held.name, report


def add_topics(whole: dict[str, TopicReport], more: Iterable[tuple[str, TopicReport]]) -> None:
    for name, report in more:
        whole[name] = whole[name].joined(report) if name in whole else report


def notes_on_topics(topics: Mapping[str, TopicReport]) -> Iterator[str]:
    if topics:
        last = max(topics, key=lambda name: topics[name].first_message)
        wait = topics[last].first_message
        yield f"Each episode starts once every chosen topic has spoken, which takes up to {wait:.3f} s ({last})."
    for name, report in topics.items():
        if report.stale_frames:
            yield f"{report.stale_frames:,} frames are left out, since {name} is stale in them."
        if report.clock_fault:
            yield f"The header stamps of {name} are {report.clock_fault}. Potato does not correct them."
