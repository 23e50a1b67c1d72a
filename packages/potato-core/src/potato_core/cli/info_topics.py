"""A bag's topics for `info`, and an export command that suits them."""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from potato_core.dataset import Dataset
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE
from potato_core.model.field import Field
from potato_core.model.kinds import Kind, is_rate, kind_as_action
from potato_core.model.naming import short_names
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import tracked
from potato_core.model.topics import FRESH_SECONDS, default_age, usual_step
from potato_core.ops.export.topics import suggested_action
from potato_core.plugins.opened import stored_readers
from potato_core.plugins.writing import camera_name
from potato_core.transforms.time.staleness import Alignment, Held, StalenessOptions
from potato_core.transforms.tracing import trace

#: The facts of each topic in one episode, as a bag's reader gives them.
Facts = Mapping[str, Mapping[str, Any]]
_MAX_READ = 16
_USUAL_FPS = 30
_FEW_MESSAGES, _FEW_PAUSES = 5, 2


def describe_topics(dataset: Dataset, scan: bool, source: Sequence[str]) -> dict[str, Any]:
    """Summarise the topics, and suggest an export. Without `scan`, only a remote source's first episodes are read.

    `source` holds the URL and the options that opened the dataset.
    """
    is_local = all(one.source.is_local for one in stored_readers(dataset.reader))
    each: dict[int, Facts] = {}
    for position in tracked(range(len(dataset))[: None if scan or is_local else _MAX_READ], "Reading indexes"):
        *_, (stored, place) = trace(dataset.reader, position)
        with suppress(*UNUSABLE):
            each[position] = stored.topics(place) if hasattr(stored, "topics") else {}
    episodes = list(_representative_episodes(dataset.reader, each))
    options = _export_options(episodes, len(each) < len(dataset)) if episodes else []
    name = re.sub(r"\W+", "-", dataset.url.rstrip("/").rpartition("/")[2].partition(".")[0]).strip("-") or "bags"
    command = ["potato", "export", *source, *options, "--out", f"{name}-lerobot"]
    return {
        "topics": summed_topics(list(each.values())),
        "topics_of_episodes": len(each),
        "camera_remarks": list(dict.fromkeys(remark for one in episodes for remark in _camera_remarks(one))),
        "suggested_command": shlex.join(command) if options else None,
    }


def summed_topics(each: Sequence[Facts]) -> list[dict[str, Any]]:
    by_topic = defaultdict(list)
    for topic, facts in (entry for topics in each for entry in topics.items()):
        by_topic[topic].append(facts)
    rows = []
    for topic, found in sorted(by_topic.items()):
        nonempty, timed = [one for one in found if one["count"]], [one for one in found if "rate" in one]
        seconds = sum(one["last_log_ns"] - one["first_log_ns"] for one in timed) / 1e9
        row = {"topic": topic, "type": found[0]["type"], "count": sum(one["count"] for one in found)}
        row["rate"] = sum(one["count"] - 1 for one in timed) / seconds if timed else None
        row["longest_gap"] = max((one["longest_gap"] for one in timed), default=None)
        rows.append(row | {"episodes": len(nonempty), "unread": (nonempty or found)[0].get("unread")})
    return rows


def _camera_remarks(episode: Episode) -> Iterator[tuple[str, str]]:
    for name, stream in episode.streams.items():
        for key in ("assumed", "lost", "frames_before_first_keyframe"):
            if value := stream.metadata.get(key):
                yield name, f"{key.replace('_', ' ')}: {'; '.join(value) if isinstance(value, list) else value}"


def _representative_episodes(reader: Reader, each: Mapping[int, Facts]) -> Iterator[Episode]:
    """The first few episodes, plus for each topic one that lacks it, its longest pause and its earliest stop."""
    positions = list(each)[:_MAX_READ]
    for topic in {topic for topics in each.values() for topic in topics}:
        nonempty = {at: topics[topic] for at, topics in each.items() if topics.get(topic, {}).get("count")}
        positions += [at for at in each if at not in nonempty][:1]
        gaps = {at: facts.get("longest_gap", 0) for at, facts in nonempty.items()}
        ends = {at: max(one.get("last_log_ns", 0) for one in each[at].values()) for at in nonempty}
        for silences in (gaps, {at: (ends[at] - facts["last_log_ns"]) / 1e9 for at, facts in nonempty.items()}):
            positions += [at for at in sorted(silences, key=silences.__getitem__)[-1:] if silences[at] > FRESH_SECONDS]
    for position in sorted(set(positions)):
        with suppress(*UNUSABLE):
            yield reader.episode(position)


