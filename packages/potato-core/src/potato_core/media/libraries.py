"""The codec libraries, each loaded on first use."""

from functools import cache
from typing import Any

from potato_core.model.runtime.dependencies import require


@cache
def pillow() -> Any:
    return require("PIL.Image", package="potato-core", purpose="Reading, writing or resizing images")


@cache
def simplejpeg() -> Any:
    return require("simplejpeg", package="potato-core", purpose="Reading or writing JPEG")


@cache
def pyav() -> Any:
    return require("av", package="potato-core[video]", purpose="Reading or writing video")


def pyav_version() -> int:
    return int(pyav().__version__.partition(".")[0])
