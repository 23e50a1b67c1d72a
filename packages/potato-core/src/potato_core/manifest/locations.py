"""Finding a manifest's files and folders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from potato_core.manifest.entry import Entry
from potato_core.model.errors import CorruptDataError
from potato_core.storage import Source
from potato_core.storage.caches import MemoryCache

EPISODE_FILE = "episode.json"
DATASET_FILE = "dataset.json"
#: Where, in an episode's folder, Potato writes its arrays and images.
WRITTEN_FOLDERS = ("signals", "streams", "extras")
#: While an export replaces a dataset's files one by one, this `dataset.json` stops any format from opening the folder.
BEING_REPLACED = {"manifest_version": 0, "episodes": "being replaced by potato export"}
# Each folder that detection looks into costs a request, even for a dataset of another format.
_MAX_PROBES = 32
_SHARED_FOLDERS = ("data", "images", "meta", "videos")
# The part of a folder's name that differs between episodes: a UUID, a hash or a number.
_SERIAL = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z])[0-9a-f]{7,}(?![a-z])|[0-9]+", re.IGNORECASE)
_documents = MemoryCache[tuple[Any, int]]("manifest documents", 32 << 20, weigh=lambda document: document[1])


def load(file: Source) -> Any:
    """A file's parsed JSON, cached so that detection and reading parse it once. Callers must not change it."""
    stat = file.stat()
    if stat is None or not stat.version:
        return _read(file)
    return _documents.get(file.key, lambda: (_read(file), max(stat.size, 16 << 10)))[0]


def _read(file: Source) -> Any:
    if (document := file.read_json()) == BEING_REPLACED:
        raise CorruptDataError(
            f"{file.parent.url} is being replaced by an export. If that has stopped, run the same command again."
        )
    return document


def is_episode_file(file: Source) -> bool:
    """Whether a manifest is named `episode.json`, in which case its folder is the episode."""
    return file.name.lower() == EPISODE_FILE


def is_episode(document: Any) -> bool:
    return isinstance(document, dict) and ("series" in document or "streams" in document)


def is_listing(document: Any) -> bool:
    if not isinstance(document, dict) or is_episode(document):
        return False
    episodes = document.get("episodes")
    if "manifest_version" in document or not isinstance(episodes, list):
        return "manifest_version" in document
    return all(isinstance(one, str) or (isinstance(one, dict) and "path" in one) for one in episodes[:1])


def listed_paths(rows: Iterable[Any]) -> list[Any]:
    """What each row of a listing gives as its path, unchecked. A row is an object, or just the path."""
    return [row.get("path") if isinstance(row, dict) else row for row in rows]


def find(folder: Source, name: str) -> Source | None:
    """The file of this name, in any case."""
    entries = folder.list()
    if entries is None:
        return folder / name if folder.is_file(name) else None
    found = [entry for entry in entries if entry.name.lower() == name]
    return max(found, key=lambda entry: entry.name == name, default=None)


def own_file(folder: Source) -> Source | None:
    """A folder's `episode.json`, or else its `dataset.json`. The folder is listed only to find another spelling."""
    exact = (folder / name for name in (EPISODE_FILE, DATASET_FILE) if folder.is_file(name))
    return next(exact, None) or find(folder, EPISODE_FILE) or find(folder, DATASET_FILE)


def manifest_at(place: Source) -> Source:
    """The manifest of an episode that is named by its folder or its file. It need not exist."""
    if place.name.lower().endswith(".json") and place.is_file():
        return place
    if place.is_file(EPISODE_FILE):
        return place / EPISODE_FILE
    return place if place.is_file() else find(place, EPISODE_FILE) or place / EPISODE_FILE


def episode_folders(root: Source) -> list[str]:
    """The folders that hold a manifest, plus similarly named ones, which count as episodes that have lost theirs."""
    kept = {
        folder.name
        for group in _folders_by_pattern(root)
        if any(find(folder, EPISODE_FILE) for folder in group)
        for folder in group
    }
    return [entry.name for entry in root.list() or () if entry.name in kept]


def sample_manifests(root: Source) -> Iterator[Source]:
    """The manifests in a few of the folders below `root`, taken from each name pattern in turn."""
    folders = (folder for folder in chain.from_iterable(zip_longest(*_folders_by_pattern(root))) if folder is not None)
    for folder in islice((folder for folder in folders if folder.name not in _SHARED_FOLDERS), _MAX_PROBES):
        if (file := find(folder, EPISODE_FILE)) is not None:
            yield file


def refuse_if_unfinished(manifest: Entry, root: Source) -> None:
    """In a folder without `dataset.json`, raise for an export's manifest, or a partial export would look complete."""
    if manifest.flag("needs_dataset_json"):
        raise CorruptDataError(
            f"{root.url} has no {DATASET_FILE}, and {manifest.file.url} says that it needs one, so the folder was not "
            f"finished or not copied whole. Finish the export or the copy. To take the episodes that are there, "
            f"add a {DATASET_FILE} that holds {{}}."
        )


def _folders_by_pattern(root: Source) -> list[list[Source]]:
    """The folders in `root`, grouped by their names with the serial numbers left out."""
    groups = defaultdict(list)
    for entry in root.list() or ():
        # A broken symlink is neither a file nor a folder, but may be an episode.
        if entry.is_dir() or (entry.is_local and not entry.exists()):
            groups[_SERIAL.sub("0", entry.name)].append(entry)
    return list(groups.values())
