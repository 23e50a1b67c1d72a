"""One description for a folder of takes. Its paths have placeholders such as `{take}`, and `*` for any text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from potato_core.manifest.entry import Entry
from potato_core.manifest.link import LinkedUrl
from potato_core.manifest.logs.columns import TABLE_ENDINGS, open_table
from potato_core.manifest.logs.episode_column import episode_rows
from potato_core.model.errors import UNUSABLE
from potato_core.model.limits import Limit
from potato_core.model.naming import list_names, natural_key
from potato_core.storage import Source
from potato_core.storage.concurrency import concurrently

IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
_PLACEHOLDER = re.compile(r"\{(?!frame\})([A-Za-z][A-Za-z0-9_]*)\}")
_TOKEN = re.compile(rf"{_PLACEHOLDER.pattern}|(\*+)")
_PATH_KEYS = ("url", "images")
#: The value of these keys may be an object that maps each take to its own value.
_BY_TAKE_KEYS = ("instruction", "offset")
# Limited because matching a name takes time proportional to its length to the power of this number.
_MAX_TOKENS_IN_A_NAME = 3

_Values = tuple[tuple[str, str], ...]


class _Pattern(NamedTuple):
    text: str
    #: Whether it is the value of `images`, rather than of `url`.
    is_images: bool

    @property
    def is_folder(self) -> bool:
        return self.is_images and not self.text.lower().endswith(IMAGE_ENDINGS)


class Takes:
    """The takes in a folder: one for each set of placeholder values for which any of the paths exists.

    With an `episode_column`, the values of that column in a table give the placeholder `{episode}`.
    """

    def __init__(self, root: Source, description: Entry) -> None:
        self._description = description
        self._template = description.mapping("episode")
        patterns = list(dict.fromkeys(_patterns(self._template)))
        Limit.FIELDS.check(len(patterns), description.where)
        for pattern in patterns:
            if any(len(_TOKEN.findall(name)) > _MAX_TOKENS_IN_A_NAME for name in pattern.text.split("/")):
                raise description.fault(f"has too many placeholders in one name of {pattern.text[:80]!r}")
        names = list(dict.fromkeys(name for pattern in patterns for name in _PLACEHOLDER.findall(pattern.text)))
        self.episode_column = description.text("episode_column")
        self._rows: dict[str, dict[str, list[int]]] = {}
        self._whole = {pattern.text for pattern in _patterns(self._template.get("extras"))}
        if self.episode_column is not None:
            names = list(dict.fromkeys([*names, "episode"]))
        self._paths: dict[tuple[str, _Values], list[str]] = defaultdict(list)
        found, seen = {}, set()
        # Try the more specific patterns first, so that `{take}.mp4` does not match the files of `{take}_wrist.mp4`.
        for pattern in sorted(patterns, key=lambda one: -len(_TOKEN.sub("", one.text))):
            for path, values in _matches(root, pattern):
                if path not in seen:
                    seen.add(path)
                    self._paths[pattern.text, tuple(sorted(values.items()))].append(path)
                    for each in self._with_episodes(pattern.text, f"./{path}", values):
                        if len(each) == len(names) > 0:
                            found["/".join(each[name] for name in names)] = each
        self.excluded = set(description.texts("exclude") or ())
        self._values = {take: found[take] for take in sorted(found.keys() - self.excluded, key=natural_key)}
        if not names:
            self._values = {root.name or "episode": {}}

    @property
    def ids(self) -> list[str]:
        return list(self._values)

    @property
    def paths(self) -> set[str]:
        """Every file and folder that a pattern fits, in excluded takes too."""
        return {path for paths in self._paths.values() for path in paths}

    def manifest(self, take: str) -> Entry:
        """The description, with this take's files in place of the patterns."""
        description = self._description
        if take not in self._values:
            raise description.fault(f"lists the take {take!r}, and none of its files is there", "Check its name.")
        fields = self._filled(self._template, take)
        if self.episode_column is not None:
            self._require_own_files()
        return Entry(description.file, {**fields, "episode_id": take, "manifest_version": 2}, f"take {take}")

    def _is_split_by_episode(self, pattern: object) -> bool:
        is_table = isinstance(pattern, str) and pattern.lower().endswith(TABLE_ENDINGS)
        return self.episode_column is not None and is_table and "{episode}" not in str(pattern)

    def _episode_rows(self, path: str) -> dict[str, list[int]]:
        if path not in self._rows:
            link = LinkedUrl(self._description.file, path)
            self._rows[path] = episode_rows(open_table(link.source, link.ending), self.episode_column or "")
        return self._rows[path]

    def _with_episodes(self, pattern: str, path: str, values: dict[str, str]) -> list[dict[str, str]]:
        if not self._is_split_by_episode(pattern) or pattern in self._whole:
            return [values]
        try:
            return [{**values, "episode": name} for name in self._episode_rows(path)]
        except UNUSABLE:
            # The table stays in the list as one take, which raises this error when it is read.
            return [{**values, "episode": "unreadable"}]

    def _require_own_files(self) -> None:
        """Refuse a video or an array that several episodes share, since each would get its first rows."""
        for pattern in _patterns({**self._template, "extras": None}):
            if "{episode}" not in pattern.text and not self._is_split_by_episode(pattern.text):
                seen = f"cuts tables into episodes at {self.episode_column!r}, and {pattern.text!r} is not a table"
                raise self._description.fault(seen, "Save one for each episode, and put {episode} in its path.")

    def _own_rows(self, path: str, take: str) -> list[int]:
        name, rows = self._values[take]["episode"], self._episode_rows(path)
        if name not in rows:
            seen = f"has the take {take!r}, and {path} has no rows for it. Its episodes are: {list_names(list(rows))}"
            raise self._description.fault(seen, 'Correct the names, or list the take under "exclude".')
        return rows[name]

    def _filled(self, value: Any, take: str, key: str = "") -> Any:
        if isinstance(value, dict) and key in _BY_TAKE_KEYS:
            if take not in value:
                raise self._description.fault(f'has no "{key}" for the take {take!r}', "Give it one.")
            return value[take]
        if isinstance(value, dict) and key != "metadata":
            fields = {name: self._filled(member, take, name) for name, member in value.items()}
            is_split = key != "$array" and self._is_split_by_episode(value.get("url"))
            return {**fields, "rows": self._own_rows(fields["url"], take)} if is_split else fields
        if isinstance(value, list) and key != "values":
            return [self._filled(member, take) for member in value]
        if isinstance(value, str) and key in (*_PATH_KEYS, "instruction"):
            values = self._values[take]
            filled = _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), value)
            return filled if key == "instruction" else self._path(_Pattern(value, key == "images"), take) or filled
        return value

    def _path(self, pattern: _Pattern, take: str) -> str | list[str] | None:
        used = set(_PLACEHOLDER.findall(pattern.text))
        values = tuple(sorted(item for item in self._values[take].items() if item[0] in used))
        paths = [f"./{path}" for path in self._paths.get((pattern.text, values), ())]
        if pattern.is_images and not pattern.is_folder:
            return paths
        if len(paths) > 1:
            seen = f"has {pattern.text!r}, which fits {len(paths)} files of the take {take!r}: {list_names(paths)}"
            raise self._description.fault(seen, "Make the pattern exact, or move the others away.")
        return paths[0] if paths else None


