"""The `dataset.json` for a folder of takes."""

import json
from contextlib import suppress
from typing import Any

from potato_core.manifest.entry import LATEST_VERSION, Entry
from potato_core.manifest.episodes import read_episode
from potato_core.manifest.init.contents import Content, read_contents
from potato_core.manifest.init.episode import describe_episode
from potato_core.manifest.init.layout import FolderLayout, find_layout
from potato_core.manifest.init.rates import settle_rates
from potato_core.manifest.init.recordings import find_recordings, kind_of
from potato_core.manifest.locations import DATASET_FILE
from potato_core.manifest.takes import Takes
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE, PotatoError, UnknownFormatError
from potato_core.model.naming import list_names, natural_key
from potato_core.storage import Source

_TAKES_SAMPLED = 8


def describe_folder(root: Source) -> dict[str, Any]:
    """The content of `dataset.json`, with its guesses listed under `confirm`. Nothing is written."""
    paths, file = find_recordings(root), root / DATASET_FILE
    layout = _require_layout(root, paths)
    contents = _contents_of_a_take(root, layout)
    guesses: list[str] = []
    episode = describe_episode(contents, guesses)
    document: dict[str, Any] = {"manifest_version": LATEST_VERSION, "confirm": guesses, "episode": episode}
    column = next((one.entry["columns"] for one in contents if one.kind == "episodes"), None)
    if column is not None:
        document["episode_column"] = column
        guesses.append(f"Each value of the column {column!r} is an episode.")
    takes = Takes(root, Entry(file, document))
    ids = takes.ids
    # Without a column, a take's id is its name in the layout.
    names = {take: take if column is None else take.rpartition("/")[0] for take in ids}
    if strays := [take for take in ids if names[take] not in layout.takes and "" not in layout.takes]:
        document["exclude"] = strays
        guesses.append(f'These are not takes, so they are under "exclude": {list_names(strays, 5)}.')
        ids = [take for take in ids if take not in strays]
    settle_rates(episode, _sample(takes, ids), guesses)
    guesses.insert(0, f"The takes, {len(ids):,} so far, are: {list_names(ids, 5)}.")
    if lacking := [take for take, own in layout.takes.items() if len(own) < len(layout.patterns)]:
        guesses.append(f'These takes lack a file: {list_names(lacking, 5)}. Restore it, or list them under "exclude".')
    if left_out := _left_out(paths, layout, contents, episode):
        guesses.append(f"These are left out: {list_names(left_out, 8)}.")
    return {**document, "confirm": list(dict.fromkeys(guesses))}


def as_text(value: Any, depth: int = 0) -> str:
    """JSON to edit by hand, with one line for each field and each guess."""
    if depth > 2 or not value or not isinstance(value, dict | list) or (isinstance(value, dict) and "url" in value):
        return json.dumps(value, ensure_ascii=False)
    indent = "  " * (depth + 1)
    if isinstance(value, list):
        lines, brackets = [as_text(member, depth + 1) for member in value], "[]"
    else:
        lines, brackets = [f"{json.dumps(key)}: {as_text(one, depth + 1)}" for key, one in value.items()], "{}"
    return f"{brackets[0]}\n{indent}" + f",\n{indent}".join(lines) + f"\n{indent[2:]}{brackets[1]}"


def _require_layout(root: Source, paths: list[str]) -> FolderLayout:
    if not paths:
        raise UnknownFormatError(
            f"{root.url} has no videos, sequences of images, or CSV, parquet, .npy or .npz files. Check the path."
        )
    layout = find_layout(paths)
    if layout is not None:
        # A few unmatched files are left out. If there are as many as takes, they belong to them, and the layout is
        # wrong.
        matched, kinds = _matched(layout), set(map(kind_of, layout.patterns))
        paths = [path for path in paths if path not in matched and kind_of(path) not in (*kinds, "text")]
        if len(paths) < max(2, len(layout.takes)):
            return layout
    raise UnknownFormatError(
        f"the names in {root.url} do not say which files belong to one take: "
        f"{list_names(sorted(paths, key=natural_key), 8)}. Put each take in a folder, or give its files one number. "
        "If a take has several videos, put each camera's name in theirs."
    )


def _matched(layout: FolderLayout) -> set[str]:
    return {path for own in layout.takes.values() for path in own.values()}


def _contents_of_a_take(root: Source, layout: FolderLayout) -> list[Content]:
    """The contents of the first readable take among those with the most files."""
    errors: list[PotatoError] = []
    most = max(map(len, layout.takes.values()))
    for paths in [own for own in layout.takes.values() if len(own) == most][:_TAKES_SAMPLED]:
        try:
            contents = [one for pattern in layout.patterns for one in _contents(root, pattern, paths.get(pattern))]
        except UNUSABLE as error:
            errors.append(error)
            continue
        if any(one.kind in ("series", "stream") and one.length for one in contents):
            return contents
    raise errors[0] if errors else UnknownFormatError(f"{root.url} has no values or images. Check its files.")


def _contents(root: Source, pattern: str, path: str | None) -> list[Content]:
    if path is None:
        return []
    location: str | list[str] = f"./{path}"
    if "*" in path:
        before, _, after = path.partition("*")
        location = [f"./{one}" for one in _beside(root, path) if one.startswith(before) and one.endswith(after)]
    if kind_of(pattern) != "text":
        return read_contents(root / DATASET_FILE, pattern, location)
    # A text file is more often a note than a table.
    with suppress(*UNUSABLE):
        contents = read_contents(root / DATASET_FILE, pattern, location)
        if any(one.length > 1 and one.entry.get("role") != "other" for one in contents):
            return contents
    return []


def _beside(root: Source, path: str) -> list[str]:
    folder, slash, _ = path.rpartition("/")
    return [f"{folder}{slash}{entry.name}" for entry in (root / folder).list() or ()]


def _sample(takes: Takes, ids: list[str]) -> list[Episode]:
    """A sample of the readable takes, spread evenly from the first to the last."""
    episodes: list[Episode] = []
    errors: list[PotatoError] = []
    for take in ids[:: -(-len(ids) // _TAKES_SAMPLED)]:
        try:
            episode = read_episode(takes.manifest(take), take)
            for field in episode.fields:
                len(field)
            episodes.append(episode)
        except UNUSABLE as error:
            errors.append(error)
    if not episodes:
        raise errors[0]
    return episodes


def _left_out(paths: list[str], layout: FolderLayout, contents: list[Content], episode: dict[str, Any]) -> list[str]:
    matched, text = _matched(layout), json.dumps(episode)
    unused = [pattern for pattern in layout.patterns if json.dumps(pattern) not in text]
    unread = [one.entry["name"] for one in contents if one.kind == "unread"]
    return [*unused, *unread, *sorted(set(paths) - matched, key=natural_key)]
