"""What every format must do, as tests to inherit."""

import json
import multiprocessing
import pickle
import re
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from potato_core import opening
from potato_core.dataset import Dataset
from potato_core.model.errors import EpisodeNotFoundError, OptionError, PotatoError
from potato_core.model.field import Field
from potato_core.model.naming import match_episode
from potato_core.plugins import Claim, Miss, Source, registry
from potato_core.storage import Destination
from potato_core.storage.caches import clear_process_caches
from potato_core.testing import fast_paths
from potato_core.testing.contents import contents, contents_in_child
from potato_core.testing.damage import check_damaged, files_to_damage
from potato_core.testing.fast_paths import assert_same
from potato_core.testing.foreign_files import write_foreign_files
from potato_core.testing.sample import Sample, make_sample

_ODD_NAME = "run [1] 50% #2 é*"
_SELECTORS = (0, -1, slice(1, 3), slice(1, None), slice(None, None, -2), slice(2, 2), slice(-2, 99), [2, 0, 2])


class ReaderConformance:
    """Subclass this as `Test...`, set `format`, and implement `write_sample`. The format must be installed."""

    #: The name of the plugin's entry point.
    format: ClassVar[str]
    #: The names under which the sample's fields are read. None for one that is not written.
    action: ClassVar[str] = "action"
    state: ClassVar[str | None] = "state"
    camera: ClassVar[str | None] = "camera"
    #: The mean error that a lossy codec may leave in a channel of an image. Neighbouring frames differ by 16.
    pixel_tolerance: ClassVar[float] = 0
    stores_fps: ClassVar[bool] = True
    stores_instructions: ClassVar[bool] = True
    #: Whether a dataset can hold only one episode.
    one_episode: ClassVar[bool] = False
    #: False if the format has no index of its episodes, so that a missing episode file cannot be noticed.
    lists_episodes: ClassVar[bool] = True
    #: Given to every `potato.open`.
    options: ClassVar[Mapping[str, Any]] = {}

    def write_sample(self, directory: Path, expected: Sample) -> Path:
        """Write `expected` in the empty `directory`, and return the path to open.

        Use the format's own library, not the plugin's writer, since two bugs could cancel out.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a write_sample method")

    @pytest.fixture
    def stores(self) -> Sequence[tuple[str, Mapping[str, Any]]]:
        """Override this to test stores besides `memory://`, each as a writable folder's URL and its storage options."""
        return ()

    @pytest.fixture
    def sample_path(self, tmp_path: Path) -> Path:
        """The written sample, somewhere below `tmp_path / "sample"`."""
        (tmp_path / "sample").mkdir()
        return Path(self.write_sample(tmp_path / "sample", make_sample(self.one_episode)))

    def test_is_detected(self, sample_path: Path) -> None:
        claim = registry.named(self.format).call("detect", source=Source(sample_path))
        assert isinstance(claim, Claim), f"the sample is not claimed: {claim}"
        assert claim.reason, "a claim needs a reason"
        assert opening.detect(sample_path) == self.format
        assert contents(self._open(sample_path, format=self.format)) == contents(self._open(sample_path))

    def test_leaves_the_files_of_others_alone(self, tmp_path: Path) -> None:
        for path in write_foreign_files(tmp_path / "foreign", self.format):
            answer = registry.named(self.format).call("detect", source=Source(path))
            assert isinstance(answer, Miss), f"{path.name} is not {self.format}, and detect gives {answer}"
            assert answer.reason, "a miss needs a reason"

    def test_episodes_and_their_lengths(self, sample_path: Path) -> None:
        dataset, sample = self._open(sample_path), make_sample(self.one_episode)
        assert [episode.num_frames for episode in dataset] == sample.lengths
        json.dumps(dict(dataset.metadata))
        for episode, expected in zip(dataset, sample.episodes, strict=True):
            json.dumps(dict(episode.metadata))
            assert episode.instruction == (expected.instruction if self.stores_instructions else "")
            assert len(episode.instructions) == len(episode.timestamps) == len(expected)
            assert episode.metadata["fps_is_assumed"] != self.stores_fps, "a rate is assumed unless the files give it"
            assert episode.fps == pytest.approx(sample.fps) or not self.stores_fps

    def test_ids_and_keys(self, sample_path: Path) -> None:
        ids = list(self._open(sample_path).episode_ids)
        assert len(set(ids)) == len(ids), "episode ids must be unique"
        numbers = [int(number) for one in ids for number in re.findall(r"[0-9]+\Z", one)]
        keys: list[str | int] = [*ids, *(number for number in numbers if numbers.count(number) == 1)]
        for key in keys:
            assert opening.read(sample_path, key, **self.options).episode_id == ids[match_episode(key, ids)]
        for absent in ("no_such_episode", 987):
            with pytest.raises(EpisodeNotFoundError):
                self._open(sample_path).episode(absent)

    def test_signals_keep_their_values_and_dtypes(self, sample_path: Path) -> None:
        for episode, expected in zip(self._open(sample_path), make_sample(self.one_episode).episodes, strict=True):
            assert_same(episode.signals.exact(self.action)[:], expected.action, self.action)
            assert episode.signals.exact(self.action).role == "action", "loaders find actions by their role"
            if self.state:
                assert_same(episode.signals.exact(self.state)[:], expected.state, self.state)

    def test_frames(self, sample_path: Path) -> None:
        for episode, expected in zip(self._open(sample_path), make_sample(self.one_episode).episodes, strict=True):
            if self.camera is None:
                assert not episode.streams, "name the stream in `camera`, so that it is tested"
                continue
            stream = episode.streams.exact(self.camera)
            assert (stream.shape, stream.dtype.name, stream.modality) == (expected.pictures.shape, "uint8", "color")
            errors = np.abs(stream[:].astype(int) - expected.pictures).mean(axis=(1, 2))
            assert errors.max() <= self.pixel_tolerance, "the images are not the ones that were written"

    def test_slicing(self, sample_path: Path) -> None:
        for field in self._fields(sample_path):
            whole = field[:].copy()
            for selector in _SELECTORS:
                assert_same(np.asarray(field[selector], whole.dtype), whole[selector, ...], f"{field.name}[{selector}]")

    def test_arrays_are_the_callers_to_change(self, sample_path: Path) -> None:
        for field in self._fields(sample_path):
            whole = field[:].copy()
            for selector in _SELECTORS:
                if isinstance(values := field[selector], np.ndarray):
                    values[...] = 99
            assert_same(field[:], whole, f"{field.name}, after a caller changed an array that it was given,")

    def test_fast_paths(self, sample_path: Path) -> None:
        dataset = self._open(sample_path)
        fast_paths.check_reader(dataset.reader)
        for episode in dataset:
            for name, signal in episode.signals.items():
                fast_paths.check_rows(signal.rows, name)
        for name in dataset[0].streams:
            fast_paths.check_frames([episode.streams.exact(name).frames for episode in dataset], name)

    def test_odd_names_in_the_path(self, sample_path: Path, tmp_path: Path) -> None:
        expected = contents(self._open(sample_path))
        moved = _copy(sample_path, tmp_path, _ODD_NAME)
        assert contents(self._open(moved)) == expected

    def test_remote_urls(
        self, sample_path: Path, tmp_path: Path, stores: Sequence[tuple[str, Mapping[str, Any]]]
    ) -> None:
        expected = contents(self._open(sample_path))
        for url, storage_options in [("memory://conformance", {}), *stores]:
            scratch = Destination(url, storage_options) / uuid.uuid4().hex
            try:
                for file in (tmp_path / "sample").rglob("*"):
                    if file.is_file():
                        (scratch / _ODD_NAME / file.relative_to(tmp_path).as_posix()).write_bytes(file.read_bytes())
                remote = scratch / _ODD_NAME / sample_path.relative_to(tmp_path).as_posix()
                dataset = self._open(remote.url, storage_options=storage_options)
                assert contents(dataset) == expected, f"the sample reads differently from {url}"
                assert contents(pickle.loads(pickle.dumps(dataset))) == expected
            finally:
                scratch.remove_tree()

    def test_pickling(self, sample_path: Path) -> None:
        dataset = self._open(sample_path)
        unread, expected = pickle.dumps(dataset), contents(dataset)
        read, episodes = pickle.dumps(dataset), pickle.dumps(list(dataset))
        clear_process_caches()
        for pickled in (unread, read, episodes):
            assert contents(pickle.loads(pickled)) == expected
        for field in dataset[-1].fields:
            assert_same(pickle.loads(pickle.dumps(field))[:], field[:], f"{field.name}, once pickled,")

    def test_threads(self, sample_path: Path) -> None:
        expected = contents(self._open(sample_path))
        clear_process_caches()
        dataset = self._open(sample_path)
        positions = list(range(len(dataset))) * 4
        with ThreadPoolExecutor(8) as executor:
            # Threads share first the reader, then the episodes too.
            for episode_at in (dataset.__getitem__, list(self._open(sample_path)).__getitem__):
                found = executor.map(partial(lambda get, position: contents([get(position)])[0], episode_at), positions)
                assert list(found) == expected * 4

    @pytest.mark.parametrize(
        "method", [one for one in ("fork", "spawn") if one in multiprocessing.get_all_start_methods()]
    )
    def test_other_processes(self, sample_path: Path, method: str) -> None:
        dataset = self._open(sample_path)
        episodes = list(dataset)
        expected = contents(episodes)
        assert contents_in_child(method, dataset, episodes) == [expected, expected]
        assert contents(episodes) == expected, "the child disturbed its parent's files"

    def test_unknown_options_are_refused(self, sample_path: Path) -> None:
        with pytest.raises(OptionError, match="no_such_option"):
            self._open(sample_path, no_such_option=1)
        assert contents(self._open(sample_path, verify=True)) == contents(self._open(sample_path))

    def test_the_source_is_never_changed(self, sample_path: Path, tmp_path: Path) -> None:
        def snapshot() -> dict[Path, object]:
            paths = (tmp_path / "sample").rglob("*")
            return {path: path.is_file() and (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}

        before = snapshot()
        dataset = self._open(sample_path)
        list(dataset.reader.summaries(range(len(dataset)), True))
        contents(dataset)
        assert snapshot() == before, "reading changed the source"

    def test_other_files_are_refused_when_the_format_is_forced(self, tmp_path: Path) -> None:
        for path in write_foreign_files(tmp_path / "foreign", self.format):
            with pytest.raises(PotatoError):
                contents(self._open(path, format=self.format))

    def test_a_file_that_is_cut_off(self, sample_path: Path, tmp_path: Path) -> None:
        self._check_damage(sample_path, tmp_path, "cut in half", lambda data: data[: len(data) // 2])
        self._check_damage(sample_path, tmp_path, "cut near its end", lambda data: data[:-4])
        self._check_damage(sample_path, tmp_path, "empty", lambda data: b"")

    def test_a_file_that_is_missing(self, sample_path: Path, tmp_path: Path) -> None:
        self._check_damage(sample_path, tmp_path, "missing", lambda data: None)

    def _check_damage(self, path: Path, tmp_path: Path, state: str, change: Callable[[bytes], bytes | None]) -> None:
        sound = contents(self._open(path))
        for number, file in enumerate(files_to_damage(tmp_path / "sample")):
            # Use a new copy each time, so that no cache holds the undamaged file.
            name, relative = f"{state} {number}", file.relative_to(tmp_path)
            copy = _copy(path, tmp_path, name)
            if (data := change(file.read_bytes())) is None:
                (tmp_path / name / relative).unlink()
            else:
                (tmp_path / name / relative).write_bytes(data)
            may_lose_episodes = data is None and not self.lists_episodes
            check_damaged(partial(self._open, copy), sound, f"{relative} {state}", may_lose_episodes)

    def _open(self, url: str | Path, **options: Any) -> Dataset:
        return opening.open(url, **{**self.options, **options})

    def _fields(self, path: Path) -> list[Field]:
        return [field for episode in self._open(path) for field in episode.fields]


def _copy(path: Path, tmp_path: Path, name: str) -> Path:
    """Copy the sample to a folder called `name`, and give the path to open there."""
    shutil.copytree(tmp_path / "sample", tmp_path / name / "sample")
    return tmp_path / name / path.relative_to(tmp_path)