def _patterns(value: Any) -> Iterator[_Pattern]:
    """The description's paths inside the folder. Fixed ones are included, so that no `*` matches their files."""
    if isinstance(value, list):
        for member in value:
            yield from _patterns(member)
    elif isinstance(value, dict):
        for key, member in value.items():
            if key in _PATH_KEYS and isinstance(member, str):
                if "://" not in member and "{frame" not in member and not member.startswith(("/", "../", "~/")):
                    yield _Pattern(member, key == "images")
            elif key not in ("metadata", "values"):
                yield from _patterns(member)


def _matches(root: Source, pattern: _Pattern) -> list[tuple[str, dict[str, str]]]:
    """Each path that fits, in natural order, with its placeholders' values."""
    level: list[tuple[Source, str, dict[str, str]]] = [(root, "", {})]
    for name in (name for name in pattern.text.replace("\\", "/").split("/") if name not in ("", ".")):
        folders = [folder for folder, _, _ in level]
        listings = list(map(Source.list, folders)) if root.is_local else concurrently(Source.list, folders)
        below = []
        for (_, path, values), entries in zip(level, listings, strict=True):
            expression = _expression(name, values)
            fitting = [(entry, found) for entry in entries or () if (found := expression.fullmatch(entry.name))]
            below += [(entry, f"{path}/{entry.name}", values | found.groupdict()) for entry, found in fitting]
        level = below
    return [(path[1:], values) for entry, path, values in level if not pattern.is_folder or entry.is_dir()]


def _expression(name: str, known: dict[str, str]) -> re.Pattern[str]:
    """A regex for one part of a path. Literal text ignores case, since one phone writes .MOV and another .mov."""
    parts, stop, named = [], 0, set[str]()
    for token in _TOKEN.finditer(name):
        parts.append(f"(?i:{re.escape(name[stop : token.start()])})")
        if token[2]:
            parts.append(".*")
        elif token[1] in known:
            parts.append(re.escape(known[token[1]]))
        else:
            parts.append(f"(?P={token[1]})" if token[1] in named else f"(?P<{token[1]}>.+?)")
        stop, named = token.end(), named | {token[1]}
    return re.compile("".join(parts) + f"(?i:{re.escape(name[stop:])})", re.DOTALL)
