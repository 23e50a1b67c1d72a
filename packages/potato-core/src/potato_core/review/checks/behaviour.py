"""The checks for demonstrations whose files are valid, but which are outliers among those of their task.

The thresholds were tuned with `benchmarks/planted_faults`.
"""

import weakref
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from tempfile import SpooledTemporaryFile

import numpy as np

from potato_core.model.indexing import Array
from potato_core.model.naming import folded_text
from potato_core.plugins.checking import Finding
from potato_core.review.checks.codes import finding
from potato_core.review.checks.near_copies import near_copies
from potato_core.review.checks.outliers import MIN_EPISODES, deviation, figure, peer_groups, usual_range
from potato_core.review.checks.traits import Traits, traits_dtype
from potato_core.review.motion import Component

# The minimum factors by which an episode must differ from the median to be reported.
_LENGTH_FACTOR, _JERK_FACTOR, _UNIT_FACTOR = 2.5, 2.5, 8.0
# Roughness below this share of a component's range is too small to report.
_MIN_ROUGHNESS = 0.005
# A spike must reach this share of the component's range, and this many times the usual episode's largest jump.
_SPIKE_SHARE, _LARGE_SPIKE_SHARE, _SPIKE_FACTOR = 0.4, 1.8, 4.0
_FROZEN_SECONDS, _MIN_FROZEN_FRAMES, _FROZEN_FACTOR = 0.5, 4, 3.0
_COPIED_SHARE = 0.75
# An episode is expected to use the gripper if the first share of episodes do. The gripper counts as unused if it
# travels less than the second share of its usual distance.
_GRIPPING_SHARE, _STILL_GRIPPER = 0.75, 0.2
# A component counts as at rest if its range is below the first share of the widest range in its field, or below the
# second share of the widest range among all actions or all states.
_RESTING_IN_FIELD, _RESTING_IN_ROLE = 0.1, 0.01
_MAX_RECORD_BYTES_IN_MEMORY = 1 << 20


class _Records:
    """Episodes' `Traits` records. A large dataset's are spooled to disk until the workers have freed their memory."""

    def __init__(self) -> None:
        self.positions = array("q")
        self._file = SpooledTemporaryFile(_MAX_RECORD_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, position: int, record: bytes) -> None:
        self.positions.append(position)
        self._file.write(record)

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()


class BehaviourChecks:
    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids
        self._tasks = np.full(len(ids), -1)
        self._task_numbers: dict[str, int] = {}
        self._seconds, self._frames = np.zeros(len(ids)), np.zeros(len(ids), np.int64)
        # Only episodes with the same components can be compared.
        self._records: dict[tuple[Component, ...], _Records] = defaultdict(_Records)

    @property
    def tasks(self) -> Array:
        """A number for each episode's task, by position."""
        return self._tasks

    def add(self, position: int, task: str, num_frames: int, fps: float, traits: Traits | None) -> None:
        self._tasks[position] = self._task_numbers.setdefault(folded_text(task), len(self._task_numbers))
        self._seconds[position], self._frames[position] = num_frames / fps, num_frames
        if traits is not None:
            self._records[traits.components].add(position, traits.record)

    def findings(self, motionless: Collection[int]) -> Iterator[Finding]:
        """Check all but the `motionless` episodes, which are already reported and would distort the typical values."""
        yield from self._lengths()
        for components, positions, records in self._groups(motionless):
            yield from self._of_actions(components, positions, records)
            for peers in peer_groups(self._tasks[positions]):
                own = records if len(peers.places) == len(records) else records[peers.places]
                judge = _OutlierFinder(components, own, peers.is_judged)
                for place, code, message, field, frame in judge.faults(peers.are_alike):
                    yield finding(code, message, self._ids[positions[peers.places[place]]], field, frame=frame)

    def near_copies(self, known: Collection[int]) -> Iterator[tuple[int, int, Finding]]:
        """Each near copy's position, its original's, and its finding.

        `known` lists exact copies and motionless episodes.
        """
        for _, positions, records in self._groups(known):
            for place, (original, distance, typical) in near_copies(records["sketch"], records["spread"]).items():
                message = (
                    f"its path differs from that of episode {self._ids[positions[original]]} by {distance:.2%} of "
                    f"its motion, and from others' by about {typical:.0%}. Leave one out with --exclude."
                )
                found = finding("episode-near-copy", message, self._ids[positions[place]], frame=0)
                yield int(positions[place]), int(positions[original]), found

    def _groups(self, without: Collection[int]) -> Iterator[tuple[tuple[Component, ...], Array, Array]]:
        left_out = np.zeros(len(self._ids), bool)
        left_out[list(without)] = True
        for components, own in self._records.items():
            positions, records = np.asarray(own.positions), np.frombuffer(own.read(), traits_dtype(len(components)))
            kept = ~left_out[positions] if left_out[positions].any() else slice(None)
            yield components, positions[kept], records[kept]

    def _lengths(self) -> Iterator[Finding]:
        known = np.flatnonzero(self._tasks >= 0)
        for peers in (one for one in peer_groups(self._tasks[known]) if one.are_alike):
            positions = known[peers.places]
            seconds = self._seconds[positions]
            off = deviation(seconds, _LENGTH_FACTOR)
            odd = np.flatnonzero((np.abs(off) > 1) & peers.is_judged)
            usual = usual_range(seconds, np.abs(off) > 1) if len(odd) else ""
            for place in odd:
                frames, is_short = self._frames[positions[place]], off[place] < 0
                advice = "See whether it was cut off." if is_short else "If it waits at either end, use --trim-idle."
                message = f"it lasts {figure(seconds[place])} s ({frames:,} frames), and {usual} s is usual. {advice}"
                frame = frames - 1 if is_short else frames * np.median(seconds) / seconds[place]
                code = "episode-short" if is_short else "episode-long"
                yield finding(code, message, self._ids[positions[place]], frame=frame)

    def _of_actions(self, components: Sequence[Component], positions: Array, records: Array) -> Iterator[Finding]:
        """Find faults in the actions without comparing episodes, since a recorder's bug may affect every episode."""
        field = next((one.field for one in components if one.is_action and not one.is_gripper), None)
        advice = "--action FIELD:next takes the next state as the action."
        for code, seen, is_faulty in (
            ("action-zero", "the arm's actions are 0 in every frame", records["is_zero"] > 0),
            (
                "action-copies-state",
                "the actions equal the same frame's state, which teaches a policy to stand still",
                (records["copied"] >= _COPIED_SHARE) & (len(records) >= MIN_EPISODES),
            ),
        ):
            message = f"{seen}. That is so in {is_faulty.sum():,} of {len(records):,} episodes. {advice}"
            yield from (finding(code, message, self._ids[at], field, frame=0) for at in positions[is_faulty])


