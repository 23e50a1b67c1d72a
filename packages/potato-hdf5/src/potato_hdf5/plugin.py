"""The hooks of the hdf5 format. h5py loads only once a dataset is read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.plugins import Claim, Files, Miss, OptionError, Reader, Source, check_options, hookimpl, require
from potato_hdf5.detection import detect_file, detect_folder

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules
    from potato_core.plugins.writing import Writer
    from potato_hdf5.reader.file import FileReader
    from potato_hdf5.reader.folder import FolderReader


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detect_file(source) if source.is_file() else detect_folder(source)


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    check_options(options, "hdf5", ["channel_order"])
    channel_order = options.get("channel_order")
    if channel_order not in (None, "rgb", "bgr"):
        raise OptionError(f"channel_order is {channel_order!r}. Use rgb or bgr: the order in which a JPEG row decodes.")
    require("h5py", package="potato-hdf5", purpose="reading HDF5")
    from potato_hdf5.reader.file import FileReader
    from potato_hdf5.reader.folder import open_folder

    return open_folder(source, channel_order) if source.is_dir() else FileReader(source, channel_order).opened()


@hookimpl
def files(reader: "FileReader | FolderReader | None") -> Files | None:
    from potato_hdf5.files import list_files

    return None if reader is None else list_files(reader)


@hookimpl
def write() -> "Sequence[Writer]":
    from potato_hdf5.writing.writer import Hdf5Writer

    return [Hdf5Writer()]


@hookimpl
def check(reader: Reader) -> "Rules":
    from potato_hdf5.check import Hdf5Rules
    from potato_hdf5.reader.file import FileReader
    from potato_hdf5.reader.folder import FolderReader

    assert isinstance(reader, FileReader | FolderReader)
    return Hdf5Rules(reader)
