"""Read an export as GR00T's loaders do, with pandas and decord, and save each episode. Arguments: the exports.

GR00T is not on PyPI, so the classes that its config imports are records here.
"""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import decord
import numpy as np
import pandas as pd

stand_in = mock.Mock(ModalityConfig=SimpleNamespace, ActionRepresentation={"RELATIVE": True, "ABSOLUTE": False})
stand_in.ActionConfig = SimpleNamespace
for module in ("gr00t.configs.data.embodiment_configs", "gr00t.data.embodiment_tags", "gr00t.data.types"):
    sys.modules[module] = stand_in

for root in map(Path, sys.argv[1:]):
    config = runpy.run_path(root / "groot_config.py")["config"]
    info, modality, stats = (
        json.loads((root / f"meta/{one}.json").read_text()) for one in ("info", "modality", "stats")
    )
    tasks = pd.read_json(root / "meta/tasks.jsonl", lines=True).set_index("task_index")["task"]
    # Otherwise GR00T computes the statistics again, and writes them into the dataset.
    floats = [name for name, feature in info["features"].items() if "float" in feature["dtype"]]
    assert all({"mean", "std", "min", "max", "q01", "q99"} <= set(stats[name]) for name in (*floats, *stats))

    for entry in map(json.loads, (root / "meta/episodes.jsonl").read_text().splitlines()):
        place = {
            "episode_index": entry["episode_index"],
            "episode_chunk": entry["episode_index"] // info["chunks_size"],
        }
        table, seen = pd.read_parquet(root / info["data_path"].format(**place)), {}
        for section, usual in (("state", "observation.state"), ("action", "action")):
            for name in config[section].modality_keys:
                part = modality[section][name]
                column, places = part.get("original_key", usual), np.arange(part["start"], part["end"])
                assert all(np.isfinite(np.array(figure)[places]).all() for figure in stats[column].values())
                seen[f"{section}.{name}"] = np.stack(table[column])[:, places]
        for name, how in zip(config["action"].modality_keys, config["action"].action_configs, strict=True):
            seen[f"trained.{name}"] = seen[f"action.{name}"] - (seen[f"state.{name}"] if how.rep else 0)
        for name in config["video"].modality_keys:
            key = modality["video"][name]["original_key"]
            video = decord.VideoReader(str(root / info["video_path"].format(video_key=key, **place)))
            feature = info["features"][key]
            assert len(video) == entry["length"]
            assert (feature["info"]["video.channels"], feature["info"]["video.fps"]) == (3, info["fps"])
            # Up to N1.5, a frame is found by its time.
            starts = video.get_frame_timestamp(range(len(video)))[:, :1]
            seen[f"video.{name}"] = video.get_batch(np.abs(starts - table["timestamp"].to_numpy()).argmin(0)).asnumpy()
        (language,) = config["language"].modality_keys
        column = modality["annotation"][language.removeprefix("annotation.")].get("original_key", language)
        np.savez(f"{root}.{entry['episode_index']}.npz", language=tasks[table[column]].to_numpy(str), **seen)
