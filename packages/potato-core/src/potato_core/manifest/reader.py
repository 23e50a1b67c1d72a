"""The readers of one manifest, and of a folder of them."""

import contextlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from potato_core.manifest import locations
from potato_core.manifest.entry import Entry
from potato_core.manifest.episodes import read_episode
from potato_core.manifest.files import linked_files
from potato_core.manifest.listing import Listing
from potato_core.model.episode import Episode
from potato_core.model.errors import (
    UNREADABLE,
    UNUSABLE,
    IncompatibleError,
    SourceNotFoundError,
)
from potato_core.model.naming import list_names
from potato_core.model.reader import Inference, Reader
from potato_core.model.runtime.progress import tracked
from potato_core.model.schema import Summary
from potato_core.storage import Source
from potato_core.storage.concurrency import concurrently

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules

_MANIFESTS_AT_ONCE = 256


def open_manifests(source: Source, is_confirmed: bool, needs_action: bool) -> Reader:
    if source.is_file():
        return ManifestReader(source)
    file = locations.own_file(source)
    if file is not None and locations.is_episode_file(file):
        return ManifestReader(file)
    reader = ManifestFolderReader(source, file, is_confirmed, needs_action)
    if file is None and not len(reader):
        raise SourceNotFoundError(
            f"{source.url} has no {locations.EPISODE_FILE}, in itself or in its folders, and no "
            f"{locations.DATASET_FILE}. Check the path."
        )
    return reader


class ManifestReader(Reader):
    def __init__(self, file: Source) -> None:
        self._file = file
        manifest = Entry(file, locations.load(file))
        name = (file.parent.name or "episode") if locations.is_episode_file(file) else posixpath.splitext(file.name)[0]
        self._episode = read_episode(manifest, manifest.key("episode_id") or name)

    def __len__(self) -> int:
        return 1

    def episode(self, position: int) -> Episode:
        return self._episode

    def files(self, positions: Sequence[int]) -> Iterator[Source]:
        return linked_files(Entry(self._file, locations.load(self._file)))


