"""The hooks of the hdf5 format. h5py loads only once a dataset is read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.plugins import Claim, Files, Miss, Reader, Source, hookimpl, require
from potato_hdf5.detection import detect_file, detect_folder
from potato_hdf5.nested_folders import search_subfolders

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules
    from potato_core.plugins.writing import Writer
    from potato_hdf5.reader.file import FileReader
    from potato_hdf5.reader.folder import FolderReader


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detect_file(source) if source.is_file() else detect_folder(source)


@hookimpl
def search(source: Source) -> Claim | Miss:
    return search_subfolders(source)


@hookimpl
def read(source: Source, options: Mapping[str, Any], is_chosen: bool) -> Reader:
    from potato_hdf5.options import checked_options

    checked = checked_options(options)
    # A user who names the file's arrays has said that it is a recording.
    names_arrays = checked.episode_path or checked.episode_ends or checked.length_key or checked.action_key
    checked = checked._replace(takes_any_names=is_chosen or bool(names_arrays))
    require("h5py", package="potato-hdf5", purpose="reading HDF5")
    from potato_hdf5.reader.file import FileReader
    from potato_hdf5.reader.folder import open_folder

    if source.is_dir():
        return open_folder(source, checked)
    reader = FileReader(source, checked).opened()
    reader.check_options()
    return reader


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
