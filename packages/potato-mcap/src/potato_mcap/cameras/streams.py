"""A camera's messages as a stream. Images are read from their chunks on demand."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from potato_core.media import PacketFrames, PictureFrames
from potato_core.plugins import (
    Array,
    ArrayRows,
    CorruptDataError,
    Frames,
    IncompatibleError,
    Indices,
    PotatoWarning,
    RawFrames,
    Stream,
)
from potato_mcap.cameras.images import data_of, pixels_of
from potato_mcap.messages.decoder import MISFIT, UnreadableError
from potato_mcap.recording import Recording, malformed
from potato_mcap.table import TopicTable


class _CameraMessages:
    """The messages of one camera."""

    def __init__(self, recording: Recording, topic: str) -> None:
        self.recording, self.topic = recording, topic
        self.count, self.url = len(recording.topics[topic].places), recording.parts[0].url

    def describe(self, row: int) -> str:
        return f"message {row} on {self.topic} in {self.recording.parts[self.recording.part_of(self.topic, row)].url}"

    def data(self, rows: Indices) -> list[bytes]:
        found = {}
        for at, leaves in self.recording.messages(self.topic, rows):
            try:
                found[at] = data_of(leaves)
            except MISFIT as error:
                raise self.damaged(rows[at], error) from None
        return [found[at] for at in range(len(rows))]

    def damaged(self, row: int, error: Exception) -> CorruptDataError:
        return self.recording.parts[self.recording.part_of(self.topic, row)].damaged(malformed(self.topic, error))


class _ImageFileFrames(PictureFrames):
    """JPEG and PNG files. A standard decoder gives their true colours, even if the message labels them as BGR."""

    def __init__(self, messages: _CameraMessages, camera: Mapping[str, Any]) -> None:
        super().__init__(shape=tuple(camera["shape"]), dtype=camera["dtype"], upright=False)
        self._messages = messages

    def __len__(self) -> int:
        return self._messages.count

    @property
    def url(self) -> str:
        return self._messages.url

    def describe(self, index: int) -> str:
        return self._messages.describe(index)

    def read_files(self, indices: Indices) -> Sequence[bytes]:
        return self._messages.data(indices)


class _DecodedFrames(Frames):
    """Raw images and `compressedDepth`, which Potato decodes itself."""

    def __init__(self, messages: _CameraMessages, camera: Mapping[str, Any]) -> None:
        self._messages, self._camera = messages, camera

    def __len__(self) -> int:
        return self._messages.count

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return tuple(self._camera["shape"])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._camera["dtype"])

    @property
    def url(self) -> str:
        return self._messages.url

    def read_frame(self, index: int) -> Array:
        return next(self._images(np.array([index])))[1].copy()

    def read_into(self, indices: Indices, out: Array) -> None:
        for at, image in self._images(indices):
            out[at] = image

    def fetch(self, indices: Indices) -> Frames:
        images = np.empty((len(indices), *self.frame_shape), self.dtype)
        self.read_into(indices, images)
        return RawFrames(ArrayRows(images), self.url)

    def _images(self, rows: Indices) -> Iterator[tuple[int, Array]]:
        recording = self._messages.recording
        for at, leaves in recording.messages(self._messages.topic, rows):
            where = self._messages.describe(rows[at])
            try:
                image = pixels_of(leaves, recording.options.channel_order, where).values
            except (*MISFIT, UnreadableError) as error:
                raise self._messages.damaged(rows[at], error) from None
            if (image.shape, image.dtype) != (self.frame_shape, self.dtype):
                raise IncompatibleError(
                    f"{where} is {image.dtype} with shape {image.shape}, and the first is {self.dtype} with shape "
                    f"{self.frame_shape}. Leave the camera out with --drop."
                )
            yield at, image


class _VideoPacketFrames(PacketFrames):
    def __init__(self, messages: _CameraMessages, camera: Mapping[str, Any]) -> None:
        super().__init__(camera["codec"], camera["kinds"])
        self._messages = messages

    @property
    def url(self) -> str:
        return self._messages.url

    @property
    def key(self) -> Hashable:
        return self._messages.recording.key, self._messages.topic

    def describe(self, packet: int) -> str:
        return self._messages.describe(packet)

    def read_packets(self, packets: Indices) -> Sequence[bytes]:
        return self._messages.data(packets)


def make_stream(
    recording: Recording, topic: str, table: TopicTable, rows: Indices | None, seconds: Array, facts: Mapping[str, str]
) -> Stream:
    camera = table.camera
    assert camera is not None
    if lost := camera["metadata"].get("lost"):
        message = (
            f"{topic} in {recording.url} is read as it is: {lost}. Use the compressedDepth transport to record it."
        )
        warnings.warn(message, PotatoWarning, stacklevel=2)
    kind = {"file": _ImageFileFrames, "video": _VideoPacketFrames}.get(camera["storage"], _DecodedFrames)
    frames = kind(_CameraMessages(recording, topic), camera)
    return Stream(
        table.groups[0].name,
        frames if rows is None else frames.select(rows),
        modality=camera["modality"],
        unit=camera["unit"],
        timestamps=seconds,
        metadata={**facts, **camera["metadata"]},
    )
