"""What the stored samples hold. `python -m tests.released.sample FOLDER` writes them with the code as it is now."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import fsspec
import numpy as np

import potato_core as potato
from potato_core import Episode, Signal, Stream
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, Phase
from potato_core.model.fingerprint import Fingerprint
from tests.support.numbered_frames import numbered_frames
from tests.support.recordings import WRITERS

FOLDER = Path(__file__).with_name("stored") / "0.1"
#: Only the formats whose version has changed: the notes of three exports, and labels.
FOLDER_2 = FOLDER.with_name("0.2")
# Labels and loader states name their dataset, which therefore needs the same URL on every machine.
URL = "memory://released/manifest"
LOADER = {"cameras": [], "signals": ["action"], "batch_size": 2, "seed": 7, "num_workers": 0, "normalize": "min_max"}


def original():
    def episode(number, length):
        rows = np.arange(length, dtype=np.float64) + 10 * number
        depth = np.broadcast_to(np.uint16(500 + 100 * rows)[:, None, None, None], (length, 32, 64, 1))
        return Episode(
            f"take_{number}",
            fps=12.5,
            fps_source="published",
            signals=[
                Signal("action", np.stack([rows / 3, -rows], 1), names=["pan", "lift"], unit="rad", role="action"),
                Signal("grip", rows % 2 == 0, role="flag"),
                Signal("remark", [f"é {row:g}" for row in rows]),
            ],
            streams=[
                Stream("top", numbered_frames(length, 10 * number, 64, 64), kind="overhead"),
                Stream("top_depth", depth, modality="depth", unit="mm"),
            ],
            instructions=["fold"] * (length - 1) + [["fold", ""][number]],
            timestamps=np.arange(length) * 0.081,
            extras={"start": np.float32([[number, 0.5]])},
            metadata={"operator": f"crew {number}"},
        )

    return potato.from_episodes(
        [episode(0, 4), episode(1, 3)], splits={"train": [0, 1], "best": [1]}, metadata={"rig": "A"}
    )


def in_memory(folder):
    for file in (folder / "manifest").rglob("*.*"):
        fsspec.filesystem("memory").pipe_file(f"{URL}/{file.relative_to(folder / 'manifest')}", file.read_bytes())
    return potato.open(URL)


def write(folder):
    for writer in WRITERS:
        potato.export(original(), folder / writer, writer, consumer_check=False)
    dataset = in_memory(folder)
    label = Label((Phase(1, 3, "reach"),), outcome="failure", verdict="reject", note="slipped", num_frames=4)
    label = replace(label, fingerprint=Fingerprint.of(dataset[0]))
    origin = dataset.reader.origin(0)
    LabelFile(folder / "labels.jsonl").edit((origin.url, origin.episode_id), Label(), label)

    loader = dataset.numpy(**LOADER)
    batches = iter(loader)
    next(batches)
    training = {"state": loader.state_dict(), "normalizer": loader.normalizer.to_json()}
    training["to_come"] = [[batch["episode"].tolist(), batch["frame"].tolist()] for batch in batches]
    (folder / "training.json").write_text(json.dumps(training) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
