"""A loader's options, checked before anything is read."""

import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from potato_core.engines.engine import usable_cores
from potato_core.loading.normalizer import MODES, Normalizer
from potato_core.model.arguments import require_choice
from potato_core.model.errors import OptionError
from potato_core.model.naming import offer_names
from potato_core.transforms.components import split_selector
from potato_core.transforms.field_names import as_names
from potato_core.transforms.fields.agreement import checked_allow_mixed

if TYPE_CHECKING:
    from typing_extensions import Self

_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
# This many workers are enough to feed a GPU, and more would only take memory.
_MAX_DEFAULT_WORKERS = 16


@dataclass
class SampleOptions:
    """What a sample holds. `Trainable.numpy` describes each."""

    signals: Sequence[str] | None = None
    cameras: Sequence[str] | None = None
    horizon: int | None = None
    history: int | None = None
    offsets: Mapping[str, Sequence[int]] | None = None
    resize: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    float_dtype: Any = None
    normalize: str | Mapping[str, str] | Normalizer | None = None
    pooled: bool = False
    pad: bool = False
    transform: Callable[[dict[str, Any]], Any] | None = None
    on_error: Literal["raise", "skip"] = "raise"
    allow_mixed: Sequence[str] = ()
    memory: int | None = None
    frame_cache: str | None = None
    frame_cache_size: int | None = None
    relative_to: str | Mapping[str, str] | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Self":
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            hint = "Give it to open(), or use .split(). " if unknown[0] == "split" else ""
            raise OptionError(
                f"there is no option {unknown[0]!r} here. {hint}{offer_names(unknown[0], known, 'options')}"
            )
        return cls(**given)

    def __post_init__(self) -> None:
        self.signals = None if self.signals is None else list(dict.fromkeys(as_names(self.signals)))
        self.cameras = None if self.cameras is None else list(dict.fromkeys(as_names(self.cameras)))
        self.horizon = None if self.horizon is None else whole("horizon", self.horizon, 1)
        self.history = None if self.history is None else whole("history", self.history, 1)
        if not isinstance(self.offsets, Mapping | None):
            raise OptionError(f"offsets is {self.offsets!r}. Give them by name, such as {{'action': [-1, 0, 1]}}.")
        self.offsets = {name: _offsets(name, steps) for name, steps in (self.offsets or {}).items()}
        self.float_dtype = None if self.float_dtype is None else _float_dtype(self.float_dtype)
        self.memory = _bytes("memory", self.memory)
        self.frame_cache_size = _bytes("frame_cache_size", self.frame_cache_size)
        self.frame_cache = None if self.frame_cache is None else _local_folder("frame_cache", self.frame_cache)
        if self.frame_cache is None and self.frame_cache_size is not None:
            raise OptionError("frame_cache_size bounds a frame cache. Give its folder with frame_cache=.")
        self.allow_mixed = checked_allow_mixed(self.allow_mixed)
        require_choice("pooled", self.pooled, (True, False))
        require_choice("pad", self.pad, (True, False))
        require_choice("on_error", self.on_error, ("raise", "skip"))
        if isinstance(self.normalize, Mapping) and {"version", "scales"} <= self.normalize.keys():
            raise OptionError("normalize is a saved normalizer. Give Normalizer.from_json(saved).")
        if not isinstance(self.normalize, Normalizer | None):
            for mode in self.normalize.values() if isinstance(self.normalize, Mapping) else [self.normalize]:
                require_choice("normalize", mode, MODES)
        elif self.pooled:
            raise OptionError(f"pooled=True needs a scaling to pool. Give normalize= one of: {', '.join(MODES)}.")
        if self.transform is not None and not callable(self.transform):
            raise OptionError(f"transform is {self.transform!r}. Give a function that takes a batch and returns one.")
        if self.relative_to is None and isinstance(self.normalize, Normalizer):
            self.relative_to = self.normalize.relative_to
        if self.relative_to is not None:
            states = _states(self.relative_to)
            if self.signals is not None:
                # The inverse needs them.
                self.signals += [split_selector(state)[0] for state in states if state not in self.signals]


