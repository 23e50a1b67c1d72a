"""Running the user's `transform` so that its random numbers depend only on the seed, epoch, rank and batch."""

import dis
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from types import CodeType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from potato_core.model.errors import WorkerError

Batch: TypeAlias = dict[str, Any]
Transform: TypeAlias = Callable[[Batch], Any]
Key: TypeAlias = tuple[int, ...]

# An adapter's own conversion lies between the loader and the user's function, and passes on only the batch.
_KEY: ContextVar[Key | None] = ContextVar("key", default=None)
# These keep a batch's generators apart from each other, and from the shuffle's, which have the same seed and epoch.
_RNG, _TORCH, _GLOBALS = 0xA06_0, 0xA06_1, 0xA06_2
_TAKING_GENERATORS = {
    *("rand", "randn", "randint", "randperm", "normal", "bernoulli", "multinomial", "poisson", "binomial"),
    *("uniform_", "normal_", "bernoulli_", "random_", "exponential_", "log_normal_", "geometric_", "cauchy_"),
    *("_standard_gamma", "_sample_dirichlet"),
}
# Older versions of torch take no generator for these, so an empty tensor is filled instead.
_FILLS = {"rand_like": "uniform_", "randn_like": "normal_"}


class Postponed(NamedTuple):
    """A batch that a worker has left for the caller's thread to transform."""

    transform: Transform
    batch: Batch
    key: Key


class Augmentation:
    """The user's function, with generators of its own for each batch: the argument `rng`, and one for torch.

    Threads cannot each seed `np.random` or `random`. So batches are transformed in the caller's thread, with those
    seeded and then restored, unless neither the function's code nor its first batch shows a draw from them.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._takes_rng = _needs_rng(function)
        self._uses_globals: bool | None = _names_global_generator(function, set()) or None

    def __call__(self, batch: Batch) -> Any:
        key = _KEY.get()
        arguments = {}
        if self._takes_rng:
            # A sample has no key. A DataLoader seeds `np.random` in each of its processes.
            arguments["rng"] = np.random.default_rng(_seed(key, _RNG) if key else np.random.randint(1 << 31, size=4))
        with _torch_generators(key):
            return self._function(batch, **arguments)

    def in_worker(self, transform: Transform, loop: Key, first: int, batch: Batch, number: int) -> Any:
        """`transform` is this object, or an adapter around it. `number` counts from the loop's `first` batch."""
        postponed = Postponed(transform, batch, (*loop, first + number))
        return _run(postponed) if self._uses_globals is False else postponed

    def in_caller(self, result: Any) -> Any:
        if not isinstance(result, Postponed):
            return result
        if self._uses_globals is False:
            return _run(result)
        seed = _seed(result.key, _GLOBALS)
        with _restoring_globals():
            untouched = None
            if self._uses_globals is None:
                _seed_globals(seed)
                untouched = _draw_from_globals()
            _seed_globals(seed)
            batch = _run(result)
            # An empty batch may have given the function nothing to draw for.
            if untouched is not None and len(result.batch["frame"]):
                self._uses_globals = _draw_from_globals() != untouched
        return batch


def _needs_rng(function: Callable[..., Any]) -> bool:
    """An `rng` that has a default is the user's own."""
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        return False
    return any(one.name == "rng" and one.default is one.empty for one in parameters[1:])


def _names_global_generator(function: Any, seen: set[CodeType]) -> bool:
    """Whether the function, or one of its module that it uses, has a draw in its code, which some batches may skip."""
    if isinstance(function, partial):
        return _names_global_generator(function.func, seen)
    method = function if inspect.isroutine(function) else getattr(function, "forward", function.__call__)
    method = getattr(method, "__func__", method)
    if not inspect.isfunction(method) or (code := method.__code__) in seen:
        return False
    seen.add(code)
    generators = [getattr(draw, "__self__", draw) for draw in (random.random, np.random.normal)]
    return any(
        any(getattr(used, "__self__", None) is one for one in generators)
        or (inspect.isfunction(used) and used.__module__ == method.__module__ and _names_global_generator(used, seen))
        for used in _globals_used(code, method.__globals__)
        if inspect.isroutine(used)
    )


def _globals_used(code: CodeType, known: dict[str, Any]) -> Iterator[Any]:
    """The values of the global names in some code, and of those that follow a module's, as in `np.random.normal`."""
    value = None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = vars(value).get(step.argval)
        else:
            value = known.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
        yield value
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _globals_used(inner, known)


def _run(postponed: Postponed) -> Any:
    token = _KEY.set(postponed.key)
    try:
        return postponed.transform(postponed.batch)
    except SystemExit as error:
        # In the caller's thread it could end the training as if it had succeeded.
        raise WorkerError(f"the transform was ended by {error!r}. Return a batch from it.") from error
    finally:
        _KEY.reset(token)


def _seed(key: Key, purpose: int) -> int:
    return int(np.random.SeedSequence(key, spawn_key=(purpose,)).generate_state(1, np.uint64)[0])


def _torch() -> Any:
    """None if torch was never imported, and so is not in use."""
    return sys.modules.get("torch")


@contextmanager
def _restoring_globals() -> Iterator[None]:
    torch = _torch()
    of_python, of_numpy, of_torch = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        if torch:
            torch.set_rng_state(of_torch)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    # With the same words, Python's generator and NumPy's would give the same numbers.
    np.random.seed([*divmod(seed, 1 << 32), 1])
    if torch := _torch():
        torch.default_generator.manual_seed(seed)


def _draw_from_globals() -> tuple[float, float, float | None]:
    torch = _torch()
    return random.random(), np.random.random(), torch and torch.rand((), device="cpu").item()


def _torch_generators(key: Key | None) -> AbstractContextManager[Any]:
    return _generator_mode()(key) if key and _torch() else nullcontext()


@cache
def _generator_mode() -> Any:
    """The class is made on first use, because its base comes from torch. A mode holds for one thread only."""
    import torch

    class OwnGenerators(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __init__(self, key: Key) -> None:
            super().__init__()
            self._key = key
            self._generators: dict[str, Any] = {}

        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
            if (name in _TAKING_GENERATORS or name in _FILLS) and kwargs.get("generator") is None:
                if name in _FILLS:
                    function, args, kwargs = (
                        getattr(torch.Tensor, _FILLS[name]),
                        [torch.empty_like(*args, **kwargs)],
                        {},
                    )
                tensors = (one for one in (*args, *kwargs.values()) if torch.is_tensor(one))
                device = torch.device(kwargs.get("device") or next(tensors, torch.empty(0)).device)
                if device.type not in self._generators:
                    self._generators[device.type] = torch.Generator(device).manual_seed(_seed(self._key, _TORCH))
                kwargs["generator"] = self._generators[device.type]
            return function(*args, **kwargs)

    return OwnGenerators
