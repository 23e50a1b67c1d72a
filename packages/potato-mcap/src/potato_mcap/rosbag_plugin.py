"""The hooks of the rosbag format."""

from potato_core.plugins import Claim, Miss, Reader, Source, UnknownFormatError, hookimpl
from potato_mcap.detection import detect_as


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detect_as("rosbag", source)


@hookimpl
def read(source: Source) -> Reader:
    raise UnknownFormatError(f"{source.url} is a recording, which this version recognises but cannot read.")
