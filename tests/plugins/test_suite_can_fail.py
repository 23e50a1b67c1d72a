"""A small sound plugin passes the suite, and each way of breaking it fails the test that is there to catch it."""

import inspect
import pickle

import numpy as np
import pytest

from potato_core.model.errors import PotatoError
from potato_core.testing import ReaderConformance
from tests.support.third_party import installed_plugins

TOY = """
import io, os, threading
import numpy as np

def load(file):
    try:
        return np.load(io.BytesIO(file.read_bytes()))
    except (ValueError, EOFError) as error:
        raise file.damaged(str(error))

class Values(Rows):
    def __init__(self, values): self.values = values
    shape = property(lambda self: self.values.shape)
    dtype = property(lambda self: self.values.dtype)
    def read(self, start, stop): return self.values[start:stop].copy()
    # rows

class Pictures(RawFrames):
    pass  # frames

class Toy(Reader):
    def __init__(self, source):
        self.source, self.count = source, len(load(source / "toy.npy"))
        # init
    def __len__(self): return self.count
    def episode(self, position):
        # episode
        part = lambda name: load(self.source / f"{name}{position}.npy")
        signals = [Signal("action", Values(part("action")), role="action"), Signal("state", Values(part("state")))]
        streams = [Stream("camera", Pictures(Values(part("pictures"))))]
        return Episode(f"take_{position}", fps=30, fps_source="default", signals=signals, streams=streams)
    # reader

@hookimpl
def detect(source):
    return Claim("toy", Evidence.LAYOUT, "toy.npy") if source.exists("toy.npy") else Miss("no toy.npy")

@hookimpl
def read(source, options):
    check_options(options, "toy")
    return Toy(source)
"""
# The test that must fail, what is replaced in the plugin, and by what.
FAULTS = [
    ("is_detected", 'exists("toy.npy")', 'exists("other.npy")'),
    ("leaves_the_files_of_others_alone", 'exists("toy.npy")', 'exists("toy.npy") or source.exists("data")'),
    ("episodes_and_their_lengths", "fps=30,", "fps=30, num_frames=5,"),
    ("episodes_and_their_lengths", '"default"', '"stated"'),
    ("ids_and_keys", 'f"take_{position}"', '"take"'),
    ("signals_keep_their_values_and_dtypes", 'part("state")', 'part("state").astype("f4")'),
    ("signals_keep_their_values_and_dtypes", 'part("state")', 'part("state").astype("f4").astype("f8")'),
    ("frames", 'part("pictures")', 'part("pictures")[..., ::-1]'),
    ("frames", 'part("pictures")', 'part("pictures")[:, ::-1]'),
    ("slicing", "[start:stop]", "[: stop - start]"),
    ("arrays_are_the_callers_to_change", "[start:stop].copy()", "[start:stop]"),
    ("fast_paths", "# rows", "def take(self, indices): return self.values[np.sort(indices)]"),
    ("fast_paths", "pass  # frames", "def group_starts(self): return np.array([1])"),
    ("fast_paths", "pass  # frames", "def fetch(self, indices): return self.select(np.sort(indices))"),
    ("fast_paths", "pass  # frames", "gather_into = classmethod(lambda *arguments: None)"),
    ("fast_paths", "# reader", "def episode_ids(self): return ['a', 'b', 'c']"),
    ("fast_paths", "# reader", "def episode_by_key(self, key): return self.episode(0)"),
    ("fast_paths", "# reader", "def summaries(self, positions, scan): return [Summary(5, '') for _ in positions]"),
    ("fast_paths", "# reader", "def column(self, name, at): return Reader.column(self, name, sorted(at))"),
    ("fast_paths", "# reader", "def schema(self): return Schema()"),
    ("odd_names_in_the_path", "file.read_bytes()", "Source(file.url.partition('#')[0]).read_bytes()"),
    ("remote_urls", "io.BytesIO(file.read_bytes())", "file.url"),
    ("pickling", "# init", "self.lock = threading.Lock()"),
    ("threads", "# episode", "position *= threading.current_thread() is threading.main_thread()"),
    ("other_processes", "# episode", "position *= vars(self).setdefault('pid', os.getpid()) == os.getpid()"),
    ("unknown_options_are_refused", 'check_options(options, "toy")', "pass"),
    ("the_source_is_never_changed", "# init", "np.save(source.url + '/index', [])"),
    ("other_files_are_refused_when_the_format_is_forced", 'len(load(source / "toy.npy"))', "0"),
    ("a_file_that_is_cut_off", "raise file.damaged(str(error))", "raise"),
    ("a_file_that_is_cut_off", "raise file.damaged(str(error))", "return np.zeros((3, 48, 64, 3), np.uint8)"),
    ("a_file_that_is_missing", "streams=streams", "streams=streams[: self.source.exists('pictures0.npy')]"),
    ("a_file_that_is_missing", "# init", "self.count -= not source.exists('action2.npy')"),
]


class Toy(ReaderConformance):
    format = "toy"
    stores_fps = stores_instructions = False

    def write_sample(self, directory, expected):
        np.save(directory / "toy", expected.lengths)
        for position, episode in enumerate(expected.episodes):
            for name in ("action", "state", "pictures"):
                np.save(directory / f"{name}{position}", getattr(episode, name))
        return directory


class TestSoundToy(Toy):
    @pytest.fixture(autouse=True)
    def installed(self, tmp_path):
        with installed_plugins(tmp_path / "site", toy=TOY):
            yield


class TestBrokenToy:
    write_sample = Toy.write_sample
    one_episode = False
    sample_path = ReaderConformance.sample_path

    @pytest.mark.parametrize(("test", "sound", "broken"), FAULTS, ids=[fault[0] for fault in FAULTS])
    def test_is_caught(self, sample_path, tmp_path, test, sound, broken):
        assert TOY.count(sound) == 1
        run = getattr(Toy(), f"test_{test}")
        given = {"sample_path": sample_path, "tmp_path": tmp_path, "stores": (), "method": "fork"}
        failures = (AssertionError, pytest.fail.Exception, PotatoError, pickle.PicklingError, OSError)
        expected = TypeError if test == "pickling" else failures
        with installed_plugins(tmp_path / "site", toy=TOY.replace(sound, broken)), pytest.raises(expected):
            run(**{name: given[name] for name in inspect.signature(run).parameters})


def test_every_test_of_the_suite_is_seen_to_fail():
    assert {f"test_{test}" for test, _, _ in FAULTS} == {name for name in dir(Toy) if name.startswith("test_")}
