"""Decoding a chunk.

A store is untrusted and may name any codec, pickle included. Only those here are run, each with a bound on its output.
"""

import math
import struct
import zlib
from collections.abc import Callable

import google_crc32c
import numcodecs
import numpy as np
import zstandard

from potato_core.plugins import Array, Limit, UnsupportedError, list_names, require
from potato_zarr.metadata import TEXT_CODEC, ArrayMetadata

_IMAGE_CODECS = {"imagecodecs_jpegxl": "jpegxl", "imagecodecs_jpeg2k": "jpeg2k"}
BLOSC_HEADER_BYTES, _BLOSC_MEMCPYED = 16, 0x2
#: The errors that codecs raise for invalid data.
DECODING_ERRORS = (ValueError, RuntimeError, struct.error, zlib.error, zstandard.ZstdError)


def without_checksum(data: bytes, most: int = 0) -> bytes:
    if struct.pack("<I", google_crc32c.value(data[:-4])) != data[-4:]:
        raise ValueError("its checksum is wrong")
    return data[:-4]


def _blosc(data: bytes, most: int) -> bytes:
    # Blosc trusts its header, and would read past the end of a chunk that is cut off.
    size, stored = struct.unpack_from("<4xI4xI", data)
    if size > most or stored != len(data):
        raise ValueError("its header does not fit its size")
    return numcodecs.Blosc().decode(data)


def is_blosc_copy(data: memoryview) -> bool:
    """Whether Blosc stored the chunk uncompressed, so that its values directly follow the header."""
    version, flags, size, stored = struct.unpack_from("<BxBxI4xI", data)
    return version == 2 and bool(flags & _BLOSC_MEMCPYED) and size + BLOSC_HEADER_BYTES == stored == len(data)


def _lz4(data: bytes, most: int) -> bytes:
    if struct.unpack_from("<I", data)[0] > most:
        raise ValueError("its header does not fit its size")
    return numcodecs.LZ4().decode(data)


def _zstd(data: bytes, most: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(data).read(most)


def _deflate(data: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    inflated = inflater.decompress(data, most)
    if not inflater.eof:
        raise ValueError("it does not end where it should")
    return inflated


_COMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "blosc": _blosc,
    "zstd": _zstd,
    "gzip": _deflate,
    "zlib": _deflate,
    "lz4": _lz4,
    "crc32c": without_checksum,
}


def image_codec(metadata: ArrayMetadata) -> str | None:
    return _IMAGE_CODECS.get(metadata.codecs[0]) if metadata.codecs else None


def require_decodable(metadata: ArrayMetadata, url: str) -> None:
    is_text, image = metadata.dtype.hasobject and metadata.codecs[:1] == (TEXT_CODEC,), image_codec(metadata)
    unknown = [name for name in metadata.codecs[bool(is_text or image) :] if name not in _COMPRESSORS]
    if unknown or (metadata.dtype.kind not in "biufcSU" and not is_text):
        needed = repr(unknown[0][:60]) if unknown else f"the dtype {metadata.dtype}"
        raise UnsupportedError(
            f"{url} needs {needed}, which Potato does not decode. Leave the field out with --drop, or save it again "
            f"as numbers or text, with one of: {list_names([*_COMPRESSORS, *_IMAGE_CODECS])}."
        )
    if image:
        require("imagecodecs", package="potato-zarr[pictures]", purpose=f"decoding {url} ({image})")
    Limit.RECORD_BYTES.check(math.prod(metadata.chunk_shape) * metadata.dtype.itemsize, url)


def decode(metadata: ArrayMetadata, data: bytes) -> Array:
    """A whole chunk, in the stored dtype. The metadata must have passed `require_decodable`."""
    shape = tuple(metadata.chunk_shape[axis] for axis in metadata.axes)
    size, is_text = math.prod(shape) * metadata.dtype.itemsize, metadata.dtype.hasobject
    # With several codecs, the intermediate bytes can be a little larger than the chunk.
    most = Limit.VALUE_BYTES.maximum if is_text else size + size // 64 + 1024
    for name in reversed(metadata.codecs):
        if name in _COMPRESSORS:
            data = _COMPRESSORS[name](data, most)
    if is_text:
        values = _texts(data, math.prod(shape))
    elif image := image_codec(metadata):
        values = _image(image, data, shape, metadata.dtype.itemsize).view(metadata.dtype.newbyteorder("="))
    elif len(data) == size:
        values = np.frombuffer(data, metadata.dtype)
    else:
        raise ValueError(f"it does not hold the {size:,} bytes of a chunk")
    if values.dtype.kind == "U" and values.view(f"{values.dtype.byteorder}u4").max() > 0x10FFFF:
        raise ValueError("it holds text that is not Unicode")
    return values.reshape(shape).transpose([metadata.axes.index(axis) for axis in range(len(shape))])


def _texts(data: bytes, count: int) -> Array:
    if struct.unpack_from("<I", data) != (count,):
        raise ValueError(f"it does not hold the {count:,} texts of a chunk")
    texts, stop = [], 4
    for _ in range(count):
        start, stop = stop + 4, stop + 4 + struct.unpack_from("<I", data, stop)[0]
        texts.append(data[start:stop].decode())
    if stop != len(data):
        raise ValueError("its texts do not fit its size")
    return np.array(texts, object)


def _image(codec: str, data: bytes, shape: tuple[int, ...], itemsize: int) -> Array:
    import imagecodecs

    # With `out`, an image that is larger than the chunk is refused before it is decoded.
    image = getattr(imagecodecs, f"{codec}_decode")(data, out=bytearray(math.prod(shape) * itemsize))
    if image.squeeze().shape != tuple(size for size in shape if size > 1) or image.itemsize != itemsize:
        raise ValueError(f"it holds a {image.dtype} image of shape {image.shape}")
    return image
