"""What must hold for every view: its fast paths say what its episodes say, and it pickles."""

import json
import pickle

import numpy as np

from potato_core.model.reader import lineage
from potato_core.model.schema import Schema


def checked(view):
    """`view`, once its fast paths have been compared with its episodes, before and after pickling."""
    episodes, positions = list(view), range(len(view))
    copy = pickle.loads(pickle.dumps(view))
    changes = [one.change() for one in lineage(view.reader)]
    assert json.loads(json.dumps(changes, allow_nan=False)) == [one.change() for one in lineage(copy.reader)]
    assert copy.episode_ids == [episode.episode_id for episode in episodes]
    assert len(set(copy.episode_ids)) == len(view)
    assert (copy.schema, copy.fps) == (Schema.of(episodes[0]), episodes[0].fps)
    lines = [(episode.num_frames, episode.instruction, None) for episode in episodes]
    for summary, line, episode in zip(copy.reader.summaries(positions, True), lines, episodes, strict=True):
        assert summary[:3] == line
        assert {summary.instruction, *summary.later_instructions} >= set(episode.instructions)
    for quick, line in zip(copy.reader.summaries(positions, False), lines, strict=True):
        assert all(said in (None, true) for said, true in zip(quick[:3], line, strict=True))
    for name in episodes[0].signals:
        having = [position for position in positions if name in episodes[position].signals]
        for position, values in zip(having, copy.reader.column(name, having), strict=True):
            signal = pickle.loads(pickle.dumps(episodes[position])).signals.exact(name)
            assert (values.dtype, values.shape) == (signal.dtype, signal.shape)
            np.testing.assert_array_equal(values, signal[:])
    return view
