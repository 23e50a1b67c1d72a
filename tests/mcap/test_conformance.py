import pytest

from potato_core.testing import ReaderConformance
from tests.support import bags
from tests.support.rlds_files import image_file


def messages_of(episode, fps, image):
    yield bags.text("/task", 0, episode.instruction)
    for frame in range(len(episode)):
        seconds = frame / fps
        yield bags.Message("/command", seconds, "std_msgs/msg/Float32MultiArray", {"data": episode.action[frame]})
        yield bags.joint_state("/joints", seconds, "abcd", episode.state[frame])
        yield image(seconds, episode.pictures[frame])


class TestMcap(ReaderConformance):
    format = "mcap"
    action, state = "command/data", "joints/position"
    options = {"roles": {action: "action"}}  # noqa: RUF012
    lists_episodes = False
    container = "mcap"

    def write_sample(self, directory, expected):
        for number, episode in enumerate(expected.episodes):
            bags.WRITERS[self.container](directory / f"take_{number}", messages_of(episode, expected.fps, self.image))
        return directory

    def image(self, seconds, pixels):
        return bags.compressed_image("/camera", seconds, image_file(pixels, "PNG"), "png")


@pytest.mark.slow
class TestRos1(TestMcap):
    format, container = "rosbag", "ros1"

    def image(self, seconds, pixels):
        fields = {"height": 48, "width": 64, "step": 192, "encoding": "bgr8", "data": pixels[..., ::-1].tobytes()}
        return bags.Message("/camera", seconds, "sensor_msgs/msg/Image", fields)


@pytest.mark.slow
class TestRos2(TestMcap):
    format, container = "rosbag", "sqlite3"
