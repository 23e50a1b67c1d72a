"""Replay buffers, written by zarr itself. Python 3.10 has only zarr 2, which cannot write Zarr v3."""

import json
import shutil
import warnings
from importlib.metadata import version

import numpy as np
import pytest

HAS_ZARR_3 = int(version("zarr").partition(".")[0]) >= 3
needs_zarr_3 = pytest.mark.skipif(not HAS_ZARR_3, reason="zarr 3 needs Python 3.11")
ACTION = np.arange(1, 11, dtype=np.float32).reshape(5, 2)
_VERSION_2 = {"zarr_format": 2} if HAS_ZARR_3 else {}


def write_array(path, values, chunks=None, **options):
    """In Zarr v2, with the Blosc settings of Diffusion Policy unless `compressor` is given."""
    import numcodecs
    import zarr

    values = np.asarray(values)
    options.setdefault("compressor", numcodecs.Blosc("zstd", shuffle=numcodecs.Blosc.BITSHUFFLE))
    chunks = (chunks, *values.shape[1:]) if isinstance(chunks, int) else chunks or values.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dtype = str if values.dtype == object else values.dtype
        options = {"dtype": dtype, "write_empty_chunks": True, "overwrite": True, **_VERSION_2, **options}
        zarr.create(values.shape, chunks=chunks, store=str(path), **options)[...] = values


def write_buffer(path, ends=(2, 5), chunks=1, attributes=None, **arrays):
    """`arrays` go under `data`, beside an `action` unless that is None."""
    import zarr

    root = zarr.open_group(str(path), mode="w", **_VERSION_2)
    root.attrs.update(attributes or {})
    for group in ("data", "meta"):
        root.create_group(group)
    write_array(path / "meta/episode_ends", ends, compressor=None)
    for name, values in {"action": ACTION, **arrays}.items():
        if values is not None:
            write_array(path / "data" / name, values, chunks)
    return path


def write_version_3(path, ends=(2, 5), **arrays):
    """Each of `arrays` is the arguments of `create_array`."""
    import zarr

    root = zarr.open_group(path, mode="w", zarr_format=3)
    root.create_array("meta/episode_ends", data=np.array(ends))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, options in arrays.items():
            root.create_array(f"data/{name}", **options)
    return path


def zipped(folder):
    """A zip in place of the folder, stored as zarr's `ZipStore` stores it."""
    import zipfile

    with zipfile.ZipFile(f"{folder}.zip", "w") as archive:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            archive.write(file, file.relative_to(folder))
    shutil.rmtree(folder)
    return folder.with_name(f"{folder.name}.zip")


def edit_metadata(file, **entries):
    file.write_text(json.dumps(json.loads(file.read_text()) | entries))
    return file