class ManifestFolderReader(Reader):
    """Ids come from `dataset.json`, or else from each manifest, or else from the name of the episode's folder."""

    def __init__(
        self,
        root: Source,
        listing_file: Source | None,
        is_confirmed: bool,
        needs_action: bool,
        listing: Listing | None = None,
    ) -> None:
        self._root = root
        self._is_confirmed = is_confirmed
        self._needs_action = needs_action
        self._listing_file = listing_file
        self._listing = Listing(root, listing_file) if listing is None else listing
        self._found_ids: dict[int, str] = {}
        self._owners: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._listing)

    def episode(self, position: int) -> Episode:
        manifest = self._manifest(position)
        if self._listing_file is None:
            locations.refuse_if_unfinished(manifest, self._root)
        episode = read_episode(manifest, self._id(position, manifest))
        listed, stated = self._listing.summary(position).num_frames, manifest.whole("num_frames")
        if listed is not None and stated not in (None, listed):
            raise manifest.fault(
                f"has {stated} frames, and {locations.DATASET_FILE} lists {listed}", "Correct one of them."
            )
        return episode

    def episode_ids(self) -> Sequence[str]:
        return list(self._find_ids(len(self)).values()) if self._listing.ids is None else self._listing.ids

    def episode_by_key(self, key: str | int | None) -> Episode:
        position = self._positions.get(str(key)) if key is not None and self._listing.ids is None else None
        if position is not None and self._stated_id(position) == str(key):
            return self.episode(position)
        return super().episode_by_key(key)

    def splits(self) -> Mapping[str, Sequence[int]]:
        return self._listing.splits(self.episode_ids()) if self._listing.has_splits else {}

    def metadata(self) -> Mapping[str, Any]:
        return self._listing.metadata()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        for position in tracked(positions, "Listing episodes"):
            try:
                summary = self._listing.summary(position)
                if scan or summary.num_frames is None or summary.instruction is None:
                    summary = Summary.of(self.episode(position))
            except UNUSABLE as error:
                summary = Summary(problem=str(error))
            yield summary

    def files(self, positions: Sequence[int]) -> Iterator[Source]:
        """The dataset's files. For an episode that is not at `positions`, only its folder is given."""
        yield self._root / locations.EPISODE_FILE
        yield self._listing_file or self._root / locations.DATASET_FILE
        wanted = set(positions)

        def of_episode(position: int) -> list[Source]:
            with contextlib.suppress(*UNREADABLE):
                if self._listing.takes is not None:
                    return list(linked_files(self._manifest(position)))
                place = self._root / self._listing.paths[position]
                if position not in wanted:
                    return [place] if place != self._root else []
                manifest = locations.manifest_at(place)
                with contextlib.suppress(*UNREADABLE):
                    return list(linked_files(Entry(manifest, locations.load(manifest))))
                # A damaged manifest cannot list its files. Give only the folders that Potato writes, since the rest may
                # be the user's.
                return [manifest, *(place / name for name in locations.WRITTEN_FOLDERS)]
            return []

        for start in range(0, len(self), _MANIFESTS_AT_ONCE):
            batch = range(len(self))[start : start + _MANIFESTS_AT_ONCE]
            for found in map(of_episode, batch) if self._root.is_local else concurrently(of_episode, batch):
                yield from found

    def skipped(self, positions: Sequence[int]) -> Iterator[tuple[Source, str]]:
        """The columns and arrays that a description of takes does not name."""
        if (takes := self._listing.takes) is not None:
            from potato_core.manifest.unread import unread_parts

            found = unread_parts(takes, [self._listing.paths[position] for position in positions])
            yield from ((self._root, f"{part} of {list_names(own, 3)}") for part, own in found.items())

    def inferences(self) -> Sequence[Inference]:
        found = [Inference("guess", guess, "") for guess in self._guesses]
        if self._listing.takes and self._needs_action and all(one.role != "action" for one in self.schema().signals):
            found.append(Inference("action", None, "--option action="))
        return found

    def require_confirmed(self) -> None:
        if self._guesses:
            listed = "".join(f"\n  {guess}" for guess in self._guesses)
            raise IncompatibleError(
                f"{self._root.url} has guesses that nobody has confirmed:{listed}\nIf they are right, give --option "
                f'confirm=true. Or correct "episode" in {locations.DATASET_FILE}, and remove its "confirm".'
            )

    @property
    def _guesses(self) -> list[str]:
        return [] if self._is_confirmed else self._listing.guesses

    def rules(self) -> "Rules":
        from potato_core.manifest.check import ManifestRules, TakesRules

        if self._listing_file is None or self._listing.takes is None:
            return ManifestRules()
        return TakesRules(self._listing_file.url, self._guesses, self._root, self._listing.takes, self._listing.paths)

    def _manifest(self, position: int) -> Entry:
        if self._listing.takes is not None:
            return self._listing.takes.manifest(self._listing.paths[position])
        file = locations.manifest_at(self._root / self._listing.paths[position])
        return Entry(file, locations.load(file))

    def _id(self, position: int, manifest: Entry) -> str:
        if self._listing.ids is not None:
            return self._listing.ids[position]
        path = self._listing.paths[position]
        # An episode whose id is its folder's name always keeps it, so the other manifests need not be read.
        return path if manifest.key("episode_id") in (None, "", path) else self._find_ids(position + 1)[position]

    def _stated_id(self, position: int) -> str:
        try:
            return self._manifest(position).key("episode_id") or self._listing.paths[position]
        except UNREADABLE:
            return self._listing.paths[position]

    def _find_ids(self, stop: int) -> Mapping[int, str]:
        """The ids of at least the first `stop` episodes. A duplicate id is prefixed with its folder's name."""
        # No lock, which a fork could inherit while it is held. Racing threads find the same ids in the same order.
        for position in tracked(range(len(self._found_ids), stop), "Reading episode ids"):
            path, episode_id = self._listing.paths[position], self._stated_id(position)
            while episode_id != path and (
                self._is_a_folders_own(episode_id) or self._owners.setdefault(episode_id, position) != position
            ):
                episode_id = f"{path}/{episode_id}"
            self._found_ids[position] = episode_id
        return self._found_ids

    def _is_a_folders_own(self, episode_id: str) -> bool:
        return episode_id in self._positions and self._stated_id(self._positions[episode_id]) == episode_id

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {path: position for position, path in enumerate(self._listing.paths)}

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle the list of takes, so that a worker sees the same ones even if more have been recorded since.
        listing = self._listing.takes and self._listing
        return ManifestFolderReader, (self._root, self._listing_file, self._is_confirmed, self._needs_action, listing)
