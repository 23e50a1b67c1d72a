"""All that is settled before the first sample: the sources, the keys of a batch and the scales."""

import copy
import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.agreement import Agreement
from potato_core.loading.plan.columns import BatchColumn, lay_out
from potato_core.loading.plan.listing import SourceListing
from potato_core.loading.plan.normalization import normalizer_for
from potato_core.loading.plan.reference_episode import ReferenceEpisode, find
from potato_core.loading.plan.sources import Sources
from potato_core.model.errors import CorruptDataError, FieldNotFoundError
from potato_core.model.naming import offer_names
from potato_core.model.reader import Reader
from potato_core.transforms.episodes.task_numbers import number_tasks


class LoaderSpec:
    """It holds no values but the scales, and pickles if the readers and the transform do."""

    def __init__(self, sources: Sources, options: SampleOptions) -> None:
        self.options = options
        self.is_mix = sources.weights is not None
        self.weights = sources.weights or (1.0,)
        self.readers = _resized(sources.readers, options)
        self.lists: list[SourceListing] = []
        self.specimens: list[ReferenceEpisode] = []
        for reader, label in zip(self.readers, sources.labels, strict=True):
            listed = SourceListing(reader, label)
            if listed.problems and options.on_error == "raise":
                position, problem = next(iter(listed.problems.items()))
                raise listed.refusal(position, CorruptDataError(problem))
            self.lists.append(listed)
            self.specimens.append(ReferenceEpisode(reader, listed, options))

        self._texts = list(dict.fromkeys(text for listed in self.lists for text in listed.texts))
        whole = {
            one: listed.texts for one, listed in zip(self.readers, self.lists, strict=True) if not len(listed.held_out)
        }
        self.task_numbers = number_tasks(self.readers, self._texts, whole)

        slots = lay_out(self.specimens, options, self.is_mix)
        agreement = Agreement(self.readers, self.specimens, slots, options)
        self.readers, self.phases = agreement.readers, agreement.reference.phases("phase_index")
        for specimen in self.specimens:
            # An episode holds what it has read, and a recipe travels to workers.
            specimen.probes.clear()
        slots = [replace(slot, infos=agreement.infos(slot)) for slot in slots]
        self.normalizer = normalizer_for(self.readers, self.lists, self.weights, slots, options)
        scaled = self.normalizer.scales[0] if self.normalizer else {}
        agreement.scale_apart(scaled if self.normalizer and len(self.normalizer.scales) > 1 else ())
        fractions = np.dtype(np.float32 if options.float_dtype is None else options.float_dtype)
        self._keep([replace(s, dtype=fractions) if s.key in scaled and s.dtype.kind != "f" else s for s in slots])

    def giving(self, keys: Collection[str]) -> "LoaderSpec":
        """A copy with only the slots that it takes to give these keys of a batch."""
        kept = {slot.key: slot for slot in self.slots if slot.key in keys or slot.mask_key in keys}
        # Any field of a window gives its padding, and signals, which are the cheapest, come first.
        for slot in self.slots:
            if slot.pad_key in keys and all(one.pad_key != slot.pad_key for one in kept.values()):
                kept[slot.key] = slot
        recipe = copy.copy(self)
        recipe._keep([slot for slot in self.slots if slot.key in kept])
        return recipe

    @property
    def sample_bytes(self) -> int:
        return 32 + sum(slot.sample_bytes for slot in self.slots)

    def digest(self) -> str:
        """What tells these sources from others, wherever they are stored."""
        # Tasks count by first use in the view here, so that episodes outside it have no say.
        numbers = {text: number for number, text in enumerate(self._texts)}
        digest = hashlib.sha256(json.dumps(self._texts).encode())
        for listed, specimen in zip(self.lists, self.specimens, strict=True):
            digest.update(json.dumps([list(listed.ids), specimen.digest]).encode())
            digest.update(np.stack([listed.lengths, listed.opening_tasks(numbers)]).astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    def _keep(self, slots: list[BatchColumn]) -> None:
        self.slots = slots
        self.signals = [slot for slot in slots if not slot.is_camera]
        self.cameras = [slot for slot in slots if slot.is_camera]


def _resized(readers: tuple[Reader, ...], options: SampleOptions) -> list[Reader]:
    if options.resize is None:
        return list(readers)
    from potato_core.transforms.pictures.resize import Resized

    if not isinstance(options.resize, Mapping):
        return [Resized(reader, options.resize) for reader in readers]
    cameras = [[stream.name for stream in reader.schema().streams] for reader in readers]
    for name in options.resize:
        if not any(find(name, names, "camera") for names in cameras):
            choices = list(dict.fromkeys(one for names in cameras for one in names))
            raise FieldNotFoundError(f"resize= names {name!r}, which is no camera. {offer_names(name, choices)}")
    sizes = [{name: size for name, size in options.resize.items() if find(name, one, "camera")} for one in cameras]
    return [Resized(reader, size) if size else reader for reader, size in zip(readers, sizes, strict=True)]
