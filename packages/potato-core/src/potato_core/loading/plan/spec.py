"""Everything that is decided before the first sample: the sources, the keys of a batch and the scales."""

import copy
import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from potato_core.loading.frame_cache import FrameCache
from potato_core.loading.normalizer import Normalizer, Scale
from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.agreement import Agreement
from potato_core.loading.plan.columns import BatchColumn, batch_columns
from potato_core.loading.plan.listing import SourceListing
from potato_core.loading.plan.reference_episode import ReferenceEpisode, find
from potato_core.loading.plan.relative_actions import RelativeActions
from potato_core.loading.plan.sources import Sources
from potato_core.model.errors import FieldNotFoundError
from potato_core.model.indexing import Array
from potato_core.model.naming import offer_names
from potato_core.model.reader import Reader
from potato_core.transforms.episodes.task_numbers import number_tasks
from potato_core.transforms.fields.reshaping import with_parts


class LoaderSpec:
    """What ordering and reading follow. Its only data are the scales. It pickles if the readers and transform do."""

    def __init__(self, sources: Sources, options: SampleOptions) -> None:
        self.options = options
        #: What a loop does to each finished batch, given its number in that loop.
        self.transform: Callable[[dict[str, Array], int], Any] | None = None
        self.frame_cache = FrameCache(options.frame_cache, options.frame_cache_size) if options.frame_cache else None
        self.is_mix = sources.weights is not None
        self.weights = sources.weights or (1.0,)
        self.readers = [with_parts(reader, options.signals or ()) for reader in _resized(sources.readers, options)]
        self.listings: list[SourceListing] = []
        self.references: list[ReferenceEpisode] = []
        for reader, label in zip(self.readers, sources.labels, strict=True):
            listing = SourceListing(reader, label)
            listing.settle_problems(skips=options.on_error == "skip")
            self.listings.append(listing)
            self.references.append(ReferenceEpisode(reader, listing, options))

        self._texts = list(dict.fromkeys(text for listing in self.listings for text in listing.texts))
        whole = {
            one: listing.texts
            for one, listing in zip(self.readers, self.listings, strict=True)
            if not len(listing.held_out)
        }
        self.task_numbers = number_tasks(self.readers, self._texts, whole)

        columns = batch_columns(self.references, options, self.is_mix)
        agreement = Agreement(self.readers, self.references, columns, options)
        self.readers, self.phases = agreement.readers, agreement.phases
        columns = agreement.with_infos(columns)
        self._relative = RelativeActions(columns, self.references, options)
        for reference in self.references:
            # An episode keeps what it has read, which must not be pickled for workers with the spec.
            reference.probes.clear()
        # A given normalizer comes from a loader that has checked its data, and promises no pass over this data.
        if options.relative_to is not None and not isinstance(options.normalize, Normalizer):
            for source, (reader, listing) in enumerate(zip(self.readers, self.listings, strict=True)):
                self._relative.check_values(source, reader, listing, columns, options.on_error == "skip")
        self.normalizer: Normalizer | None = None
        if options.normalize is not None or options.relative_to is not None:
            from potato_core.loading.plan.normalization import normalizer_for

            links = self._relative.links
            self.normalizer = normalizer_for(self.readers, self.listings, self.weights, columns, options, links)
        scaled = self.normalizer.scales[0] if self.normalizer else {}
        agreement.scale_apart(scaled if self.normalizer and len(self.normalizer.scales) > 1 else ())
        scaled_dtype = np.dtype(np.float32 if options.float_dtype is None else options.float_dtype)
        columns = [replace(s, dtype=scaled_dtype) if s.key in scaled and s.dtype.kind != "f" else s for s in columns]
        #: The keys of a batch's signals and cameras. `columns` is what is read for them.
        self.keys = [column.key for column in columns]
        self._keep(self._relative.as_read(columns))

    def scales_as_read(self, source: int) -> Mapping[str, Scale]:
        """The scales that apply to a source's rows before they are cut into windows."""
        return {key: scale for key, scale in self._scales(source).items() if key not in self._relative.dtypes}

    def finished(self, arrays: dict[str, Array], source: int) -> dict[str, Array]:
        """Samples of one source as they are delivered, from their `columns`."""
        return self._relative.finished(arrays, source, self._scales(source)) if self._relative.dtypes else arrays

    def _scales(self, source: int) -> Mapping[str, Scale]:
        scales = self.normalizer.scales if self.normalizer else [{}]
        return scales[source if len(scales) > 1 else 0]

    def narrowed_to(self, keys: Collection[str]) -> "LoaderSpec":
        """A copy with only the columns that are needed for these keys of a batch."""
        kept = {column.key: column for column in self.columns if column.key in keys or column.mask_key in keys}
        # Any field of a window can supply its padding mask. Signals come first, and are the cheapest.
        missing = set(keys) - {column.pad_key for column in kept.values()}
        for column in self.columns:
            if column.pad_key in missing:
                missing.remove(column.pad_key)
                kept[column.key] = column
        spec, needed = copy.copy(self), {*kept, *self._relative.states_for(kept)}
        spec._keep([column for column in self.columns if column.key in needed])
        return spec

    @property
    def sample_bytes(self) -> int:
        return 32 + sum(column.sample_bytes for column in self.columns)

    def digest(self) -> str:
        """A hash that identifies these sources, wherever they are stored."""
        # Here tasks are numbered by first use in the view, so that episodes outside it do not change the hash.
        numbers = {text: number for number, text in enumerate(self._texts)}
        digest = hashlib.sha256(json.dumps(self._texts).encode())
        for listing, reference in zip(self.listings, self.references, strict=True):
            digest.update(json.dumps([list(listing.ids), reference.digest]).encode())
            digest.update(np.stack([listing.lengths, listing.first_tasks(numbers)]).astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    def _keep(self, columns: list[BatchColumn]) -> None:
        self.columns = columns
        self.signals = [column for column in columns if not column.is_camera]
        self.cameras = [column for column in columns if column.is_camera]


def _resized(readers: tuple[Reader, ...], options: SampleOptions) -> list[Reader]:
    if options.resize is None:
        return list(readers)
    from potato_core.transforms.images.resize import Resized

    if not isinstance(options.resize, Mapping):
        return [Resized(reader, options.resize) for reader in readers]
    cameras = [[stream.name for stream in reader.schema().streams] for reader in readers]
    for name in options.resize:
        if not any(find(name, names, "camera") for names in cameras):
            choices = list(dict.fromkeys(one for names in cameras for one in names))
            raise FieldNotFoundError(f"resize= names {name!r}, which is no camera. {offer_names(name, choices)}")
    sizes = [{name: size for name, size in options.resize.items() if find(name, one, "camera")} for one in cameras]
    return [Resized(reader, size) if size else reader for reader, size in zip(readers, sizes, strict=True)]
