"""A dataset that a policy would take, and that cannot be read."""

import h5py
import numpy as np
import pytest

import potato_core as potato


@pytest.mark.filterwarnings("ignore:obs/qpos of episode demo_0 cannot be read")
def test_an_unreadable_observation_is_not_left_out_unasked(tmp_path):
    with h5py.File(tmp_path / "demos.h5", "w") as file:
        file["data/demo_0/actions"] = file["data/demo_0/obs/eef"] = np.ones((5, 2))
        file["data/demo_0/obs/qpos"] = h5py.SoftLink("/gone")
    ds = potato.open(tmp_path / "demos.h5")
    with pytest.raises(potato.CorruptDataError, match=r"drop\('obs/qpos'\)"):
        ds.numpy()
    assert "obs/eef" in next(iter(ds.drop("obs/qpos").numpy(num_workers=0)))
