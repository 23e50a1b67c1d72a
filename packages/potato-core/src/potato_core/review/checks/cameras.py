"""The checks for a camera that is dark, blurred or swapped in one episode, compared with the other episodes."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from potato_core.model.indexing import Array
from potato_core.model.pixels import cell_means
from potato_core.plugins.checking import Finding
from potato_core.review.checks.codes import finding
from potato_core.review.checks.outliers import deviation, figure, peer_groups, usual_range

#: How many frames of each episode are looked at.
SAMPLED_FRAMES = 12
_CELLS, _SHARPNESS_SIDE = 4, 240
_SAMPLE_DTYPE = np.dtype(
    [
        *((name, "f4", ()) for name in ("brightness", "brightness_frame", "sharpness", "sharpness_frame")),
        ("thumbnail", "u1", (_CELLS * _CELLS * 3,)),
    ]
)
# The minimum factors by which an episode must fall below the median to be reported.
_DARK_FACTOR, _BLUR_FACTOR = 2.0, 1.3
# Two cameras are swapped if their distance from each other's usual image is at most this share of their distance from
# their own.
_SWAPPED_SHARE = 0.8
_FAULTS = (
    ("camera-dark", "brightness", _DARK_FACTOR, "of 255", "See whether the light was off or the lens covered."),
    ("camera-blurred", "sharpness", _BLUR_FACTOR, "of 100", "See whether it was out of focus or smeared."),
)


class CameraSample:
    """The brightness, sharpness and thumbnail of one camera in one episode, from a sample of its colour frames."""

    def __init__(self) -> None:
        self._samples: list[tuple[int, float, float]] = []
        self._thumbnails: list[Array] = []

    def add(self, frame: int, image: Array) -> None:
        if image.dtype != np.uint8 or min(image.shape[:2]) < 4 * _CELLS:
            return
        small = cell_means(image[..., :3], max(1, min(image.shape[:2]) // _SHARPNESS_SIDE))
        grey = small.mean(2)
        # Blur reduces second differences more than first ones, and their ratio does not depend on the brightness.
        slopes = sum(np.square(rows[2:] - rows[:-2]).mean() for rows in (grey, grey.T))
        bends = sum(np.square(np.diff(grey, 2, axis)).mean() for axis in (0, 1))
        self._samples.append((frame, float(grey.mean()), 100 * float(np.sqrt(bends / (bends + slopes + 1e-9)))))
        height, width = (side // _CELLS for side in grey.shape)
        cells = small[: height * _CELLS, : width * _CELLS].reshape(_CELLS, height, _CELLS, width, -1).mean((1, 3))
        self._thumbnails.append(np.broadcast_to(cells[..., : 3 if cells.shape[2] == 3 else 1], (_CELLS, _CELLS, 3)))

    def record(self) -> bytes | None:
        """The summary as bytes, or None if no frame was usable.

        It keeps the lower quartiles, so that a fault in part of the episode is reported but a passing hand is not.
        """
        if not self._samples:
            return None
        record = np.zeros((), _SAMPLE_DTYPE)
        for column, name in ((1, "brightness"), (2, "sharpness")):
            sample = sorted(self._samples, key=lambda one: one[column])[len(self._samples) // 4]
            record[name], record[f"{name}_frame"] = sample[column], sample[0]
        record["thumbnail"] = np.mean(self._thumbnails, 0).ravel()
        return record.tobytes()


class CameraChecks:
    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids
        self._looks: dict[str, tuple[array[int], bytearray]] = defaultdict(lambda: (array("q"), bytearray()))

    def add(self, position: int, looks: Mapping[str, bytes]) -> None:
        for camera, record in looks.items():
            self._looks[camera][0].append(position)
            self._looks[camera][1].extend(record)

    def findings(self, tasks: Array) -> Iterator[Finding]:
        cameras = {
            name: (np.asarray(at), np.frombuffer(packed, _SAMPLE_DTYPE)) for name, (at, packed) in self._looks.items()
        }
        swapped = set()
        for first, second in combinations(cameras, 2):
            positions, one, other = np.intersect1d(cameras[first][0], cameras[second][0], return_indices=True)
            pair = np.stack([cameras[first][1]["thumbnail"][one], cameras[second][1]["thumbnail"][other]], 1)
            for position, message in _swaps(pair, positions, tasks, second):
                swapped |= {(position, first), (position, second)}
                yield finding("camera-swapped", message, self._ids[position], first, frame=0)
        for camera, (positions, looks) in cameras.items():
            for peers in (one for one in peer_groups(tasks[positions]) if one.are_alike):
                own, is_open = looks[peers.places], peers.is_judged.copy()
                for code, name, factor, scale, advice in _FAULTS:
                    is_odd = deviation(own[name], factor) < -1
                    usual = usual_range(own[name], is_odd) if is_odd.any() else ""
                    for place in np.flatnonzero(is_odd & is_open):
                        if ((position := int(positions[peers.places[place]])), camera) not in swapped:
                            message = (
                                f"its {name} is {figure(own[name][place])} {scale}, and {usual} is usual. {advice}"
                            )
                            yield finding(code, message, self._ids[position], camera, frame=own[f"{name}_frame"][place])
                    is_open &= ~is_odd


def _swaps(thumbnails: Array, positions: Array, tasks: Array, second: str) -> Iterator[tuple[int, str]]:
    """`thumbnails` has the shape (episodes, two cameras, cells)."""
    for peers in (one for one in peer_groups(tasks[positions]) if one.are_alike):
        pair = thumbnails[peers.places].astype(np.float32)
        usual = np.median(pair, 0)
        own, crossed = np.abs(pair - usual).mean(2), np.abs(pair - usual[::-1]).mean(2)
        is_odd = (crossed < own).all(1) & (crossed.sum(1) < _SWAPPED_SHARE * own.sum(1))
        usual_distance = usual_range(own[:, 0], is_odd) if is_odd.any() else ""
        for place in np.flatnonzero(is_odd & peers.is_judged):
            message = (
                f"it looks swapped with {second}: it is {figure(crossed[place, 0])} levels from that camera's usual "
                f"image and {figure(own[place, 0])} from its own, where {usual_distance} is usual."
            )
            yield int(positions[peers.places[place]]), message
