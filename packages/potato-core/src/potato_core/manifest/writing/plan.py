"""The decisions of an export to manifests: the parts, and how each camera is stored."""

from collections.abc import Mapping, Sequence
from typing import Any

from potato_core.manifest.writing.cameras import Cameras, Method
from potato_core.manifest.writing.commit import commit
from potato_core.manifest.writing.images import image_ending
from potato_core.manifest.writing.output import ManifestOutput
from potato_core.manifest.writing.part import write_part
from potato_core.media.video.settings import VideoEncoding
from potato_core.model.runtime.dependencies import require
from potato_core.model.runtime.progress import tracked
from potato_core.model.stream import Stream
from potato_core.plugins.writing import Job, Plan, Runner, Survey


class ManifestPlan(Plan):
    def __init__(self, survey: Survey, options: Mapping[str, Any]) -> None:
        self.parts = survey.partition()
        self._cameras = cameras = Cameras(options)
        methods = _methods(survey, cameras)
        encoded = {
            name: self._encoding(found[Method.ENCODE]) for name, found in methods.items() if Method.ENCODE in found
        }
        self.treatments = {
            name: "; in other episodes ".join(self._treatment(*one) for one in found.items())
            for name, found in methods.items()
        }
        self.lossy = [name for name, encoding in encoded.items() if encoding.is_lossy]
        self.notes = [
            f"Browsers do not play {name} as {encoding.codec} {encoding.pixel_format}."
            for name, encoding in encoded.items()
            if not encoding.plays_in_browser
        ]
        self._output = ManifestOutput(self.parts, cameras, frozenset(encoded), survey.splits, survey.metadata)
        if encoded:
            require("av", package="potato-core[video]", purpose="Writing video (--lossless writes images instead)")

    def write_part(self, job: Job, number: int) -> None:
        write_part(self._output, job, number)

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        commit(self._output, job)

    def _encoding(self, stream: Stream) -> VideoEncoding:
        return self._cameras.settings.resolve(stream.frames.frame_shape, stream.dtype, f"the camera {stream.name}")

    def _treatment(self, method: Method, stream: Stream) -> str:
        if method is Method.COPY:
            return "copied"
        if method is Method.ENCODE:
            encoding = self._encoding(stream)
            return f"encoded as {encoding.codec}, " + (
                f"CRF {encoding.options['crf']}" if encoding.is_lossy else "lossless"
            )
        stored = {
            "jpg": "copied as JPEG files",
            "png": "stored exactly, as PNG files",
            None: "stored exactly, as an array",
        }
        return stored[image_ending(stream.frames)]


def _methods(survey: Survey, cameras: Cameras) -> dict[str, dict[Method, Stream]]:
    """For each stream, the ways in which it will be written, with an example of each.

    The first episode that has a stream decides, unless its video can be copied. Then later episodes are checked too,
    unless the survey found that all their videos are of one kind and can be copied.
    """
    methods: dict[str, dict[Method, Stream]] = {}
    unsettled, count = set(survey.encodings), len(survey.lengths)
    alike = {name for name, kinds in survey.encodings.items() if (len(kinds), len(survey.copyable[name])) == (1, count)}
    for position in tracked(range(count), "Choosing how to store cameras"):
        if not unsettled:
            break
        for name, stream in survey.reader.episode(position).streams.items():
            if name in unsettled:
                method = cameras.method(stream)
                methods.setdefault(name, {}).setdefault(method, stream)
                if name in alike or (method is not Method.COPY and len(stream)):
                    unsettled.remove(name)
    return methods
