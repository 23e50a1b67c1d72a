"""A bag in the viewer."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.support import teleop


def test_each_topic_is_served_on_its_own_clock(connect, tmp_path):
    client = connect(teleop.write_take(tmp_path / "take.mcap", 0.5))

    def get(route, **parameters):
        return client.get(route, params={"episode": 0, **parameters}).raise_for_status().content

    assert b"leader/joint_states/position" in get("api/episode")
    # The frames are those of the top camera, which begins at 0.105 s.
    for field, (rate, first, _) in [
        ({"signal": "follower/joint_states/position"}, teleop.SCHEDULE[teleop.FOLLOWER]),
        ({"signal": "leader/joint_states/position"}, teleop.SCHEDULE[teleop.LEADER]),
        ({"stream": teleop.WRIST[1:]}, teleop.SCHEDULE[teleop.WRIST]),
    ]:
        seconds = 0.105 + np.frombuffer(get("api/places", **field)) / 30
        np.testing.assert_allclose(seconds, np.arange(first, 0.501, 1 / rate), atol=1e-6)
    image = Image.open(io.BytesIO(get("media", stream=teleop.WRIST[1:], frame=3)))
    assert teleop.image_seconds(np.asarray(image)) == pytest.approx(0.221)
