"""Every difference between episodes that one dataset cannot hold, each with the option that settles it."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from potato_core.model.errors import IncompatibleError
from potato_core.model.naming import list_names
from potato_core.model.schema import SignalInfo, StreamInfo
from potato_core.ops.export.arranging import Layout
from potato_core.plugins.writing import VideoFacts

# A rate that is measured from timestamps can be another in every episode.
_MOST_VALUES_SHOWN = 12


class Difference(NamedTuple):
    subject: str
    #: Each value met, with the episodes that have it.
    values: Mapping[str, Sequence[str]]
    remedy: str

    def __str__(self) -> str:
        shown = islice(self.values.items(), _MOST_VALUES_SHOWN)
        lines = [f"  {self.subject}", *(f"    {value}: {list_names(dict.fromkeys(who), 4)}" for value, who in shown)]
        if len(self.values) > _MOST_VALUES_SHOWN:
            lines.append(f"    and {len(self.values) - _MOST_VALUES_SHOWN:,} more")
        return "\n".join([*lines, f"    Settle it with {self.remedy}."])


class Gate:
    """`holders` says, for each layout, which sources or episodes have it."""

    def __init__(self, layouts: Sequence[Layout], holders: Sequence[Sequence[str]], compares_videos: bool) -> None:
        self._layouts = layouts
        self._holders = holders
        self._compares_videos = compares_videos
        self._fields: list[dict[str, Any]] = [
            {info.name: info for infos in (layout.schema.signals, layout.schema.streams) for info in infos}
            for layout in layouts
        ]

    def differences(self) -> Iterator[Difference]:
        rates = [layout.fps for layout in self._layouts]
        yield from self._compare("frame rate", rates, f"--fps {min(rates):g}", "{:g} fps".format)
        for name in dict.fromkeys(name for fields in self._fields for name in fields):
            yield from self._field_differences(name)

    def shared_components(self) -> dict[str, tuple[str, ...]]:
        """The component names of the vectors that some layouts name and others do not."""
        signals = [info for layout in self._layouts for info in layout.schema.signals]
        unnamed = {info.name for info in signals if info.names is None}
        return {info.name: info.names for info in signals if info.names and info.name in unnamed}

    def _field_differences(self, name: str) -> Iterator[Difference]:
        infos = [fields.get(name) for fields in self._fields]
        # Options act before fields are arranged, so they take the sources' own names.
        stored = list(dict.fromkeys(filter(None, (layout.source_name(name) for layout in self._layouts))))
        drop = f"--drop {','.join(stored)}" if stored else "--action or --state, to choose what is joined, or --common"
        subject = name if stored in ([], [name]) else f"{name} (from {', '.join(stored)})"

        def compare(aspect: str, values: Sequence[Any], remedy: str, show: Callable[[Any], str] = str) -> Iterator[Any]:
            return self._compare(f"{subject}: {aspect}", values, remedy if stored else drop, show)

        def each(option: str, value: str) -> str:
            return " ".join(f"{option} {field}={value}" for field in stored)

        kinds = [{SignalInfo: "a signal", StreamInfo: "a camera"}.get(type(info), "absent") for info in infos]
        yield from compare("presence", kinds, f"{each('--rename', 'NAME')}, {drop} or --common")
        units = [None if info is None else info.unit or "not stated" for info in infos]
        yield from compare("unit", units, f"{each('--unit', 'UNIT')}, which relabels and does not convert")

        signals = [info if isinstance(info, SignalInfo) else None for info in infos]
        yield from compare("shape", [info.row_shape if info else None for info in signals], drop)
        dtypes = [info.dtype if info else None for info in signals]
        yield from compare("dtype", dtypes, each("--cast", wide) if (wide := _widest(dtypes)) else drop)
        names = [info.names if info else None for info in signals]
        if len({len(one) for one in names if one}) == 1:
            aspect = "order of components" if len({frozenset(one) for one in names if one}) == 1 else "component names"
            yield from compare(aspect, names, each("--components", ",".join(next(filter(None, names)))), ", ".join)

        streams = [info if isinstance(info, StreamInfo) else None for info in infos]
        shapes = [info.frame_shape if info else None for info in streams]
        sizes = [info and (_size(info.frame_shape) if info.frame_shape else "varying") for info in streams]
        yield from compare("size", sizes, each("--resize", _size(min(filter(None, shapes), default=(480, 640, 3)))))
        yield from compare("channels", [shape and shape[2] for shape in shapes], drop)
        yield from compare("pixel type", [info.dtype if info else None for info in streams], drop)
        if self._compares_videos:
            encodings = [layout.encodings.get(name) for layout in self._layouts]
            videos = [one if isinstance(one, VideoFacts) else None for one in encodings]
            recode = "--codec, which encodes it afresh"
            yield from compare("pixel format in the files", [video and video.pixel_format for video in videos], recode)
            # Where the datasets' own rates differ, that is the difference to settle.
            if len({layout.fps for layout in self._layouts}) == 1:
                rates = [video and video.fps and round(video.fps, 1) for video in videos]
                yield from compare("rate in the files", rates, f"{recode} at the dataset's rate", "{:g} fps".format)

    def _compare(
        self, subject: str, values: Sequence[Hashable], remedy: str, show: Callable[[Any], str]
    ) -> Iterator[Difference]:
        """`values` has one entry for each layout, with None where the aspect does not apply."""
        holders: dict[Hashable, list[str]] = {}
        for value, who in zip(values, self._holders, strict=True):
            if value is not None:
                holders.setdefault(value, []).extend(who)
        if len(holders) > 1:
            yield Difference(subject, {show(value): who for value, who in holders.items()}, remedy)


def robot_type_differences(robot_types: Mapping[str, Any]) -> Iterator[Difference]:
    holders: dict[str, list[str]] = {}
    for url, robot_type in robot_types.items():
        holders.setdefault(str(robot_type or "not stated"), []).append(url)
    if len(holders) > 1:
        yield Difference("robot type", holders, "--robot-type NAME")


def refuse(differences: Sequence[Difference]) -> None:
    if differences:
        count = "1 difference keeps" if len(differences) == 1 else f"{len(differences)} differences keep"
        heading = f"{count} these episodes from forming one dataset. Nothing was written."
        raise IncompatibleError("\n".join([heading, *map(str, differences)]))


def _size(shape: tuple[int, int, int]) -> str:
    return f"{shape[1]}x{shape[0]}"


def _widest(dtypes: Sequence[str | None]) -> str | None:
    present = [dtype for dtype in dtypes if dtype]
    return None if not present or {"text", "bytes"} & set(present) else np.result_type(*present).name
