"""The `manifest` writer: a folder for each episode, and `dataset.json` last."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from potato_core.manifest.layout import DATASET_FILE, EPISODE_FILE
from potato_core.manifest.writing.cameras import Cameras, Method, write_files
from potato_core.manifest.writing.dataset_json import dataset_json, folder_name, listed
from potato_core.manifest.writing.episode_json import EpisodeFolder, strict_json
from potato_core.manifest.writing.pictures import picture_ending
from potato_core.media import VideoEncoding
from potato_core.model.dependencies import require
from potato_core.model.episode import Episode
from potato_core.model.progress import tracked
from potato_core.model.schema import Summary
from potato_core.model.stream import Stream
from potato_core.plugins.writing import Job, Plan, Runner, Survey, Writer
from potato_core.storage import Destination

_SMALL_FILE_BYTES = 256 << 10


class ManifestWriter(Writer):
    name = "manifest"
    marker = DATASET_FILE
    options = ("codec", "crf", "lossless")
    is_uniform = False

    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        return _ManifestPlan(survey, Cameras(options))


class _ManifestPlan(Plan):
    def __init__(self, survey: Survey, cameras: Cameras) -> None:
        self.parts = survey.partition()
        self._cameras = cameras
        self._splits = survey.splits
        self._metadata = survey.metadata
        methods = _methods(survey, cameras)
        self._encoded = {
            name: self._encoding(found[Method.ENCODE]) for name, found in methods.items() if Method.ENCODE in found
        }
        self.treatments = {
            name: "; in other episodes ".join(self._treatment(*one) for one in found.items())
            for name, found in methods.items()
        }
        self.lossy = [name for name, encoding in self._encoded.items() if encoding.is_lossy]
        self.notes = [
            f"Browsers do not play {name} as {encoding.codec} {encoding.pixel_format}."
            for name, encoding in self._encoded.items()
            if not encoding.plays_in_browser
        ]
        if self._encoded:
            require("av", package="potato-core[video]", purpose="Writing video (--lossless writes images instead)")

    def write_part(self, job: Job, number: int) -> None:
        rows = []
        for position in self.parts[number]:
            episode = job.reader.episode(position)
            self._write_episode(episode, job.out / folder_name(position), job.threads)
            rows.append(listed(folder_name(position), episode.episode_id, Summary.of(episode)))
        (job.scratch / f"listed-{number}.json").write_bytes(strict_json(rows))

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        scratch = job.scratch.source()
        rows = (row for number in range(len(self.parts)) for row in scratch.read_json(f"listed-{number}.json"))
        _write_pieces(job.out / DATASET_FILE, dataset_json(rows, self._splits, self._metadata))

    def _write_episode(self, episode: Episode, out: Destination, threads: int) -> None:
        folder, streams = EpisodeFolder(episode), {}
        for name, stream in episode.streams.items():
            method = self._cameras.method(stream, may_encode=name in self._encoded)
            streams[name] = self._cameras.write(stream, method, folder, out, threads)
        manifest, small = folder.manifest(streams, folder.extras()), {}
        for path, array in folder.arrays.items():
            if len(array) <= _SMALL_FILE_BYTES:
                small[path] = array.read(0, len(array))
            else:
                _write_pieces(out / path, array.blocks())
        write_files(out, small)
        (out / EPISODE_FILE).write_bytes(manifest)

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
        return stored[picture_ending(stream.frames)]


def _methods(survey: Survey, cameras: Cameras) -> dict[str, dict[Method, Stream]]:
    """For each stream, the ways in which it will be written, with an example of each.

    The first episode that has a stream settles it, unless its video can be copied: a later one's may not be.
    Videos that are all of one kind, and can all be cut, go the same way.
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


def _write_pieces(file: Destination, pieces: Iterable[bytes]) -> None:
    with file.local_file() as path, path.open("wb") as local:
        local.writelines(pieces)
