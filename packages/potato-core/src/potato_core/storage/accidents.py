"""Recognising hidden and backup files, and failed downloads such as Git LFS pointers and HTML error pages."""

import re

_LITTER = re.compile(
    r"\..*|#.*#|~\$.*|.*~|.*\.(bak|orig|sw[a-p])|.*[:\uf03a]Zone\.Identifier"
    r"|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini|\$RECYCLE\.BIN|System Volume Information|lost\+found",
    re.I,
)


def is_litter(name: str) -> bool:
    """Whether a file is hidden, or was left by an operating system or an editor."""
    return _LITTER.fullmatch(name) is not None


def diagnose(head: bytes) -> str | None:
    """What went wrong with a file that starts with `head`, and the next step, if it is a well-known accident."""
    if not head:
        return "is empty (0 bytes). Copy or download it again."
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer whose content was never fetched. Run `git lfs pull` in its repository."
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        return "is an HTML page, probably an error or login page saved in the file's place. Download it again."
    return None
