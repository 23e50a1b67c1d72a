"""The codes that `check` gives for any format. Once released, a code keeps its meaning."""

from collections.abc import Mapping

from potato_core.plugins.checking import Finding, Severity

CODES: Mapping[str, Severity] = {
    "file-missing": "error",
    "file-damaged": "error",
    "lfs-pointer": "error",
    "unreadable": "error",
    "dataset-empty": "error",
    "episode-empty": "error",
    "length-mismatch": "error",
    "not-finite": "error",
    "timestamps-not-finite": "error",
    "timestamps-backwards": "error",
    "timestamps-repeat": "warning",
    "timestamps-jump": "warning",
    "timestamps-rate": "warning",
    "instruction-empty": "warning",
    "instruction-near-duplicate": "warning",
    "episode-duplicate": "warning",
    "episode-motionless": "warning",
    "fields-differ": "warning",
    "conventions-differ": "warning",
    "rate-differs": "warning",
    "splits-overlap": "warning",
    "statistics-stale": "warning",
    "statistics-wrong": "error",
    "statistics-outside": "error",
    "statistics-outside-minor": "warning",
    "frame-undecodable": "error",
    "frame-blank": "warning",
    "frame-frozen": "warning",
    "rules-failed": "warning",
}


def finding(
    code: str, message: str, episode: str | None = None, field: str | None = None, file: str | None = None
) -> Finding:
    return Finding(code, CODES[code], message, episode, field, file or None)