def _export_options(episodes: Sequence[Episode], has_others: bool) -> list[str]:
    """Suggest options that export these episodes, or none if there is no signal to learn from.

    `has_others` says that the dataset has further episodes, which could not be looked at.
    """
    # Base the suggestion on the commonest set of fields, or the larger set on a tie.
    layouts = Counter(frozenset(_names(one.fields)) for one in episodes)
    usual = max(episodes, key=lambda one: (layouts[frozenset(_names(one.fields))], len(one.fields)))
    cameras = [one for one in usual.streams.values() if one.modality == "color" and len(one) > 1]
    # Suggest only cameras that every episode has, since `--only-usable` does not drop an episode for lacking one.
    cameras = [one for one in cameras if all(one.name in episode.streams for episode in episodes)]
    state = [one for one in usual.signals.values() if one.role == "state"]
    action = [one for one in usual.signals.values() if one.role == "action"] or suggested_action(usual.signals.values())
    if not state and not action:
        return []
    fps = max(round(min(map(_rate, cameras), default=_USUAL_FPS)), 1)
    options = ["--cameras", ",".join(_short(one.name, usual) for one in cameras)] if cameras else []
    options += ["--drop", ",".join(usual.streams)] if usual.streams and not cameras else []
    options += ["--state", ",".join(_names(state))] if state else []
    options += ["--action", ",".join(_names(action) or [f"{name}:next" for name in _names(state)]), "--fps", str(fps)]
    for signal in action:
        if kind_as_action(signal) is Kind.DELTA:
            options += ["--interpolate", f"{signal.name}={'hold' if is_rate(signal.name) else 'sum'}"]
    chosen = _names([*cameras, *state, *action])
    whole = [one for one in episodes if set(chosen) <= set(_names(one.fields))]
    remedies, is_enough = _for_stale_frames(whole, chosen, _names(action), fps)
    options += remedies + ["--only-usable"] * (has_others or not is_enough or len(whole) < len(episodes))
    options += [] if all(one.instruction for one in whole) else ["--task", usual.instruction or "describe the task"]
    return [*options, "--for" if cameras else "--format", "lerobot"]


def _for_stale_frames(
    episodes: Sequence[Episode], chosen: Sequence[str], actions: Sequence[str], fps: int
) -> tuple[list[str], bool]:
    """The mildest options for stale frames that let some episodes be exported, and whether they let all of them be."""

    def aligned(ages: Mapping[str, float]) -> list[Alignment]:
        kept = (
            one.replace(
                signals=[signal for name, signal in one.signals.items() if name in chosen],
                streams=[stream for name, stream in one.streams.items() if name in chosen],
            )
            for one in episodes
        )
        return [StalenessOptions(ages, "refuse").of_topics(one, fps) for one in kept]

    # A command that is sent only on change stays in force.
    clocks = [held for one in aligned({}) for held in one.clocks if held.field in actions]
    steady = {held.field for held in clocks if _is_steady(held)}
    ages = {held.field: math.inf for held in clocks if held.field not in steady and held.is_stale.any()}
    options = [word for name in ages for word in ("--max-age", f"{name}=inf")]
    alignments = aligned(ages)
    unbroken = [one for one in alignments if len(one.fresh) and not one.has_holes]
    if not unbroken and actions and all(len(one.fresh) for one in alignments):
        return [*options, "--stale", "drop"], True
    if not unbroken:
        # An action that is computed from the next frame needs every frame.
        oldest = max(held.ages.max() for one in alignments for held in one.clocks if held.field not in ages)
        return [*options, "--max-age", f"{math.ceil(oldest * 10) / 10:g}"], True
    options += ["--stale", "trim"] if any(len(one.fresh) < len(one.grid) for one in unbroken) else []
    return options, len(unbroken) == len(alignments)


def _is_steady(held: Held) -> bool:
    """Whether a topic is published continuously, so that a pause in it is a fault."""
    pauses = int(np.count_nonzero(np.diff(held.times) > held.max_age))
    return len(held.times) > _FEW_MESSAGES and pauses <= _FEW_PAUSES


def _names(fields: Sequence[Field]) -> list[str]:
    return [field.name for field in fields]


def _rate(field: Field) -> float:
    """A camera's nominal rate. Dropped frames would lower the mean rate, and bursts would raise the median."""
    times = np.asarray(field.timestamps)
    steps = np.diff(times)
    if not (steps := steps[steps <= default_age(times)]).any():
        return 1
    usual = steps[steps <= 1.75 * usual_step(times)].mean()
    return float(1 / (usual if usual > 0.75 * steps.mean() else steps.mean()))


def _short(name: str, episode: Episode) -> str:
    short = camera_name(name)
    return short if [one for one in episode.streams if short in short_names(one)] == [name] else name
