"""Converting images to a dtype that the output format can store: losslessly if possible, else as `--cast` says."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from potato_core.dataset import Dataset
from potato_core.model.episode import Episode
from potato_core.model.errors import DAMAGE, IncompatibleError, OptionError
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array, Indices
from potato_core.model.naming import fits_any_field, match_field
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, StreamInfo
from potato_core.model.stream import Modality, Stream
from potato_core.ops.export.changes import Changes
from potato_core.transforms.field_names import as_names
from potato_core.transforms.images.base import ChangedFrames, ImageView

# A conversion is chosen from a sample of this size. Every other frame is checked as it is converted.
_SAMPLED_BYTES, _SAMPLED_EPISODES = 64 << 20, 16
_LABELS = re.compile(r"mask|seg|label", re.IGNORECASE)
_CAST = re.compile(r"(u?int(?:8|16|32|64)|float(?:16|32|64))(?::(-?[0-9]+\.?[0-9]*):(-?[0-9]+\.?[0-9]*))?")


class Conversion(NamedTuple):
    dtype: str
    #: The values that become 0 and 255. None keeps the values.
    levels: tuple[float, float] | None = None
    #: Whether the user has allowed values to be rounded, and to be clipped to `levels`.
    rounds: bool = False
    clips: bool = False

    @np.errstate(all="ignore")
    def applied(self, pixels: Array) -> Array | None:
        """The converted pixels, or None if a value would change by more than is allowed."""
        values, tolerance = pixels, 0.0
        if self.levels is not None:
            low, high = self.levels
            values = (pixels.astype(np.float32) - low) * (255 / (high - low))
            values = values.clip(0, 255) if self.clips else values
            # Allow for the rounding in a float that was made by dividing a level by 255.
            tolerance = 0.25 if pixels.dtype == np.float16 else 1e-3
        if np.dtype(self.dtype).kind == "f":
            result = values.astype(self.dtype)
            is_kept = np.isfinite(result) == np.isfinite(values) if self.rounds else result == values
            return result if (is_kept | np.isnan(values)).all() else None
        whole, limits = np.rint(values) if values.dtype.kind == "f" else values, np.iinfo(self.dtype)
        if not limits.min <= whole.min(initial=0).item() <= whole.max(initial=0).item() <= limits.max:
            return None
        is_kept = self.rounds or whole is values or np.abs(whole - values).max(initial=0) <= tolerance
        return whole.astype(self.dtype) if is_kept else None


class ConvertedImages(ImageView):
    def __init__(self, parent: Reader, conversions: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(parent, list(conversions))
        self._conversions = {name: Conversion(**fields) for name, fields in conversions.items()}

    def frames_of(self, stream: Stream) -> Frames:
        conversion = self._conversions[stream.name]
        is_done = stream.dtype == conversion.dtype and not conversion.clips
        return stream.frames if is_done else _ConvertedFrames(stream.frames, conversion, stream.name)

    def apply(self, episode: Episode) -> Episode:
        episode = super().apply(episode)
        streams = [
            one.replace(modality=self._described(StreamInfo.of(one)).modality) if name in self._conversions else one
            for name, one in episode.streams.items()
        ]
        return episode.replace(streams=streams)

    def schema(self) -> Schema:
        schema = self.parent.schema()
        return dataclasses.replace(schema, streams=tuple(map(self._described, schema.streams)))

    def change(self) -> Mapping[str, Any]:
        return {"convert_pictures": {name: one._asdict() for name, one in self._conversions.items()}}

    def _described(self, info: StreamInfo) -> StreamInfo:
        if info.name not in self._conversions or info.frame_shape is None:
            return info
        dtype = self._conversions[info.name].dtype
        is_colour = (dtype, info.frame_shape[2]) == ("uint8", 3) and _is_brightness(info)
        modality: Modality = "color" if is_colour else "depth" if info.modality == "depth" else "other"
        return dataclasses.replace(info, dtype=dtype, modality=modality)


class _ConvertedFrames(ChangedFrames):
    def __init__(self, frames: Frames, conversion: Conversion, name: str) -> None:
        super().__init__(frames)
        self._conversion = conversion
        self._name = name

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._conversion.dtype)

    @property
    def encoding(self) -> str:
        return "raw"

    def changed(self, image: Array) -> Array:
        if (result := self._conversion.applied(image)) is None:
            raise _refusal(self._name, self.url, image, self._conversion.dtype)
        return result

    def read_into(self, indices: Indices, out: Array) -> None:
        originals = np.empty(out.shape, self._frames.dtype)
        self._frames.read_into(indices, originals)
        for place, image in enumerate(originals):
            out[place] = self.changed(image)


def with_storable_images(
    sources: Sequence[Dataset], changes: Changes, stored: Mapping[int, Sequence[str]]
) -> tuple[list[Dataset], Changes]:
    """Convert the sources' cameras. Returns them with `changes`, minus the camera casts that were applied here.

    `stored` is the writer's `image_dtypes`. This must come before other changes, since a resize would blend the
    values and spoil a lossless conversion.
    """
    converted, done = [], set[str]()
    for source in sources:
        schema = source.schema if stored or changes.cast else Schema()
        cameras, signals = {info.name: info for info in schema.streams}, [info.name for info in schema.signals]
        named = [key for key in changes.cast if fits_any_field(key, cameras) and not fits_any_field(key, signals)]
        casts = {match_field(key, cameras, "camera"): str(changes.cast[key]) for key in named}
        done.update(named)
        conversions = {}
        for name, info in cameras.items():
            if info.frame_shape is None or 0 in info.frame_shape or not _is_exported(name, changes):
                continue
            if name in casts:
                conversions[name] = _as_given(source, info, casts[name])._asdict()
            elif (dtypes := stored.get(info.frame_shape[2])) and info.dtype not in dtypes:
                conversions[name] = _exact(source, info, dtypes)._asdict()
        view = ConvertedImages(source.reader, conversions)
        converted.append(Dataset(view, source.format, source.url) if conversions else source)
    return converted, dataclasses.replace(changes, cast={k: v for k, v in changes.cast.items() if k not in done})


def _is_exported(name: str, changes: Changes) -> bool:
    is_dropped = any(fits_any_field(one, [name]) for one in as_names(changes.drop))
    is_chosen = changes.cameras is None or any(fits_any_field(one, [name]) for one in as_names(changes.cameras))
    return is_chosen and not is_dropped


def _is_brightness(info: StreamInfo) -> bool:
    """Whether the pixel values are brightness, which may be rescaled. Depths and labels never are."""
    return info.modality != "depth" and not _LABELS.search(info.name)


def _candidates(info: StreamInfo, dtype: str, rounds: bool) -> list[Conversion]:
    plain = Conversion(dtype, None, rounds)
    if dtype != "uint8" or not _is_brightness(info):
        return [plain]
    if np.dtype(info.dtype).kind == "f":
        return [Conversion(dtype, (0, 1), rounds), plain, Conversion(dtype, (-1, 1), rounds)]
    return [plain, Conversion(dtype, (0, 65535), rounds)]


def _exact(source: Dataset, info: StreamInfo, dtypes: Sequence[str]) -> Conversion:
    is_float = np.dtype(info.dtype).kind == "f"
    # Prefer a wider dtype to uint8, since frames outside the sample might not fit it.
    fitting = [one for one in dtypes if (np.dtype(one).kind == "f") == is_float and one != "uint8"] or list(dtypes)
    candidates = [one for dtype in fitting for one in _candidates(info, dtype, rounds=False)]
    return _first_fitting(source, info.name, candidates)


def _as_given(source: Dataset, info: StreamInfo, text: str) -> Conversion:
    found = _CAST.fullmatch(text)
    if found is None or (found[2] and (found[1] != "uint8" or float(found[2]) >= float(found[3]))):
        raise OptionError(
            f"{info.name} cannot be cast to {text!r}. Give a dtype such as float32, "
            "or uint8:LOW:HIGH with the values that become 0 and 255."
        )
    if found[2]:
        return Conversion("uint8", (float(found[2]), float(found[3])), rounds=True, clips=True)
    if found[1] == info.dtype:
        return Conversion(found[1])
    return _first_fitting(source, info.name, _candidates(info, found[1], rounds=True))


def _first_fitting(source: Dataset, name: str, candidates: list[Conversion]) -> Conversion:
    dtype = candidates[-1].dtype
    for image in _sample(source.reader, name):
        if not (candidates := [one for one in candidates if one.applied(image) is not None]):
            raise _refusal(name, source.url, image, dtype)
    return candidates[0]


def _sample(reader: Reader, name: str) -> Iterator[Array]:
    positions = _spread(len(reader), _SAMPLED_EPISODES)
    for position in positions:
        # Planning reports a damaged episode, or leaves it out.
        with contextlib.suppress(*DAMAGE):
            if (stream := reader.episode(position).streams.get(name)) is not None:
                frame_bytes = math.prod(stream.shape[1:]) * stream.dtype.itemsize
                yield from stream[_spread(len(stream), max(2, _SAMPLED_BYTES // len(positions) // frame_bytes))]


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _refusal(name: str, url: str | None, image: Array, dtype: str) -> IncompatibleError:
    if dtype == "uint8":
        remedy = f"Round them with --cast {name}=uint8, or give the values of black and white as uint8:LOW:HIGH"
    else:
        remedy = f"Choose a dtype with --cast {name}={'int32' if dtype == 'uint16' else 'float32'}, which may round"
    return IncompatibleError(
        f"{name}{f' of {url}' if url else ''} has {image.dtype} values from {image.min():g} to {image.max():g}, "
        f"which {dtype} images cannot hold exactly. {remedy}. Or keep them as arrays that only Potato reads with "
        f"--cast {name}={image.dtype}, or leave them out with --drop {name}."
    )
