"""An episode's length and instructions. Listing and building both get them here, so that they agree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from potato_core.plugins import (
    UNREADABLE,
    UNUSABLE,
    Limit,
    OptionError,
    Stream,
    list_names,
    vocabulary,
)
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import first_text
from potato_hdf5.container.errors import reading
from potato_hdf5.container.nodes import Node
from potato_hdf5.episodes.image_detection import holds_encoded_images, raw_frames, stacked_cameras
from potato_hdf5.episodes.numbered_images import NumberedImages, numbered_images
from potato_hdf5.episodes.settings import Setting, instructions_among, read_settings, text_of
from potato_hdf5.layouts import Hdf5Layout
from potato_hdf5.notes import NOTES, read_notes

_DEEPEST_CAMERA, _MAX_CAMERAS = 4, 64


class Outline:
    """An episode's length and instructions, found by opening as few of its datasets as possible.

    `shared` gives the settings of the groups above the episode.
    """

    def __init__(self, group: Node, layout: Hdf5Layout, shared: Callable[[], Sequence[Setting]]) -> None:
        self.group = group
        group.keep_groups_open()
        self.layout = layout
        self._shared = shared
        #: The path of the dataset that `rows` was taken from.
        self.reference: str | None = None
        #: The actions' row count or, without actions, the commonest one. Counts in attributes are often out of date.
        self.rows = self._count_rows()
        Limit.FRAMES.check(self.rows, f"{group.path} of {group.source.url}")

    def _count_rows(self) -> int:
        self.reference = self.layout.usual_reference
        if self.reference and (count := self.group.row_count(self.reference)) is not None:
            return count
        if isinstance(noted := (read_notes(self.group) or {}).get("num_frames"), int):
            return max(noted, 0)
        self.reference = self.layout.find_reference(self.group)
        if (wanted := self.layout.options.length_key) and not vocabulary.fits(self.reference or "", wanted):
            raise OptionError(
                f"length_key is {wanted!r}, and {self.group.path} of {self.group.source.url} has no such array. "
                f"It holds {list_names(self._names)}."
            )
        return node.shape[0] if self.reference and (node := self.group.get(self.reference)) else 0

    @cached_property
    def num_frames(self) -> int:
        """`rows`, minus one if a camera stopped just before the recorder and so lacks the last frame."""
        if self.rows <= 2 or self._is_noted or self.layout.options.length_key:
            return self.rows
        is_short = any(count == self.rows - 1 for _, count in self.side_cameras)
        return self.rows - (is_short or bool(self.short_cameras))

    @cached_property
    def short_cameras(self) -> list[str]:
        if self.layout.grouping.is_single:
            found = self._arrays(self.group, "", self.rows - 1)
            return [path for path, node in found if self._is_short_camera(path, node)]
        short = []
        for path in self._usual_cameras():
            with suppress(*UNREADABLE):
                if self.group.row_count(path) in (None, self.rows - 1) and (node := self._array(path)):
                    short += [path] * self._is_short_camera(path, node)
        return short

    def numbered_images(self, prefix: str, group: Node) -> dict[str, NumberedImages]:
        is_kept_as_stored = self._is_noted or self.layout.is_extra(prefix.removesuffix("/"))
        return {} if is_kept_as_stored else numbered_images(prefix, group, self.rows)

    def _array(self, path: str) -> Node | None:
        """What `_arrays` gives for this path."""
        if (node := self.group.get(path)) is not None and not node.is_group:
            return node
        above = path if node else path.rpartition("/")[0]
        group = self.group.get(above)
        return group and self.numbered_images(f"{above}/".lstrip("/"), group).get(path)

    def _usual_cameras(self) -> list[str]:
        """The cameras whose length to check, taken from the first episode.

        A simulator does not drop frames at random, so there only the cameras that are short in that episode count.
        """
        layout = self.layout
        if layout.usual_cameras is None:
            try:
                first = Outline(layout.first_group() or self.group, layout, self._shared)
            except UNUSABLE:
                first = self
            found = first._arrays(first.group, "", first.rows - 1 if layout.is_simulated else None)
            is_wanted = first._is_short_camera if layout.is_simulated else first._is_camera
            layout.usual_cameras = [path for path, node in found if is_wanted(path, node)]
        return layout.usual_cameras

    def _arrays(self, group: Node, prefix: str, count: int | None) -> Iterator[tuple[str, Node]]:
        """The datasets that may be cameras, by their names. With a `count`, those of another length may be left out."""
        yield from (numbered := self.numbered_images(prefix, group)).items()
        taken = {name for camera in numbered.values() for name in camera.members}
        paths = filter(vocabulary.may_be_image, (prefix + name for name in group.names() if name not in taken))
        for path in sorted(paths, key=lambda path: not vocabulary.names_image(path))[:_MAX_CAMERAS]:
            with suppress(*UNREADABLE):
                name = path[len(prefix) :]
                if self.layout.is_extra(path) or (count and group.quick_row_count(name) not in (None, count)):
                    continue
                if (node := group.get(name)) is None:
                    continue
                if not node.is_group:
                    yield path, node
                elif path.count("/") < _DEEPEST_CAMERA:
                    yield from self._arrays(node, f"{path}/", count)

    def _is_short_camera(self, path: str, node: Node) -> bool:
        try:
            if isinstance(node, NumberedImages):
                # Its images' numbers show whether the missing frame is the last one.
                return node.shape[0] == self.rows - 1 and node.is_gapless
            return node.shape[:1] == (self.rows - 1,) and self._is_camera(path, node)
        except UNREADABLE:
            return False

    def _is_camera(self, path: str, node: Node) -> bool:
        with suppress(*UNREADABLE):
            if node.shape:
                rows = dataset_rows(node)
                is_stack = self.layout.is_inferred and bool(stacked_cameras(path, rows))
                return is_stack or holds_encoded_images(path, rows) or raw_frames(path, rows) is not None
        return False

    @cached_property
    def side_cameras(self) -> list[tuple[Stream, int | None]]:
        """The cameras in other files, each with its frame count, which is None if it is damaged."""
        counted = [(camera, _length(camera)) for camera in self.layout.side_cameras(self.group)]
        # In an inferred layout, a nearby video counts as the recording's only if its length matches.
        is_sure = not self.layout.is_inferred
        return [(camera, count) for camera, count in counted if is_sure or (count and abs(count - self.rows) <= 1)]

    @cached_property
    def own_settings(self) -> list[Setting]:
        if self._is_noted:
            return []
        options = self.layout.options
        is_skipped = not options.instruction_key and (self.layout.is_simulated or self._is_like_plain_first)
        names = [] if is_skipped else self._names
        return list(read_settings(self.group, names, options, self.reference))

    @property
    def _is_like_plain_first(self) -> bool:
        """Whether searching this episode's datasets for settings can be skipped.

        It can if the layout is a named one, the first episode has no settings in datasets, and this episode has the
        same number of members.
        """
        layout = self.layout
        if layout.is_inferred or not layout.grouping.has_groups:
            return False
        if layout.usual_members is None:
            members = -1
            with suppress(*UNUSABLE):
                if first := layout.first_group():
                    found = read_settings(first, first.names(), layout.options, self.reference)
                    members = -1 if any(one.is_dataset or "/" in one.path for one in found) else len(first.names())
            layout.usual_members = members
        with reading(self.group.source, self.group.path):
            return self.group.id.get_num_objs() == layout.usual_members

    @cached_property
    def settings(self) -> list[Setting]:
        return [*self.own_settings, *self._shared()]

    @cached_property
    def instruction(self) -> tuple[str, str | None, list[str] | None]:
        """The first instruction, where it was found, and each frame's instruction if they differ."""
        options = self.layout.options
        own = next(iter(instructions_among(self.own_settings, options)), None)
        found = text_of(own.value) if own else ""
        text = self.layout.instruction(self.group, found) if options.instruction_key is None else found
        if own is not None and text == found:
            is_per_frame = own.is_dataset and isinstance(own.value, list) and len(own.value) == self.rows
            texts = list(map(first_text, own.value[: self.num_frames])) if is_per_frame else []
            return text, own.place, texts if len(set(texts)) > 1 else None
        if text or self._is_noted:
            return text, f"where {self.layout.name} keeps it" if text else None, None
        shared = next(iter(instructions_among(self._shared(), options)), None)
        return (text_of(shared.value), shared.place, None) if shared else ("", None, None)

    @cached_property
    def _names(self) -> list[str]:
        return self.group.names()

    @property
    def _is_noted(self) -> bool:
        """Whether Potato wrote the episode, so that nothing about it needs inferring."""
        return NOTES in self.group.attribute_names


def _length(camera: Stream) -> int | None:
    try:
        return len(camera)
    except UNREADABLE:
        return None
