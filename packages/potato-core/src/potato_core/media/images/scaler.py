"""The antialiased bilinear filter that every resize of an 8-bit colour image uses."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from potato_core.media.libraries import pillow
from potato_core.model.indexing import Array
from potato_core.model.limits import Limit

Size: TypeAlias = tuple[int, int]

_MAX_SCALERS_PER_THREAD = 8
_VECTOR_BYTES = 32
# Small images are stacked and resized in one call, since the resizer computes its weights on every call, which is a
# third of the time for one image.
_DEEPEST_STACK, _STACK_BYTES = 4, 1 << 20
# The Pillow versions whose images the SIMD resizer can use without copying, since it knows their C struct.
_SHARED_PILLOWS = range(11, 14)


class ColorScaler:
    """Resizes the buffer `source`, which a decoder can fill directly. It allocates nothing, and hardly holds the GIL.

    `source` has four bytes per pixel, as the SIMD resizer and Pillow require. The fourth is ignored.
    """

    def __init__(self, source_size: Size, size: Size) -> None:
        Limit.PIXELS.check(source_size[0] * source_size[1], "an image to resize")
        self.source = _unaligned(source_size)
        self._source_words = self.source.view(np.uint32).reshape(-1)[:-1]
        height, width = size
        #: How many images `stack` can hold.
        self.depth = min(max(_STACK_BYTES // (4 * height * max(width, source_size[1])), 1), _DEEPEST_STACK)
        # Without the SIMD resizer, the first step scales both axes, to keep Pillow's order (width first) and rounding.
        stacked = np.empty((self.depth * height, source_size[1] if _simd_resizer() else width, 4), np.uint8)
        scaled = np.empty((self.depth * height, width, 4), np.uint8)
        stops = range(height, len(stacked) + 1, height)
        self._wrap, scaling_into = _implementation()
        self._wrapped_source = self._wrap(self.source)
        self._scale_heights = [scaling_into(stacked[stop - height : stop]) for stop in stops]
        self._scale_widths = [partial(scaling_into(scaled[:stop]), self._wrap(stacked[:stop])) for stop in stops]
        self._scaled = [(scaled[:stop].view(np.uint32).reshape(-1)[:-1], scaled[stop - 1, -1, :3]) for stop in stops]

    def fill(self, image: Array) -> None:
        """Copy an `(H, W, 3)` image to `source`."""
        self._source_words[...] = _as_words(np.ascontiguousarray(image))
        self.source[-1, -1, :3] = image[-1, -1]

    def scale_into(self, out: Array, source: Array | None = None) -> None:
        """Resize `source`, or else the scaler's own, into `out`. Both must be C-contiguous."""
        self.stack(0, source)
        self.unstack_into(out[None])

    def stack(self, place: int, source: Array | None = None) -> None:
        """Scale the height of `source`, or else of the scaler's own, and keep the result for `unstack_into`."""
        self._scale_heights[place](self._wrapped_source if source is None else self._wrap(source))

    def unstack_into(self, outs: Array) -> None:
        """Scale the width of the first `len(outs)` stacked images in one call. `outs` is C-contiguous."""
        self._scale_widths[len(outs) - 1]()
        words, last = self._scaled[len(outs) - 1]
        # NumPy copies in order, so each pixel overwrites the fourth byte of the one before.
        _as_words(outs)[...] = words
        outs[-1, -1, -1] = last


def _unaligned(size: Size) -> Array:
    """A pixel buffer that is deliberately not aligned for SIMD.

    libjpeg-turbo bypasses the CPU's cache when it writes aligned rows. Reading them back makes resizing 7% slower.
    """
    words = np.empty(size[0] * size[1] + _VECTOR_BYTES // 4, np.uint32)
    first = (4 - words.ctypes.data) % _VECTOR_BYTES // 4
    return words[first : first + size[0] * size[1]].view(np.uint8).reshape(*size, 4)


def _as_words(rgb: Array) -> Array:
    """View all RGB pixels but the last as overlapping 32-bit words, which NumPy copies ten times as fast."""
    return np.ndarray((rgb.size - 1) // 3, np.uint32, rgb, strides=(3,))


class _ThreadScalers(threading.local):
    def __init__(self) -> None:
        self.scalers: dict[tuple[Size, Size], ColorScaler] = {}


_thread_scalers = _ThreadScalers()


def scaler_for(source_size: Size, size: Size) -> ColorScaler:
    """This thread's scaler between two sizes."""
    scalers = _thread_scalers.scalers
    if (scaler := scalers.get((source_size, size))) is None:
        if len(scalers) == _MAX_SCALERS_PER_THREAD:
            scalers.clear()
        scaler = scalers[source_size, size] = ColorScaler(source_size, size)
    return scaler


def scaler_name() -> str:
    """The name of the filter's implementation. The two implementations round differently."""
    return "Pillow" if _simd_resizer() is None else "cykooz_resizer 4"


@cache
def _simd_resizer() -> Any:
    """The `cykooz_resizer` module, or None where it has no wheels, as on Linux for ARM."""
    try:
        import cykooz_resizer
    except ImportError:
        return None
    return cykooz_resizer


def _implementation() -> tuple[Callable[[Array], Any], Callable[[Array], Callable[[Any], None]]]:
    """How pixels are wrapped for the resizer, and how to get a function that scales wrapped pixels into an array."""
    if (simd := _simd_resizer()) is None:
        return _as_image, lambda scaled: partial(_by_pillow, scaled)
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.bilinear), use_alpha=False)
    if int(pillow().__version__.partition(".")[0]) not in _SHARED_PILLOWS:
        return np.asarray, lambda scaled: partial(_by_copying, simd.Resizer(), options, scaled)

    def wrap(pixels: Array) -> Any:
        return simd.rust_lib.PilImageWrapper(_as_image(pixels))

    def scaling_into(scaled: Array) -> Callable[[Any], None]:
        resize, target, settings = simd.rust_lib.RustResizer().resize_pil, wrap(scaled), options.rust_options
        return lambda source: resize(source, target, settings)

    return wrap, scaling_into


def _as_image(pixels: Array) -> Any:
    """A Pillow image that shares the array's memory. CMYK mode makes Pillow filter the four channels independently."""
    return pillow().frombuffer("CMYK", pixels.shape[1::-1], pixels, "raw", "CMYK", 0, 1)


def _by_pillow(scaled: Array, image: Any) -> None:
    scaled[...] = image.resize(scaled.shape[1::-1], pillow().Resampling.BILINEAR)


def _by_copying(resizer: Any, options: Any, scaled: Array, source: Array) -> None:
    image_of, kind = _simd_resizer().ImageData, _simd_resizer().PixelType.U8x4
    result = image_of(*scaled.shape[1::-1], kind)
    resizer.resize(image_of(*source.shape[1::-1], kind, source.tobytes()), result, options)
    scaled.reshape(-1)[:] = np.frombuffer(result.get_buffer(), np.uint8)
