import json

import pytest

from tests.lerobot.building import write_v2, write_v3
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import write_numbered_video
from tests.support.recordings import write_capture
from tests.support.rlds_files import write_toy


@pytest.fixture(scope="package")
def samples(tmp_path_factory):
    """A folder with a small dataset of each format, under names that need escaping in most places."""
    folder = tmp_path_factory.mktemp("stores") / "run [1] *50% #é"
    folder.mkdir()
    write_v3(folder / "lerobot", video=True, per_file=2)
    write_v2(folder / "lerobot-v2", video=True)
    write_capture(folder / "towels [2].h5")
    write_toy(folder / "rlds", lengths={"train": [2, 1]})
    write_manifest(folder / "manifest", num_frames=2, streams=[{"name": "top", "url": "../top [1] #é 5%.mp4"}])
    write_numbered_video(folder / "top [1] #é 5%.mp4", 2, fps=10)
    rows = [{"episode": "towels [2].h5", "episode_index": 2}, {"episode": "lerobot", "episode_index": 1}]
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder
