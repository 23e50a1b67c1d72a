"""The HTML that a notebook shows. Every text from a dataset is escaped."""

import base64
import struct
import zlib
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from potato_core.model.errors import PotatoError
from potato_core.model.indexing import Array
from potato_core.model.series import series_names
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream

MAX_ROWS = 20
_MAX_CAMERAS, _MAX_PLOTS, _MAX_LINES = 4, 6, 16
_IMAGES, _IMAGE_SIDE = 5, 160
_PLOT_WIDTH, _PLOT_HEIGHT = 600, 90
_COLOURS = ("#4e79a7", "#f28e2b", "#e15759", "#76b7b2", "#59a14f", "#c9a227", "#b07aa1", "#9c755f")


def html_heading(title: str, about: str) -> str:
    return f"<p><b>{_text(title)}</b> {_text(about)}</p>"


def html_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], count: int) -> str:
    """A table of up to `MAX_ROWS` rows, with a line that says how many of the `count` rows are not shown."""
    lines = ["".join(f'<th style="text-align:left">{_text(name)}</th>' for name in headers)]
    lines += [
        "".join(f'<td style="text-align:left">{_text(cell)}</td>' for cell in row) for row in islice(rows, MAX_ROWS)
    ]
    rest = f"<p>And {count - len(lines) + 1:,} more.</p>" if count >= len(lines) else ""
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>{rest}"


def html_fields(streams: Iterable[Stream], signals: Iterable[Signal]) -> str:
    """A few frames of each camera, and a plot of each signal, with actions and states first."""
    plotted = sorted((one for one in signals if one.has_series), key=lambda one: one.role not in ("action", "state"))
    parts = []
    fields: list[Stream | Signal] = [*islice(streams, _MAX_CAMERAS), *plotted[:_MAX_PLOTS]]
    for field in fields:
        try:
            parts.append(_images(field) if isinstance(field, Stream) else _plot(field))
        except PotatoError as error:
            parts.append(html_heading(field.name, f"cannot be read: {error}"))
    return "".join(parts)


def _text(value: Any) -> str:
    if isinstance(value, float):
        value = f"{value:.4g}" if value == value else None
    # MathJax would take the text between two dollar signs for a formula.
    return "" if value is None else escape(str(value)).replace("$", "<span>$</span>")


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _images(stream: Stream) -> str:
    images = (
        f'<img title="frame {frame}" style="display:inline;margin:2px" src="{_data_url(stream[frame])}">'
        for frame in _spread(len(stream), _IMAGES).tolist()
    )
    return html_heading(stream.name, "") + "".join(images)


def _data_url(image: Array) -> str:
    """A small PNG as a data URL. It is encoded by hand, since `model` cannot import `media` or rely on its codecs."""
    stride = -(-max(image.shape[:2]) // _IMAGE_SIDE)
    pixels = image[::stride, ::stride][..., [0, 1, 2] if image.shape[2] >= 3 else [0, 0, 0]]
    if pixels.dtype != np.uint8:
        pixels = (255 * _scaled(pixels)).astype(np.uint8)
    height, width, _ = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(framed)).decode()


def _scaled(values: Array) -> Array:
    """The values scaled to the range 0 to 1, with 0 for NaN and infinity."""
    finite = np.isfinite(values)
    low, high = map(float, (values[finite].min(), values[finite].max()) if finite.any() else (0, 0))
    return (np.where(finite, values.astype(np.float64), low) - low) / (high - low or 1)


def _plot(signal: Signal) -> str:
    if 0 in signal.shape:
        return ""
    values = signal[:].reshape(len(signal), -1)[:, :_MAX_LINES].astype(np.float64)
    # Plot the minimum and maximum of each bin, so that no spike is lost.
    starts = _spread(len(values), _PLOT_WIDTH // 2)
    values = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], 1).reshape(
        2 * len(starts), -1
    )
    across = np.repeat(starts, 2) * _PLOT_WIDTH / max(1, len(signal) - 1)
    heights, finite = (_PLOT_HEIGHT - 2) * (1 - _scaled(values)) + 1, np.isfinite(values)
    lines, legend = [], []
    for place, name in enumerate(series_names(signal)[:_MAX_LINES]):
        colour, shown = _COLOURS[place % len(_COLOURS)], finite[:, place]
        points = " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(across[shown], heights[shown, place], strict=True))
        lines.append(f'<polyline fill="none" stroke="{colour}" points="{points}"/>')
        legend.append(f'<span style="color:{colour}">{_text(name[len(signal.name) + 1 :])}</span>')
    extent = f"{values[finite].min():.4g} to {values[finite].max():.4g} {signal.unit or ''}" if finite.any() else ""
    plot = f'<svg width="{_PLOT_WIDTH}" height="{_PLOT_HEIGHT}">{"".join(lines)}</svg>'
    return f"{html_heading(signal.name, extent)}{plot}<div>{' '.join(legend)}</div>"
