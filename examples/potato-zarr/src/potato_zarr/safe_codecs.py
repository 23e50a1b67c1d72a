"""The codecs that a store may name.

A store is untrusted, and zarr would run any codec that it names, pickle included. Blosc also reads past the end of a
chunk that is cut off. So zarr is handed checked stand-ins, which give exactly a chunk's bytes or raise.
"""

import math
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numcodecs
import numpy as np
import zstandard
from zarr.abc.codec import BytesBytesCodec

from potato_core.plugins import IncompatibleError, MissingDependencyError, list_names

_COMPRESSORS = ("blosc", "zstd", "gzip", "zlib", "lz4")
_PICTURES = {"imagecodecs_jpegxl": "jpegxl", "imagecodecs_jpeg2k": "jpeg2k"}
_HARMLESS = ("bytes", "transpose", "crc32c")


def guarded(metadata: dict[str, Any], url: str, chunk_bytes: int) -> dict[str, Any]:
    """An array's metadata, with a stand-in for each codec. An unknown codec is refused."""
    if metadata["zarr_format"] == 3:
        return {**metadata, "codecs": [_guarded_v3(codec, url) for codec in metadata["codecs"]]}
    for codec in metadata.get("filters") or ():
        raise _refusal(codec["id"], url)
    if (compressor := metadata.get("compressor")) is None:
        return metadata
    if (name := compressor["id"]) in _PICTURES:
        _require_imagecodecs(name, url)
    elif name not in _COMPRESSORS:
        raise _refusal(name, url)
    return {**metadata, "compressor": _Version2(name, chunk_bytes)}


def picture_codec(metadata: dict[str, Any]) -> str | None:
    compressor = metadata.get("compressor")
    return _PICTURES.get(compressor["id"]) if compressor else None


def _guarded_v3(codec: dict[str, Any], url: str) -> Any:
    if codec["name"] in _HARMLESS:
        return codec
    if codec["name"] in _COMPRESSORS:
        return _Version3(codec["name"])
    if codec["name"] != "sharding_indexed":
        raise _refusal(codec["name"], url)
    settings = codec["configuration"]
    chains = {key: [_guarded_v3(one, url) for one in settings[key]] for key in ("codecs", "index_codecs")}
    return {**codec, "configuration": {**settings, **chains}}


def _refusal(name: object, url: str) -> IncompatibleError:
    return IncompatibleError(
        f"{url} needs the codec {name!r}, which is not run on an untrusted store. Leave the field out with --drop, "
        f"or write it again with one of: {list_names([*_COMPRESSORS, *_PICTURES])}."
    )


def _require_imagecodecs(name: str, url: str) -> None:
    try:
        import imagecodecs  # noqa: F401
    except ImportError as error:
        raise MissingDependencyError(
            f"{url} holds pictures in {_PICTURES[name]}, which need imagecodecs. Install it: pip install imagecodecs"
        ) from error


def _decode(name: str, data: bytes, size: int) -> bytes:
    if name in _PICTURES:
        import imagecodecs

        # With `out`, a picture larger than the chunk is refused before it is decoded.
        decoded = getattr(imagecodecs, f"{_PICTURES[name]}_decode")(data, out=bytearray(size)).tobytes()
    elif name == "zstd":
        decoded = zstandard.ZstdDecompressor().stream_reader(data).read(size + 1)
    elif name in ("gzip", "zlib"):
        decoded = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, size + 1)
    elif name == "lz4" and struct.unpack_from("<I", data) == (size,):
        decoded = numcodecs.LZ4().decode(data)
    elif name == "blosc" and struct.unpack_from("<4xI4xI", data) == (size, len(data)):
        decoded = numcodecs.Blosc().decode(data)
    else:
        raise ValueError("its header does not fit its size")
    if len(decoded) != size:
        raise ValueError(f"it does not hold the {size:,} bytes of a chunk")
    return decoded


class _Version2(numcodecs.abc.Codec):
    codec_id = "potato_zarr"

    def __init__(self, name: str, size: int) -> None:
        self.name, self.size = name, size

    def decode(self, buf: Any, out: Any = None) -> bytes:
        return _decode(self.name, np.asarray(buf).tobytes(), self.size)

    def encode(self, buf: Any) -> bytes:
        raise NotImplementedError("sources are read-only")


@dataclass(frozen=True)
class _Version3(BytesBytesCodec):
    name: str
    is_fixed_size = False

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        size = math.prod(chunk_spec.shape) * chunk_spec.dtype.to_native_dtype().itemsize
        return chunk_spec.prototype.buffer.from_bytes(_decode(self.name, chunk_data.to_bytes(), size))

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError("a compressed size is not known in advance")
