"""Writing one part: a folder for each of its episodes."""

from potato_core.manifest.locations import EPISODE_FILE
from potato_core.manifest.writing.cameras import write_files
from potato_core.manifest.writing.dataset_json import folder_name, listed
from potato_core.manifest.writing.episode_json import EpisodeFolder, strict_json
from potato_core.manifest.writing.output import ManifestOutput, rows_file, write_pieces
from potato_core.model.episode import Episode
from potato_core.model.schema import Summary
from potato_core.plugins.writing import Job
from potato_core.storage import Destination

_SMALL_FILE_BYTES = 256 << 10


def write_part(output: ManifestOutput, job: Job, number: int) -> None:
    rows = []
    for position in output.parts[number]:
        episode = job.reader.episode(position)
        _write_episode(output, episode, job.out / folder_name(position), job.threads)
        rows.append(listed(folder_name(position), episode.episode_id, Summary.of(episode)))
    (job.scratch / rows_file(number)).write_bytes(strict_json(rows))


def _write_episode(output: ManifestOutput, episode: Episode, out: Destination, threads: int) -> None:
    folder, streams = EpisodeFolder(episode), {}
    for name, stream in episode.streams.items():
        method = output.cameras.method(stream, may_encode=name in output.encoded)
        streams[name] = output.cameras.write(stream, method, folder, out, threads)
    manifest, small = folder.manifest(streams, folder.extras()), {}
    for path, array in folder.arrays.items():
        if len(array) <= _SMALL_FILE_BYTES:
            small[path] = array.read(0, len(array))
        else:
            write_pieces(out / path, array.blocks())
    write_files(out, small)
    (out / EPISODE_FILE).write_bytes(manifest)
