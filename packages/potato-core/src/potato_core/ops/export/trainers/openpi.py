"""openpi: LeRobot v2.1, an entry for its list of configs, and the statistics that fit that entry."""

import json
import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from potato_core.model.errors import IncompatibleError
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.ops.export.trainers.cameras import is_on_wrist, main_view
from potato_core.ops.export.trainers.chunked import ChunkedTrainer, require_subtractable
from potato_core.ops.export.trainers.trainer import TrainingSetup, command, config_name, on_disk, without_instruction
from potato_core.plugins.writing import Plan, Survey, camera_name
from potato_core.statistics import with_usable_quantiles
from potato_core.storage import Destination

# The models pad the state and the action to this width.
_MAX_COMPONENTS = 32
# AlohaInputs(adapt_to_pi=False) only routes these three images, so it serves any robot.
_MAIN, _LEFT, _RIGHT = "cam_high", "cam_left_wrist", "cam_right_wrist"
_INPUTS = {_MAIN: "main view", _LEFT: "left wrist", _RIGHT: "right wrist"}
_CONFIG = """\
# Add this entry to _CONFIGS in src/openpi/training/config.py.
TrainConfig(
    name={name!a},
    # norm_stats.json fits this horizon and these transforms. If you change them, run scripts/compute_norm_stats.py
    # and remove `assets`.
    model=pi0_config.Pi0Config(pi05=True, action_horizon={horizon}),
    weight_loader=weight_loaders.CheckpointWeightLoader('gs://openpi-assets/checkpoints/pi05_base/params'),
    data=SimpleDataConfig(
        repo_id={folder!a},
        assets=AssetsConfig(assets_dir={parent!a}, asset_id={folder!a}),
        base_config=DataConfig(
            prompt_from_task=True,
            action_sequence_keys=({action!a},),
            repack_transforms=_transforms.Group(inputs=[_transforms.RepackTransform({{
                'images': {images!a},
                'state': {state!a},
                'actions': {action!a},
                'prompt': 'prompt',
            }})]),
        ),
        data_transforms=lambda model: _transforms.Group(
            inputs=[aloha_policy.AlohaInputs(adapt_to_pi=False)],
            outputs=[lambda data: {{'actions': data['actions'][..., :{width}]}}],
        ){deltas},
    ),
),
"""
_DELTAS = """.push(
            inputs=[_transforms.DeltaActions(_transforms.make_bool_mask({runs}))],
            outputs=[_transforms.AbsoluteActions(_transforms.make_bool_mask({runs}))],
        )"""


@dataclass(frozen=True)
class OpenPi(ChunkedTrainer):
    name: ClassVar[str] = "openpi"

    horizon: int = 50

    def setup(self, survey: Survey, plan: Plan, out: Destination, is_absolute: bool | None) -> TrainingSetup:
        action, state = self.vector(survey, "action"), self.vector(survey, "state")
        for signal in (action, state):
            if signal.row_shape[0] > _MAX_COMPONENTS:
                raise IncompatibleError(
                    f"openpi's models take at most {_MAX_COMPONENTS} components, and {signal.name} has "
                    f"{signal.row_shape[0]}. Choose some with --{signal.role}, such as 'FIELD[0:14]'."
                )
        # openpi subtracts the state's component at the same index.
        parts, measured = self.parts(action, action), {one.start: one for one in self.parts(state, action)}
        pairs = {
            one.name: one.start in measured and self.is_same(action, one, state, measured[one.start]) for one in parts
        }
        names, on_action = self.relative_parts(pairs, is_absolute)
        relative = [one for one in parts if one.name in names]
        require_subtractable(survey, [((action, one), (state, measured[one.start])) for one in relative])
        runs = [
            (one.end - one.start) * (1 if one in relative else -1) for one in parts if one.end <= state.row_shape[0]
        ]

        images, on_cameras = _images(self.cameras(survey))
        (root, notes), name = on_disk(out), config_name(out)
        parent, folder = posixpath.split(root)
        config = _CONFIG.format(
            name=name,
            parent=parent,
            folder=folder,
            horizon=self.horizon,
            images=images,
            action=action.name,
            state=state.name,
            width=action.row_shape[0],
            deltas=_DELTAS.format(runs=", ".join(map(str, runs))) if relative else "",
        )
        run = command(["uv", "run", "scripts/train.py", name, f"--exp-name={name}"])
        positions = [place for one in relative for place in range(one.start, one.end)]
        return TrainingSetup(
            f"HF_LEROBOT_HOME={shlex.quote(parent)} {run}",
            config,
            [on_action, on_cameras],
            [*notes, *filter(None, [without_instruction(survey)])],
            {"norm_stats.json": partial(_norm_stats, action.name, state.name, int(self.horizon), positions)},
        )


def _images(cameras: Sequence[str]) -> tuple[dict[str, str], str]:
    """The camera for each of the model's image inputs, and a sentence for the plan."""
    main = main_view(cameras)
    wrists = [name for name in cameras if is_on_wrist(name) and name != main]
    if len(cameras) > 3 and (main is None or len(wrists) != 2):
        raise IncompatibleError(
            f"openpi takes three cameras, and there are {list_names([*map(camera_name, cameras)])}. "
            "Choose up to three with --cameras."
        )
    # With up to three cameras all are used, so the names decide only which input each goes to.
    others = [name for name in cameras if name not in wrists and name != main]
    images = {_MAIN: main or (others or wrists).pop(0)}
    for slot, side in ((_LEFT, "left"), (_RIGHT, "right")):
        if sided := [name for name in wrists if side in name.lower() and name not in images.values()]:
            images[slot] = sided[0]
    rest = [name for name in (*wrists, *others) if name not in images.values()]
    images |= dict(zip([slot for slot in (_LEFT, _RIGHT) if slot not in images], rest, strict=False))
    uses = [f"{camera_name(name)} as its {_INPUTS[slot]}" for slot, name in images.items()]
    unused = [camera_name(name) for name in cameras if name not in images.values()]
    left = f", and has no room for {list_names(unused)}. --cameras chooses others" if unused else ""
    return images, f"The model sees {', '.join(uses)}{left}."


def _norm_stats(action: str, state: str, horizon: int, relative: Sequence[int], written: Reader) -> bytes:
    from potato_core.loading.plan.relative_statistics import chunk_statistics

    found = {
        "state": with_usable_quantiles(chunk_statistics(written, state, 1).figures()),
        "actions": with_usable_quantiles(chunk_statistics(written, action, horizon, state, relative).figures()),
    }
    figures = {name: {key: one[key].tolist() for key in ("mean", "std", "q01", "q99")} for name, one in found.items()}
    return json.dumps({"norm_stats": figures}, indent=2).encode() + b"\n"