_Fault = tuple[int, str, str, str | None, int]


class _OutlierFinder:
    """Finds the outliers among one group of episodes' records.

    Each fault is a tuple of the record's index, a code, a message, a field and a frame.
    """

    def __init__(self, components: Sequence[Component], records: Array, is_judged: Array) -> None:
        self._components = components
        self._records = records
        self._is_judged = is_judged
        self._is_action = np.array([one.is_action for one in components])
        self._extent = extent = np.median(records["extent"], 0)
        # The component in a gripper's usual place is a joint, unless it behaves like a gripper in half of the episodes.
        has_gripper = np.isfinite(records["gripper_events"]).mean() >= 0.5
        self._is_gripper = np.array([one.is_gripper or (one.may_be_gripper and has_gripper) for one in components])
        fields, of_arm = np.array([one.field for one in components]), extent * ~self._is_gripper
        self._floor = np.maximum(
            _RESTING_IN_FIELD * _widest(of_arm, fields), _RESTING_IN_ROLE * _widest(of_arm, self._is_action)
        )
        self._is_moving = (extent > self._floor) & ~self._is_gripper
        self._fields = fields
        self._has_other_units = np.zeros(len(records), bool)

    def faults(self, are_alike: bool) -> Iterator[_Fault]:
        yield from self._units()
        yield from self._jerks()
        yield from self._spikes()
        yield from self._frozen()
        yield from self._gripper() if are_alike else ()

    def _judged(self, is_odd: Array) -> list[int]:
        return np.flatnonzero(is_odd & self._is_judged).tolist()

    def _units(self) -> Iterator[_Fault]:
        """Find episodes that seem to be in another unit.

        Either most of a field's components are many times larger or smaller than usual, or one is far larger than any
        usual component.
        """
        sizes = self._records["magnitude"]
        off, usual = deviation(sizes, _UNIT_FACTOR) * (sizes > 0), np.median(sizes, 0)
        is_beyond = (off > 1) & (sizes > 0.5 * _UNIT_FACTOR * _widest(usual * ~self._is_gripper, self._is_action))
        is_odd = is_beyond & (self._extent > 0)
        for field in dict.fromkeys(self._fields[self._is_moving]):
            places = np.flatnonzero(self._is_moving & (self._fields == field))
            for is_off in (off[:, places] > 1, off[:, places] < -1):
                is_odd[:, places] |= is_off & (is_off.mean(1) > 0.5)[:, None]
        self._has_other_units = np.asarray(is_odd.any(1))
        ranges: dict[int, str] = {}
        for place in self._judged(self._has_other_units):
            at = int((is_odd[place] * usual).argmax())
            ranges[at] = ranges.get(at) or usual_range(sizes[:, at], self._has_other_units)
            message = (
                f"{self._components[at].label} reaches {figure(sizes[place, at])}, and {ranges[at]} is usual: a factor "
                f"of {figure(sizes[place, at] / max(usual[at], 1e-30))}. See whether it was recorded in another unit."
            )
            yield place, "units-differ", message, self._components[at].field, 0

    def _jerks(self) -> Iterator[_Fault]:
        is_named = self._has_other_units.copy()
        for is_role in (~self._is_action, self._is_action):
            if not len(places := np.flatnonzero(self._is_moving & is_role)):
                continue
            shares = self._records["roughness"][:, places] / self._extent[places]
            percent = 100 * shares.mean(1)
            is_odd = (deviation(percent, _JERK_FACTOR) > 1) & (percent > 100 * _MIN_ROUGHNESS)
            odd = self._judged(is_odd & ~is_named)
            usual = usual_range(percent, is_odd) if odd else ""
            for place in odd:
                worst = self._components[places[shares[place].argmax()]]
                message = (
                    f"its steps change by {figure(percent[place])}% of the range from frame to frame, most in "
                    f"{worst.label}, and {usual}% is usual. See whether the arm shook or a sensor was noisy."
                )
                yield place, "episode-jerky", message, worst.field, self._records["roughest_frame"][place]
            is_named |= is_odd

    def _spikes(self) -> Iterator[_Fault]:
        records = self._records
        heights = records["spike"]
        # A gripper's command may flip for a frame or two, and at either end a quick motion looks like a spike.
        is_at_end = (records["spike_frame"] < 2) | (records["spike_frame"] >= records["frames"][:, None] - 2)
        shares = np.where(self._is_gripper | is_at_end, np.float32(_LARGE_SPIKE_SHARE), np.float32(_SPIKE_SHARE))
        floor = np.maximum(2 * self._floor, self._is_gripper * np.quantile(records["magnitude"], 0.75, 0))
        floor = np.maximum(floor, is_at_end * (self._floor / _RESTING_IN_FIELD))
        limits = np.maximum(records["extent"], np.maximum(self._extent, floor)) * shares
        worst = np.quantile(heights, 0.75, 0, method="lower")
        limits = np.maximum(limits, _SPIKE_FACTOR * np.maximum(worst, records["roughness"]))
        excess = np.where(limits > 0, heights / np.maximum(limits, 1e-15), 0)
        is_odd = excess.max(1) > 1
        ranges: dict[int, str] = {}
        for place in self._judged(is_odd & ~self._has_other_units):
            at = int(excess[place].argmax())
            ranges[at] = ranges.get(at) or usual_range(heights[:, at], is_odd)
            frame, component = int(records["spike_frame"][place, at]), self._components[at]
            message = (
                f"{component.label} jumps by {figure(heights[place, at])} at frame {frame:,}, and an "
                f"episode's largest such jump is usually {ranges[at]}. One such value can spoil normalisation."
            )
            yield place, "signal-spike", message, component.field, frame

    def _frozen(self) -> Iterator[_Fault]:
        frames, seconds = self._records["frozen"], self._records["frozen_seconds"]
        least = max(_FROZEN_SECONDS, _FROZEN_FACTOR * float(np.quantile(seconds, 0.75, method="lower")))
        is_odd = (frames >= _MIN_FROZEN_FRAMES) & (seconds >= least)
        usual = usual_range(seconds, is_odd) if is_odd.any() else ""
        field = next((one.field for one in self._components if not one.is_action and not one.is_gripper), None)
        for place in self._judged(is_odd):
            frame = int(self._records["frozen_frame"][place])
            message = (
                f"from frame {frame:,}, the state stays exactly the same during {figure(seconds[place])} s of "
                f"commanded motion, and {usual} s is usual. See whether the sensor stalled."
            )
            yield place, "state-frozen", message, field, frame

    def _gripper(self) -> Iterator[_Fault]:
        travel, is_used = self._records["gripper_extent"], self._records["gripper_events"] > 0
        if is_used.mean() < _GRIPPING_SHARE or not self._is_gripper.any():
            return
        is_odd = travel < _STILL_GRIPPER * np.median(travel[is_used])
        usual = usual_range(travel, is_odd) if is_odd.any() else ""
        gripper = self._components[int((self._is_gripper * (1 + self._is_action)).argmax())]
        for place in self._judged(
            is_odd & (self._records["magnitude"][:, self._is_action].any(1) | (not gripper.is_action))
        ):
            message = (
                f"the gripper never closes or opens: {gripper.label} moves by {figure(travel[place])}, and {usual} is "
                "usual. See whether the grasp was missed."
            )
            yield place, "gripper-unused", message, gripper.field, 0


def _widest(values: Array, groups: Array) -> Array:
    """For each value, the greatest in its group."""
    return np.where(groups[:, None] == groups, values, 0).max(1)
