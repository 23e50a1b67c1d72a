"""The API for format plugins. Images and video are in `potato_core.media`."""

from potato_core.model.conventions import shared_metadata, stated_conventions
from potato_core.model.episode import Episode, FpsSource
from potato_core.model.errors import (
    DAMAGE,
    UNREADABLE,
    UNUSABLE,
    AccessDeniedError,
    CorruptDataError,
    EpisodeNotFoundError,
    FieldNotFoundError,
    IncompatibleError,
    MissingDependencyError,
    OptionError,
    OutputError,
    PotatoError,
    PotatoWarning,
    SourceChangedError,
    SourceNotFoundError,
    SplitNotFoundError,
    StoreUnavailableError,
    UnknownFormatError,
    UnsupportedError,
)
from potato_core.model.extra import Extra
from potato_core.model.frames import EncodedPicture, Frames, RawFrames
from potato_core.model.indexing import Array, Indices, is_run
from potato_core.model.kinds import outlasts_a_cut
from potato_core.model.limits import Limit
from potato_core.model.naming import is_action_name, list_names, natural_key, offer_names
from potato_core.model.numbering import absent_names, gap_message
from potato_core.model.plain import plain
from potato_core.model.reader import Inference, Rate, Reader
from potato_core.model.rows import ArrayRows, Rows, SelectedRows
from potato_core.model.runtime.collector import collector_paused
from potato_core.model.runtime.dependencies import require
from potato_core.model.runtime.progress import progress, tracked
from potato_core.model.schema import Schema, SignalInfo, StreamInfo, Summary
from potato_core.model.signal import Role, Signal
from potato_core.model.splits import held_out_names, joined_splits
from potato_core.model.stream import Modality, Stream
from potato_core.model.ticks import TICKS_A_SECOND, Seconds, inferred_unit, measured_fps, ticks_of_text
from potato_core.plugins.hookspecs import hookimpl
from potato_core.plugins.options import check_options
from potato_core.plugins.results import Claim, Evidence, Files, Miss
from potato_core.storage import Source
from potato_core.storage.caches import MemoryCache, ProcessCache
from potato_core.storage.concurrency import concurrently
from potato_core.storage.spool import spooled
from potato_core.storage.text import parse_json

__all__ = [
    "DAMAGE",
    "TICKS_A_SECOND",
    "UNREADABLE",
    "UNUSABLE",
    "AccessDeniedError",
    "Array",
    "ArrayRows",
    "Claim",
    "CorruptDataError",
    "EncodedPicture",
    "Episode",
    "EpisodeNotFoundError",
    "Evidence",
    "Extra",
    "FieldNotFoundError",
    "Files",
    "FpsSource",
    "Frames",
    "IncompatibleError",
    "Indices",
    "Inference",
    "Limit",
    "MemoryCache",
    "Miss",
    "MissingDependencyError",
    "Modality",
    "OptionError",
    "OutputError",
    "PotatoError",
    "PotatoWarning",
    "ProcessCache",
    "Rate",
    "RawFrames",
    "Reader",
    "Role",
    "Rows",
    "Schema",
    "Seconds",
    "SelectedRows",
    "Signal",
    "SignalInfo",
    "Source",
    "SourceChangedError",
    "SourceNotFoundError",
    "SplitNotFoundError",
    "StoreUnavailableError",
    "Stream",
    "StreamInfo",
    "Summary",
    "UnknownFormatError",
    "UnsupportedError",
    "absent_names",
    "check_options",
    "collector_paused",
    "concurrently",
    "gap_message",
    "held_out_names",
    "hookimpl",
    "inferred_unit",
    "is_action_name",
    "is_run",
    "joined_splits",
    "list_names",
    "measured_fps",
    "natural_key",
    "offer_names",
    "outlasts_a_cut",
    "parse_json",
    "plain",
    "progress",
    "require",
    "shared_metadata",
    "spooled",
    "stated_conventions",
    "ticks_of_text",
    "tracked",
]
