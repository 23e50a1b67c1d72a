"""All that the steps of one export need to know."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from potato_core.plugins import Reader
from potato_core.plugins.writing import Destination, Job, Survey, runs_of
from potato_lerobot.writing.fields import Fields
from potato_lerobot.writing.gr00t import plan_modality
from potato_lerobot.writing.options import Options

_COPYING_PARTS = 4
# Of pictures, were they decoded.
_COPIED_BYTES = 64 << 30


class Blueprint:
    """It pickles, and holds no reader."""

    def __init__(self, survey: Survey, options: Options, major: int) -> None:
        self.major = major
        self.options = options
        self.fps = int(survey.fps) if survey.fps == int(survey.fps) else survey.fps
        self.fps_source = survey.fps_source
        self.lengths = survey.lengths
        #: The `index` of each episode's first row, then the total.
        self.firsts = np.concatenate([[0], np.cumsum(survey.lengths)])
        self.fields = Fields(survey, options, major)
        self.parts = _parts(survey, self.fields)
        self.features = self.fields.declarations(self.fps, major)
        #: The features that the data files hold, in order.
        self.columns = [name for name, feature in self.features.items() if feature["dtype"] != "video"]
        self.splits = {name: runs_of(positions) for name, positions in survey.splits.items()}
        self.metadata: Mapping[str, Any] = survey.metadata
        self.modality, self.lost_modality = plan_modality(options.modality, self.metadata.get("modality"), self.fields)
        #: The episodes that start a data file, whatever room the last one has.
        self.breaks = frozenset(() if options.concatenate else _sources_starts(survey.reader))

    def rows(self, episodes: range) -> range:
        return range(int(self.firsts[episodes.start]), int(self.firsts[episodes.stop]))


def staged(job: Job, part: int, name: str) -> Destination:
    return job.scratch / f"part-{part:06d}/{name}"


def _parts(survey: Survey, fields: Fields) -> list[range]:
    """Where all video is copied, a part has little to do for each frame, so it takes more of them."""
    if fields.cameras and all(camera.copies and camera.settings is None for camera in fields.cameras):
        return survey.partition(min(int(survey.lengths.sum()) * survey.frame_bytes // _COPYING_PARTS, _COPIED_BYTES))
    return survey.partition()


def _sources_starts(reader: Reader) -> Iterator[int]:
    url, seen = None, set[str]()
    for position in range(len(reader)):
        origin = reader.origin(position)
        # A source may be given twice in a row.
        if origin.url != url or origin.episode_id in seen:
            url, seen = origin.url, set()
            yield position
        seen.add(origin.episode_id)
