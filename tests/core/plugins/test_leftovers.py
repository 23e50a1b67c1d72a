import pickle

import numpy as np
import pytest

import potato_core as potato
from potato_core.plugins import ArrayRows, Source
from potato_core.plugins.writing import ExtrasWriter, decode_value, descriptors_of, read_extras, with_descriptors


def test_extras_come_back_as_they_were(tmp_path):
    values = {
        "next_obs": ArrayRows(np.arange(12, dtype=">i2").reshape(4, 3)),
        "hollow": ArrayRows(np.zeros((3, 0))),
        "ragged": [np.float32([1, 2]), np.float32([])],
        "nested": {"bytes": b"\0\xff", "text": np.array(["é", ""], dtype=object), "scalar": np.uint8(7), "none": None},
    }
    extras = potato.Episode("0", fps=1, extras=values).extras
    with open(tmp_path / "extras.bin", "wb") as file:
        writer = ExtrasWriter(file)
        writer.add(extras)
        index = writer.add(extras)
    stored = pickle.loads(pickle.dumps(read_extras(Source(tmp_path / "extras.bin"), index)))
    assert {name: repr(one.read()) for name, one in stored.items()} == {
        name: repr(one.read()) for name, one in extras.items()
    }


@pytest.mark.parametrize("data", [b"{", b'{"array":{"bytes":"AAAA"},"dtype":"O","shape":[1]}', b'{"x":1}', b"\xff"])
def test_a_damaged_value_is_a_clear_error(data):
    with pytest.raises(potato.CorruptDataError, match="extras.bin holds a damaged value"):
        decode_value(data, "extras.bin")


def test_labels_move_to_another_field():
    labelled = potato.Signal("a", [[1, 2]], names=["x", "y"], unit="m", role="state", metadata={"frame": "base"})
    copy = with_descriptors(potato.Signal("b", [[3, 4]]), descriptors_of(labelled))
    assert (copy.name, copy.names, copy.unit, copy.role, copy.metadata) == (
        "b",
        ("x", "y"),
        "m",
        "state",
        {"frame": "base"},
    )
