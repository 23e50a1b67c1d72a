import json

from potato_core.testing import ReaderConformance


class TestStepLog(ReaderConformance):
    format = "steplog"

    def write_sample(self, directory, expected):
        arrays = {"action": expected.action, "state": expected.state, "camera": expected.pictures}
        for name, values in arrays.items():
            values.tofile(directory / f"{name}.bin")
        index = {
            "fps": expected.fps,
            "fields": {name: {"dtype": one.dtype.name, "shape": one.shape[1:]} for name, one in arrays.items()},
            "episodes": [{"length": len(one), "task": one.instruction} for one in expected.episodes],
        }
        (directory / "steplog.json").write_text(json.dumps(index))
        return directory
