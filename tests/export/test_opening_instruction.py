"""An episode may open with an instruction that is not its first frame's, such as the whole task over its steps."""

import numpy as np
import pytest

import potato_core as potato
from potato_core.plugins import Summary
from tests.support.recordings import WRITERS


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("steps", [("reach", "reach", "lift"), ("reach",) * 3], ids=["changing", "steady"])
def test_it_is_kept_and_listed(tmp_path, writer, steps):
    signals = {"action": np.zeros((3, 2), np.float32)}
    episode = potato.Episode("0", fps=10, signals=signals, instruction="tidy up", instructions=steps)
    potato.export(potato.from_episodes([episode]), tmp_path / "out", writer)
    copy = potato.open(tmp_path / "out")
    assert (copy[0].instruction, copy[0].instructions) == ("tidy up", steps)
    assert list(copy.reader.summaries([0], scan=True)) == [Summary.of(episode)]
