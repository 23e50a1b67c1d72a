"""Follow an export's openpi config with the real lerobot, and print the figures of the samples. Argument: the export.

openpi is not on PyPI, so its classes are records here, and the steps that they stand for are taken below.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np


class Group(SimpleNamespace):
    def push(self, inputs, outputs):
        return Group(inputs=[*self.inputs, *inputs], outputs=[*outputs, *self.outputs])


def shift_by_state(sign):
    def transform(mask):
        def apply(data):
            shift = np.zeros(data["actions"].shape[-1])
            shift[: len(mask)] = np.array(mask) * data["state"][: len(mask)]
            return {**data, "actions": data["actions"] + sign * shift}

        return apply

    return transform


def picked(keys, sample):
    if isinstance(keys, dict):
        return {name: picked(key, sample) for name, key in keys.items()}
    return np.asarray(sample[keys])


def route_images(data):
    assert {"cam_high"} <= set(data["images"]) <= {"cam_high", "cam_left_wrist", "cam_right_wrist"}
    assert all(len(image) == 3 for image in data["images"].values())
    return data


root = Path(sys.argv[1])
names = dict.fromkeys(["TrainConfig", "SimpleDataConfig", "AssetsConfig", "DataConfig"], SimpleNamespace) | {
    "pi0_config": SimpleNamespace(Pi0Config=SimpleNamespace),
    "weight_loaders": SimpleNamespace(CheckpointWeightLoader=str),
    "aloha_policy": SimpleNamespace(AlohaInputs=lambda adapt_to_pi: None if adapt_to_pi else route_images),
    "_transforms": SimpleNamespace(
        Group=Group,
        RepackTransform=lambda keys: lambda sample: picked(keys, sample),
        DeltaActions=shift_by_state(-1),
        AbsoluteActions=shift_by_state(1),
        make_bool_mask=lambda *runs: [run > 0 for run in runs for _ in range(abs(run))],
    ),
}
(config,) = eval(f"[{(root / 'openpi_config.py').read_text()}]", names)
data, base = config.data, config.data.base_config
os.environ["HF_LEROBOT_HOME"] = str(root.parent)

from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata  # noqa: E402

meta = LeRobotDatasetMetadata(data.repo_id)
offsets = [step / meta.fps for step in range(config.model.action_horizon)]
dataset = LeRobotDataset(data.repo_id, delta_timestamps=dict.fromkeys(base.action_sequence_keys, offsets))
transforms, samples = data.data_transforms(config.model), []
for stored in map(dataset.__getitem__, range(len(dataset))):
    sample = stored | {"prompt": meta.tasks[int(stored["task_index"])]}
    for transform in (*base.repack_transforms.inputs, *transforms.inputs):
        sample = transform(sample)
    samples.append(sample)
    answer = {**sample, "actions": np.pad(sample["actions"], [(0, 0), (0, 32 - sample["actions"].shape[1])])}
    for transform in transforms.outputs:
        answer = transform(answer)
    np.testing.assert_allclose(answer["actions"], stored[base.action_sequence_keys[0]], atol=1e-5)

figures = {}
for key in ("state", "actions"):
    rows = np.vstack([sample[key] for sample in samples]).astype(float)
    found = (rows.mean(0), rows.std(0), *np.quantile(rows, [0.01, 0.99], axis=0))
    figures[key] = {name: one.tolist() for name, one in zip(("mean", "std", "q01", "q99"), found, strict=True)}
written = json.loads(Path(data.assets.assets_dir, data.assets.asset_id, "norm_stats.json").read_text())["norm_stats"]
print(json.dumps({"computed": figures, "written": written, "prompt": str(samples[0]["prompt"])}))
