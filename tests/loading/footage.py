"""Small datasets of real video and JPEG files, and a count of what is decoded from them."""

from collections import Counter

import numpy as np
import pytest

import potato_core as potato
from potato_core.media import PictureFrames, VideoFrames, encode_picture
from potato_core.media.images.scaler import ColorScaler
from potato_core.media.video.decoder import VideoDecoder
from potato_core.storage import Source
from tests.loading.making import episode
from tests.support.numbered_frames import numbered_frame, write_numbered_video

SIZE = (24, 32)


class Files(PictureFrames):
    def __init__(self, files, **options):
        super().__init__(**options)
        self.files = files

    def __len__(self):
        return len(self.files)

    def read_files(self, indices):
        return [self.files[index] for index in indices]


def of_frames(*each):
    return potato.from_episodes([episode(n, len(one), streams={"top": one}) for n, one in enumerate(each)])


def videos(folder, episodes=2, length=20, first=0, group=2, **options):
    options = {"g": str(group), "sc_threshold": "0", "bf": "0", **options}
    paths = [
        write_numbered_video(folder / f"{n}.mp4", length, first=first + 100 * n, options=options)
        for n in range(episodes)
    ]
    return of_frames(*(VideoFrames(Source(path)) for path in paths))


def jpegs(episodes=2, length=20):
    numbers = np.arange(length) + 100 * np.arange(episodes)[:, None]
    return of_frames(*(Files([encode_picture(numbered_frame(n), "jpeg") for n in row]) for row in numbers))


@pytest.fixture
def work(monkeypatch):
    """How many video packets have been decoded, and how many images scaled."""
    counts = Counter()

    def count(owner, method, name):
        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *given: (counts.update([name]), original(*given))[1])

    count(VideoDecoder, "_send", "packets")
    count(ColorScaler, "stack", "scaled")
    return counts
