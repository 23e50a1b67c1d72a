"""Whether the episodes that a loader meets may share its batches."""

import threading
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.reference_episode import ReferenceEpisode
from potato_core.model.compare import Description, DisagreementError, Mismatch, Reference, are_crossed
from potato_core.model.conventions import CONVENTIONS
from potato_core.model.episode import Episode
from potato_core.model.errors import PotatoWarning
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, SignalInfo, StreamInfo
from potato_core.transforms.fields.agreement import Admitted, conflicts, is_binding, refuse, sentence
from potato_core.transforms.tracing import SourceConventions, has_several_sources

_SCALING = "Signals may differ between sources that normalize= scales each by its own statistics. "


class Agreement:
    """Compares a few episodes of each source at once, and the others as they are read.

    Within one source, fields must mean the same. Between the sources of a mix they may differ where each source is
    scaled by its own statistics, and their components may have other names.
    """

    def __init__(
        self,
        readers: Sequence[Reader],
        specimens: Sequence[ReferenceEpisode],
        slots: Sequence[BatchColumn],
        options: SampleOptions,
    ) -> None:
        self._slots = slots
        self._allowed = options.allow_mixed
        self._labels = [one.label for one in specimens]
        self._has_default_signals, self._has_default_cameras = options.signals is None, options.cameras is None
        self._known = [{*one.signals, *one.camera_names} for one in specimens]
        # The attributes of a lone stored dataset are the same for all its episodes, and need not be read.
        is_alone = len(readers) == 1 and not has_several_sources(readers[0])
        self._conventions = [] if is_alone else [SourceConventions(reader) for reader in readers]
        self._scaled_apart = {slot.key for slot in slots if options.normalize is not None and not options.pooled}
        #: Each distinct description by source, under the batch's keys, with the first episode that had it.
        self._seen: dict[tuple[int, Description], str] = {}
        self._warned: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        probes = [(source, *probe) for source, one in enumerate(specimens) for probe in one.probes]
        described = [self._described(*probe) for probe in probes]
        self.reference = Reference(described)
        #: The sources, with their components and phases matched.
        self.readers: list[Reader] = []
        for source, reader in enumerate(readers):
            names = {slot.key: name for slot in slots if (name := slot.names[source]) is not None}
            own = Reference(one.renamed(names) for one in described)
            self.readers.append(Admitted(reader, own, partial(self._admit, source)))
        for probe in probes:
            self._admit(*probe)

    def scale_apart(self, keys: Collection[str]) -> None:
        """Say which fields have a scale for each source, once that is known."""
        self._scaled_apart = set(keys)
        self._judge(self._seen)

    def infos(self, slot: BatchColumn) -> tuple[SignalInfo | None, ...]:
        """A signal as each source gives it, with the names and the unit that any episode met so far states."""
        found: dict[int, SignalInfo] = {}
        for source, description in self._seen:
            for info in (one for one in description.schema.signals if one.name == slot.key):
                first = found.setdefault(source, info)
                found[source] = replace(first, names=first.names or info.names, unit=first.unit or info.unit)
        return tuple(map(found.get, range(len(self._labels))))

    def _described(self, source: int, episode: Episode, position: int) -> Description:
        signals, streams, keys = [], [], {}
        for slot in self._slots:
            name = slot.names[source] or ""
            # A field that is absent or has another shape is reported when it is read.
            if slot.is_camera and (stream := episode.streams.get(name)) is not None:
                streams.append(StreamInfo(name, None, None, unit=stream.unit))
            elif not slot.is_camera and (signal := episode.signals.get(name)) is not None:
                signals += [SignalInfo.of(signal)] if signal.row_shape == slot.shapes[source] else []
            keys[name] = slot.key
        stated = self._conventions[source].at(position) if self._conventions else {}
        described = Description.of(episode, Schema(tuple(signals), tuple(streams)), stated).renamed(keys)
        # Measured rates would give each episode a description of its own.
        return replace(described, fps=float(f"{episode.fps:.3g}")) if described.is_rate_measured else described

    def _admit(self, source: int, episode: Episode, position: int) -> None:
        self._refuse_further_fields(source, episode)
        entry = source, self.reference.matched(self._described(source, episode, position))
        if entry not in self._seen:
            with self._lock:
                seen = {**self._seen, entry: f"{self._labels[source]}, episode {episode.episode_id}"}
                self._judge(seen)
                self._seen = seen

    def _refuse_further_fields(self, source: int, episode: Episode) -> None:
        """The default is every camera, action and state, so one that only later episodes have must not go unnoticed."""
        signals = episode.signals.values() if self._has_default_signals else ()
        wanted = {
            "signals": [one.name for one in signals if one.role in ("action", "state") and one.dtype.kind in "biuf"],
            "cameras": list(episode.streams) if self._has_default_cameras else [],
        }
        for option, names in wanted.items():
            if further := [name for name in names if name not in self._known[source]]:
                raise DisagreementError(
                    f"episode {episode.episode_id} of {self._labels[source]} has {list_names(further)}, which other "
                    f"episodes lack. Say what to load with {option}=, or choose episodes that agree with .select()."
                )

    def _judge(self, seen: dict[tuple[int, Description], str]) -> None:
        for source in range(len(self._labels)):
            own = {description: who for (number, description), who in seen.items() if number == source}
            found = conflicts(list(own), self._allowed)
            refuse([one for one in found if self._stops_a_source(one, list(own))], list(own.values()), "a batch")
        descriptions, holders = [description for _, description in seen], list(seen.values())
        found = conflicts(descriptions, self._allowed)
        refuse([one for one in found if self._stops_a_mix(one)], holders, "a batch", _SCALING)
        for one in found:
            if (one.aspect == "rate" or not is_binding(one)) and one[:2] not in self._warned:
                self._warned.add(one[:2])
                key = one.subject or one.aspect
                advice = "To align them, use .resample(fps). " if one.aspect == "rate" else ""
                message = f"{sentence(one, [[who] for who in holders])} {advice}allow_mixed=[{key!r}] accepts it."
                warnings.warn(message, PotatoWarning, stacklevel=2)

    def _stops_a_source(self, difference: Mismatch, descriptions: Sequence[Description]) -> bool:
        if difference.aspect == "rate":
            # A window would span different times, and nothing in a batch would say which.
            has_windows = any(slot.offsets and any(slot.offsets) for slot in self._slots)
            return has_windows and len({one.fps for one in descriptions if not one.is_rate_measured}) > 1
        return is_binding(difference)

    def _stops_a_mix(self, difference: Mismatch) -> bool:
        if difference.aspect == "convention":
            roles = CONVENTIONS[difference.subject].roles or ("action", "state")
            concerned = {slot.key for slot in self._slots if slot.role in roles}
            return is_binding(difference) and not concerned <= self._scaled_apart
        if difference.aspect == "names" and not are_crossed(filter(None, difference.values)):
            return False
        return difference.aspect != "rate" and difference.subject not in self._scaled_apart

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
