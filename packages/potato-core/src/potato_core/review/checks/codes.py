"""The codes that `check` gives for any format. Once released, a code keeps its meaning."""

from collections.abc import Mapping

from potato_core.plugins.checking import Finding, Severity

CODES: Mapping[str, Severity] = {
    "file-missing": "error",
    "file-damaged": "error",
    "lfs-pointer": "error",
    "unreadable": "error",
    "unsupported": "error",
    "dataset-empty": "error",
    "dataset-untrainable": "warning",
    "episode-empty": "error",
    "length-mismatch": "error",
    "not-finite": "error",
    "timestamps-not-finite": "error",
    "timestamps-backwards": "error",
    "timestamps-repeat": "warning",
    "timestamps-jump": "warning",
    "timestamps-rate": "warning",
    "topic-dropout": "warning",
    "stamps-frozen": "warning",
    "clocks-disagree": "warning",
    "instruction-empty": "warning",
    "instruction-near-duplicate": "warning",
    "episode-duplicate": "warning",
    "episode-motionless": "warning",
    "episode-near-copy": "warning",
    "episode-short": "warning",
    "episode-long": "warning",
    "episode-jerky": "warning",
    "signal-spike": "warning",
    "units-differ": "warning",
    "action-zero": "warning",
    "action-copies-state": "warning",
    "state-frozen": "warning",
    "gripper-unused": "warning",
    "fields-differ": "warning",
    "conventions-differ": "warning",
    "rate-differs": "warning",
    "splits-overlap": "warning",
    "statistics-stale": "warning",
    "statistics-wrong": "error",
    "statistics-empty-range": "error",
    "statistics-camera": "error",
    "statistics-outside": "error",
    "statistics-outside-minor": "warning",
    "frame-undecodable": "error",
    "frame-blank": "warning",
    "frame-frozen": "warning",
    "camera-dark": "warning",
    "camera-blurred": "warning",
    "camera-swapped": "warning",
    "rules-failed": "warning",
}
_OF_THE_DATASET = ("dataset-", "splits-", "statistics-")
#: The codes that can apply to a single episode, and those of them that need every frame decoded.
EPISODE_CODES = tuple(code for code in CODES if not code.startswith(_OF_THE_DATASET))
IMAGE_CODES = tuple(code for code in CODES if code.startswith(("frame-", "camera-")))


def finding(
    code: str,
    message: str,
    episode: str | None = None,
    field: str | None = None,
    file: str | None = None,
    frame: int | None = None,
) -> Finding:
    return Finding(code, CODES[code], message, episode, field, file or None, None if frame is None else int(frame))
