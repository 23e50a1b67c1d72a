"""From a field's name, which may be any text, to a path that is safe on every store."""

import re

# Characters that some store refuses or treats specially, a leading or trailing dot or space, and a file extension.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f-\x9f\ud800-\udfff\\:*?"<>|%#~{}\[\]]|\A[. ]|[. ]\Z|\.(?=(npy|png|jpg|mp4|mkv|bak|orig|sw.)\Z)',
    re.I,
)
_MAX_BYTES = 180


class FileNames:
    """Gives out paths without extensions, which are unique even if case is ignored. A `/` in a name makes a folder.

    >>> names = FileNames()
    >>> [names.claim("signals", name) for name in ("obs/qpos", "../up", "OBS/qpos")]
    ['signals/obs/qpos', 'signals/%2E%2E/up', 'signals/OBS/qpos-2']
    """

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, folder: str, name: str) -> str:
        short = name
        while len((safe := _escaped(short)).encode()) > _MAX_BYTES:
            short = short[: min(len(short) - 1, _MAX_BYTES)]
        path, copies = f"{folder}/{safe}", 1
        while path.casefold() in self._taken:
            copies += 1
            path = f"{folder}/{safe}-{copies}"
        self._taken.add(path.casefold())
        return path


def _escaped(name: str) -> str:
    return "/".join(_UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", part) or "%" for part in name.split("/"))
