"""robomimic's `SequenceDataset`, with signals in memory and images read from the file."""

from typing import Any

import protocol
import torch_peer
from robomimic.utils import obs_utils
from robomimic.utils.dataset import SequenceDataset

CAMERAS, STATE = ["agentview_image", "robot0_eye_in_hand_image"], "robot0_joint_pos"


class OneObservation(SequenceDataset):
    """As it comes, it would read an image for each of the 16 actions."""

    def get_obs_sequence_from_demo(self, *arguments: Any, **options: Any) -> Any:
        return super().get_obs_sequence_from_demo(*arguments, **options | {"seq_length": 1})


def as_arrays(batch: dict[str, Any]) -> dict[str, Any]:
    return {"actions": batch["actions"]} | {f"obs/{key}": values[:, 0] for key, values in batch["obs"].items()}


def main() -> None:
    path, settings = protocol.arguments()
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": {"rgb": CAMERAS, "low_dim": [STATE]}})
    dataset = OneObservation(
        path,
        [*CAMERAS, STATE],
        ["actions"],
        seq_length=protocol.HORIZON,
        hdf5_cache_mode=settings["cache_mode"],
        hdf5_use_swmr=settings["swmr"],
        load_next_obs=False,
    )
    torch_peer.measure(dataset, settings, as_arrays)


if __name__ == "__main__":
    main()
