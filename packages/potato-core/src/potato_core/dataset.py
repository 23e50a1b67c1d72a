"""The user's handle on a sequence of episodes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from potato_core import transforms
from potato_core.loading.plan.sources import Sources
from potato_core.loading.trainable import Trainable
from potato_core.model.episode import Episode, is_assumed
from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array, checked_index, checked_indices, is_single
from potato_core.model.reader import Rate, Reader
from potato_core.model.schema import Schema
from potato_core.model.signal import Role
from potato_core.transforms.episodes.lookup import as_keys
from potato_core.transforms.field_names import FieldNames, Names, as_names
from potato_core.transforms.tracing import SourceConventions

if TYPE_CHECKING:
    from potato_core.engines import EngineName
    from potato_core.review.table import Table, Tables
    from potato_core.transforms.time.staleness import MaxAge, Stale


class Dataset(Trainable):
    """A lazy, picklable sequence of episodes. Get one from `open`, `open_items` or `from_episodes`.

    `resample`, `trim_idle` and `trim` with a `start` must open every episode to list it, so their loaders start slower.
    """

    def __init__(self, reader: Reader, format: str = "memory", url: str = "") -> None:
        self.reader = reader
        self.format = format
        self.url = url

    @property
    def fps(self) -> float | None:
        """The first readable episode's rate, or None if no episode can be read."""
        return None if self._rate is None else self._rate.fps

    @cached_property
    def episode_ids(self) -> Sequence[str]:
        return list(self.reader.episode_ids())

    @cached_property
    def splits(self) -> Mapping[str, Sequence[int]]:
        """The positions in each split. Splits may overlap, and need not cover every episode."""
        return {name: list(positions) for name, positions in self.reader.splits().items()}

    @cached_property
    def metadata(self) -> Mapping[str, Any]:
        """The source's attributes as plain JSON values, with `fps_is_assumed` and `fps_source` if `fps` is known."""
        if self._rate is None:
            return dict(self.reader.metadata())
        source = self._rate.source
        return {**self.reader.metadata(), "fps_is_assumed": is_assumed(source), "fps_source": source}

    @cached_property
    def schema(self) -> Schema:
        """The signals, streams and extras that metadata declares, or that the first readable episode has."""
        return self.reader.schema()

    def __len__(self) -> int:
        return len(self.reader)

    @overload
    def __getitem__(self, selector: SupportsIndex) -> Episode: ...
    @overload
    def __getitem__(self, selector: slice | Sequence[int]) -> "Dataset": ...
    def __getitem__(self, selector: Any) -> "Episode | Dataset":
        if isinstance(selector, str):
            raise TypeError(f"a dataset is indexed by position. For a key, use episode({selector!r}).")
        if is_single(selector):
            return self._at(checked_index(selector, len(self), "the dataset"))
        return self.select(selector)

    def __iter__(self) -> Iterator[Episode]:
        return map(self._at, range(len(self)))

    def episode(self, key: str | int) -> Episode:
        """The episode with this key. 12 means `demo_12` or `episode_index` 12, not position 12."""
        return self._conventions.attach(self.reader.episode_by_key(key))

    def column(self, name: str, allow_mixed: Names = ()) -> list[Array]:
        """One signal's values for every episode, by the format's fastest path. The arrays may be read-only.

        Components are put in the same order in every episode. If the signal means something else in some episodes, for
        example in another unit, this raises an error unless `allow_mixed` names the difference.
        """
        from potato_core.transforms.fields.agreement import checked_allow_mixed, matched_column
        from potato_core.transforms.fields.reshaping import with_parts

        allowed = checked_allow_mixed(allow_mixed)
        if not len(self):
            return []
        part = str(FieldNames(self.reader).part(name, "signal"))
        return matched_column(with_parts(self.reader, [part]), part, allowed)

    def select(self, positions: slice | Sequence[int]) -> "Dataset":
        """The episodes at `positions`, in that order. A repeated episode gets an id such as `demo_0#2`."""
        if is_single(positions):
            raise OptionError(f"select takes a list of positions or a slice. Give select([{positions}]).")
        if isinstance(positions, str | list | tuple) and any(isinstance(one, str) for one in positions[:1]):
            raise OptionError("select takes positions. For keys, use select_episodes.")
        return self._view(transforms.Selection(self.reader, checked_indices(positions, len(self), "the dataset")))

    def split(self, name: str) -> "Dataset":
        """The episodes of one split. `all` is every episode, and lets a loader use the held-out ones too."""
        from potato_core.transforms.episodes.held_out import split_view

        return self._view(split_view(self.reader, name))

    def filter(self, keep: Callable[[Episode], object]) -> "Dataset":
        """The episodes for which `keep(episode)` is true. It is called now for every episode, not lazily."""
        if not callable(keep):
            raise OptionError(
                "filter takes a function of an episode. For a task or keys, use select_task or select_episodes."
            )
        return self.select([position for position, episode in enumerate(self) if keep(episode)])

    def select_episodes(self, keys: str | int | Iterable[str | int]) -> "Dataset":
        """The episodes with these keys, in that order."""
        return self.select(transforms.by_keys(self.reader, as_keys(keys)))

    def exclude(self, keys: str | int | Iterable[str | int]) -> "Dataset":
        """Without the episodes that have these keys. A key that an earlier view already removed is ignored."""
        from potato_core.review.choosing import chosen

        return self._view(transforms.Selection(self.reader, chosen([self.reader], exclude=as_keys(keys))[0]))

    def where(self, expression: str, *, workers: int | None = None, engine: "EngineName" = "local") -> "Dataset":
        """The episodes that match an expression over the columns of `table` and the finding codes of `check`.

        Only as much is read as the expression needs: `"success and operator = 'ann'"` reads no signal.
        """
        from potato_core.review.choosing import matching
        from potato_core.review.expression import Expression

        fits = matching(Expression(expression), [self._tables], np.ones(len(self), bool), workers, engine)
        return self._view(transforms.Selection(self.reader, np.flatnonzero(fits)))

    def usable(self, *, deep: bool = False, workers: int | None = None, engine: "EngineName" = "local") -> "Dataset":
        """Without the episodes that are rejected in the labels, outside a `usable` mask, unreadable or have errors.

        Episodes with only warnings are kept. `deep` also decodes every frame.
        """
        from potato_core.review.choosing import usable

        return self.select(usable(self.reader, deep, workers, engine))

    def make_splits(self, shares: Mapping[str, float], seed: int = 0) -> "Dataset":
        """With new splits of about these fractions, such as `{"val": 0.1}`. The remaining episodes are `train`.

        An episode's split depends only on the seed and its own recorded values, so it does not change when episodes are
        added. With the same seed, it also survives an export that changed those values. An existing held-out split with
        another name keeps its episodes.
        """
        from potato_core.transforms.episodes.made_splits import with_made_splits

        return self._view(with_made_splits([self.reader], shares, seed)[0])

    def table(
        self,
        *,
        metrics: bool = True,
        findings: bool = False,
        deep: bool = False,
        workers: int | None = None,
        engine: "EngineName" = "local",
    ) -> "Table":
        """A dict of columns with one row per episode, ready for `pandas.DataFrame`. It is cached on disk.

        With `metrics=False`, no signal is read. `findings` adds what `check` finds, and `deep` adds its image checks.
        An attribute whose name is taken by another column becomes `metadata.NAME`.
        """
        from potato_core.review.scan import Depth

        depth = (
            Depth.IMAGES if deep else Depth.FINDINGS if findings else Depth.MEASURES if metrics else Depth.ATTRIBUTES
        )
        # A copy, so that a caller who changes it does not change what `where` sees.
        return self._tables.at(depth, workers, engine).copy()

    def select_task(self, text: str) -> "Dataset":
        """The episodes whose first instruction is `text` or, if there are none, contains it (ignoring case)."""
        return self.select(transforms.by_task(self.reader, text))

    def concatenate(self, *others: "Dataset") -> "Dataset":
        """These episodes, then the others'. Ids gain their source's number (`1/demo_0`), and splits are joined.

        Fields that disagree between the datasets raise an error only once they are batched, summarised or exported.
        """
        if not all(isinstance(one, Dataset) for one in others):
            raise OptionError("concatenate takes datasets one by one, as in a.concatenate(b, c).")
        formats, urls = ({getattr(one, label) for one in (self, *others)} for label in ("format", "url"))
        reader = transforms.Concatenation(one.reader for one in (self, *others))
        return Dataset(reader, self.format if len(formats) == 1 else "mixed", self.url if len(urls) == 1 else "")

    def rename(self, names: Mapping[str, str]) -> "Dataset":
        """Signals, cameras and extras under new names, given as `{old: new}`. Two fields can swap names."""
        return self._view(transforms.Renamed(self.reader, names))

    def keep(self, signals: Names | None = None, cameras: Names | None = None) -> "Dataset":
        """Only the signals and the cameras named. None keeps all of a kind, and `[]` none."""
        return self._view(transforms.Kept(self.reader, signals, cameras))

    def drop(self, *names: Names) -> "Dataset":
        """Without these signals, cameras and extras, in whichever episodes have them."""
        return self._view(transforms.Dropped(self.reader, _flattened(names)))

    def resample(
        self,
        fps: float,
        interpolate: Mapping[str, str] | None = None,
        max_gap: float = 1.0,
        *,
        max_age: "MaxAge | None" = None,
        stale: "Stale" = "refuse",
    ) -> "Dataset":
        """Every field resampled to `fps`, using the episode's or the field's own timestamps if there are any.

        Each field follows the rule for its kind, unless `interpolate` gives a signal `nearest`, `hold`, `linear`,
        `slerp`, `angle` or `sum`. An action that may be a delta needs one. Gaps of over `max_gap` seconds are refused.

        In a bag, each frame takes each topic's last message, if that is at most `max_age` seconds old (one number, or
        one per field). A frame with an older message is an error, unless `stale` is `trim` (leave out such frames at
        the end) or `drop` (leave them all out).
        """
        return self._view(transforms.Resampled(self.reader, fps, interpolate, max_gap, max_age, stale))

    def with_action(self, *fields: Names, name: str | None = None) -> "Dataset":
        """With one action signal: a recorded one, several joined, `joints/position` or `joints/position_delta`.

        Each field may be part of a signal, as in `pose[0:3]` or `action[pan,lift]`. A new signal is named `action`,
        unless you give `name`. If its parts have different units, its unit lists them, as in `arm: rad; gripper: m`.
        """
        from potato_core.transforms.fields.with_role import with_role

        return self._view(with_role(self.reader, "action", _flattened(fields), name))

    def with_state(self, *fields: Names, name: str | None = None) -> "Dataset":
        """With one state signal: a recorded one, or several joined. Former states stay, as observations."""
        from potato_core.transforms.fields.with_role import with_role

        return self._view(with_role(self.reader, "state", _flattened(fields), name))

    def with_signal(
        self,
        name: str,
        compute: Callable[[Episode], ArrayLike],
        role: Role | None = None,
        names: Sequence[str] | None = None,
        unit: str | None = None,
    ) -> "Dataset":
        """With a signal that `compute(episode)` gives, one row per frame. It replaces a signal of the same name."""
        return self._view(transforms.WithSignal(self.reader, name, compute, role, names, unit))

    def cast(self, dtypes: Mapping[str, DTypeLike]) -> "Dataset":
        """With signals in other dtypes. Reading a value that would overflow, or lose its fraction, is an error."""
        return self._view(transforms.Cast(self.reader, dtypes))

    def with_components(self, names: Mapping[str, Sequence[str]]) -> "Dataset":
        """With signals' components named. Where an episode has the same names in another order, they are reordered."""
        return self._view(transforms.WithComponents(self.reader, names))

    def with_rotation(self, field: str, source: str, target: str) -> "Dataset":
        """With the rotations in a signal, or in components such as `pose[3:6]`, converted to another form.

        The forms are `euler_xyz` or any other axes (capitals for intrinsic ones), `quat_xyzw`, `quat_wxyz`, `rotvec`,
        `rot6d`, `rot6d_rows` and `matrix`. Angles are radians, unless the form ends in `_deg` or the unit is `deg`.
        """
        from potato_core.transforms.fields.with_rotation import WithRotation

        return self._view(WithRotation(self.reader, {field: (source, target)}))

    def with_task(self, task: str | Mapping[str, str]) -> "Dataset":
        """With one instruction for every frame, or with instructions replaced by `{old: new}`.

        Each `old` must exist.
        """
        return self._view(transforms.WithTask(self.reader, task))

    def with_labels(self, url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> "Dataset":
        """With a labels file's phases as the signals `phase` and `phase_index`, and its outcomes as metadata."""
        from potato_core.labels.view import with_labels

        return self._view(with_labels([self.reader], url, storage_options)[0])

    def trim(self, start: int = 0, stop: int | None = None, keep_outcome: bool = True) -> "Dataset":
        """The frames `[start:stop]` of each episode. Negative numbers count from its end.

        With `keep_outcome`, the rewards and terminal flags of the removed frames move to the nearest remaining frame.
        """
        return self._view(transforms.Trimmed(self.reader, start, stop, keep_outcome))

    def trim_idle(self, signals: Names | None = None, threshold: float = 0.01, margin: int = 0) -> "Dataset":
        """Without the idle frames before the first motion and after the last, except `margin` frames on each side.

        Motion is a change of more than `threshold` of a component's range in `signals`, by default states and actions.
        """
        return self._view(transforms.IdleTrimmed(self.reader, signals, threshold, margin))

    def resize(self, size: Sequence[int] | Mapping[str, Sequence[int]]) -> "Dataset":
        """With images resized to `(height, width)`: one size for all cameras, or a size for each camera named."""
        return self._view(transforms.Resized(self.reader, size))

    def flip(self, camera: Names, direction: str = "vertical") -> "Dataset":
        """With a camera flipped `vertical` (upside down), `horizontal` (mirrored) or `both` (turned by 180 degrees)."""
        return self._view(transforms.Flipped(self.reader, camera, direction))

    def swap_channels(self, camera: Names) -> "Dataset":
        """With a camera's red and blue exchanged."""
        return self._view(transforms.ChannelsSwapped(self.reader, camera))

    @cached_property
    def _rate(self) -> Rate | None:
        return self.reader.rate()

    @cached_property
    def _tables(self) -> "Tables":
        from potato_core.review.table import Tables

        return Tables(self.reader)

    @cached_property
    def _conventions(self) -> SourceConventions:
        return SourceConventions(self.reader)

    def _at(self, position: int) -> Episode:
        return self._conventions.attach(self.reader.episode(position), position)

    def _sources(self) -> Sources:
        return Sources((self.reader,), (self.url or "the dataset",))

    def _view(self, reader: Reader) -> "Dataset":
        return Dataset(reader, self.format, self.url)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.reader, self.format, self.url)

    def _repr_html_(self) -> str:
        from potato_core.review.dataset_page import dataset_page

        return dataset_page(self.reader, self.url, self.format)

    def __repr__(self) -> str:
        return f"Dataset({self.url!r}, format={self.format!r}, episodes={len(self)})"


def _flattened(names: Iterable[Names]) -> list[str]:
    return [name for some in names for name in as_names(some)]