@dataclass
class LoaderOptions(SampleOptions):
    batch_size: int = 32
    shuffle: bool | Literal["uniform"] = True
    seed: int = 0
    drop_last: bool = False
    rank: int = 0
    world_size: int = 1
    num_workers: int = 0
    num_processes: int | None = None
    cache: int | None = None
    transform_in_workers: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Self":
        chosen = ("rank", "world_size", "num_workers", "seed")
        given = {name: value for name, value in given.items() if value is not None or name not in chosen}
        running = _distributed()
        if not running and ("rank" in given) != ("world_size" in given):
            raise OptionError("rank and world_size go together, unless torch.distributed is running. Give both.")
        return super().of({"num_workers": _default_workers(running.get("world_size", 1)), **running, **given})

    def __post_init__(self) -> None:
        super().__post_init__()
        self.batch_size = whole("batch_size", self.batch_size, 1)
        self.seed = whole("seed", self.seed, 0)
        self.num_workers = whole("num_workers", self.num_workers, 0)
        self.num_processes = None if self.num_processes is None else whole("num_processes", self.num_processes, 0)
        self.world_size = whole("world_size", self.world_size, 1)
        self.rank = whole("rank", self.rank, 0)
        self.cache = _bytes("cache", self.cache)
        require_choice("drop_last", self.drop_last, (True, False))
        require_choice("transform_in_workers", self.transform_in_workers, (True, False))
        require_choice("shuffle", self.shuffle, (True, False, "uniform"))
        if self.num_processes and not self.num_workers:
            raise OptionError("num_workers=0 leaves all work to the caller's thread. Leave it or num_processes out.")
        if self.rank >= self.world_size:
            raise OptionError(f"rank is {self.rank}, and world_size is {self.world_size}. Ranks count from 0.")

    @property
    def keeps_empty_batches(self) -> bool:
        """Ranks must stay in step, even when every sample of one rank's batch was skipped."""
        return self.world_size > 1


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise OptionError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def _offsets(name: str, steps: Iterable[int]) -> tuple[int, ...]:
    try:
        offsets = tuple(map(operator.index, steps))
    except TypeError:
        offsets = ()
    if not offsets:
        raise OptionError(f"the offsets of {name} are {steps!r}. Give whole numbers of frames, such as [-1, 0, 1].")
    return offsets


def _states(relative_to: object) -> list[str]:
    pairs = relative_to.items() if isinstance(relative_to, Mapping) else [("action", relative_to)]
    if not pairs or not all(isinstance(name, str) and name for pair in pairs for name in pair):
        raise OptionError(
            f"relative_to is {relative_to!r}. Give the state's name, or pairs such as {{'action[0:6]': 'state[0:6]'}}."
        )
    return [str(state) for _, state in pairs]


def _local_folder(name: str, given: Any) -> str:
    if not isinstance(given, str | os.PathLike) or not str(given) or "://" in str(given):
        raise OptionError(f"{name} is {given!r}. Give the path of a folder on a local disk.")
    return os.path.abspath(os.path.expanduser(given))


def _float_dtype(given: Any) -> np.dtype[Any]:
    try:
        if (dtype := np.dtype(given)).kind == "f":
            return dtype
    except TypeError:
        pass
    raise OptionError(f"float_dtype is {given!r}. Use float16, float32 or float64.")


def _bytes(name: str, given: Any) -> int | None:
    if given is None:
        return None
    if not isinstance(given, str):
        return whole(name, int(given) if isinstance(given, float) and given.is_integer() else given, 1)
    if (found := _SIZE.fullmatch(given.strip())) is None:
        raise OptionError(f"{name} is {given!r}. Give a number of bytes, or text such as '512 MiB' or '4 GB'.")
    number, prefix, is_binary = found.groups()
    return int(float(number) * (1024 if is_binary else 1000) ** " kmgt".index((prefix or " ").lower()))


def refuse_late_ranks(options: LoaderOptions) -> None:
    """Refuse a loader without ranks that was made before the process group: every rank would get every sample."""
    if (ranks := _distributed().get("world_size", 1)) > 1 and options.world_size == 1:
        raise OptionError(
            f"this loader was made before torch.distributed started, so all {ranks} ranks would get the same samples. "
            "Make it after init_process_group. If each rank is to see everything, give rank=0, world_size=1."
        )


def _distributed() -> dict[str, int]:
    # If it was never imported, it is not running.
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return {}
    return {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()}


def _default_workers(ranks: int) -> int:
    """One for each core, of this rank's share of the machine."""
    cores = usable_cores()
    if (sharing := os.environ.get("LOCAL_WORLD_SIZE", "")).isdecimal():
        cores //= max(1, int(sharing))
    elif ranks > 1 and (torch := sys.modules.get("torch")):
        # Only torchrun sets that variable. Other launchers start a rank for each GPU, and may have bound it to cores.
        cores = min(cores, (os.cpu_count() or 1) // max(1, min(ranks, torch.cuda.device_count())))
    return max(1, min(_MAX_DEFAULT_WORKERS, cores))
