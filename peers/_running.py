"""Run a script inside a peer, with its network clients switched off."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from peers._environments import python
from peers._errors import checked_output

# TFDS has no such switch: its scripts set `tfds.core.utils.gcs_utils._is_gcs_disabled = True` themselves.
OFFLINE_ENV: Mapping[str, str] = MappingProxyType(
    {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "GCSFS_NO_TELEMETRY": "1",
        "HF_DATASETS_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "NO_GCE_CHECK": "true",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_MODE": "disabled",
    }
)

# These would make a peer import the caller's packages, or miss its own compiled bytecode.
_NOT_INHERITED = frozenset({"PYTHONHOME", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "VIRTUAL_ENV"})


def environ() -> dict[str, str]:
    """The environment variables for a peer's process: the caller's, with `OFFLINE_ENV` on top."""
    inherited = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
    return {"TF_CPP_MIN_LOG_LEVEL": "2", **inherited, **OFFLINE_ENV}


def run(name: str, script: str | Path, *args: object) -> str:
    """Run a script file in a peer and return its standard output. A failure raises `PeerError` with all output."""
    return checked_output([python(name), script, *map(str, args)], environ())
