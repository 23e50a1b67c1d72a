"""Moving batches to a device while the training step before them still runs."""

import copy
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from potato_core.loading.run.collate import BatchResult
from potato_core.model.errors import OptionError


def checked_device(given: Any) -> Any:
    """The `torch.device`, with its index, since another thread has another current device."""
    import torch

    try:
        return torch.empty(0, device=given).device
    # A build of torch without CUDA raises AssertionError, and one without some other backends ImportError.
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise OptionError(
            f"device is {given!r}, which torch cannot use here ({reason}). Give another, or leave device= out."
        ) from None


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """A transform may return its tensors in dicts, lists and tuples."""
    import torch

    if torch.is_tensor(value):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, one) for one in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_tensors(function, one) for one in value)
    if isinstance(value, MutableMapping):
        # A copy keeps the type, such as that of a tokenizer's output.
        mapped = copy.copy(value)
        mapped.update({key: map_tensors(function, one) for key, one in value.items()})
        return mapped
    return value


def on_device(device: Any, results: Iterator[BatchResult]) -> Iterator[BatchResult]:
    """The same batches on `device`. Under CUDA each is copied on a stream of its own, one batch ahead of its use."""
    import torch

    if device.type != "cuda":
        for result in results:
            yield result._replace(batch=map_tensors(lambda tensor: tensor.to(device), result.batch))
        return
    stream = torch.cuda.Stream(device)
    sent = _send_next(results, device, stream)
    while sent is not None:
        (result, copied), sent = sent, None
        if result.error is None:
            sent = _send_next(results, device, stream)
            _receive(result.batch, copied, torch.cuda.current_stream(device))
        yield result


def _send_next(results: Iterator[BatchResult], device: Any, stream: Any) -> tuple[BatchResult, Any] | None:
    """The next batch, on its way, and the event that marks its arrival."""
    import torch

    try:
        if (result := next(results, None)) is None:
            return None
        with torch.cuda.stream(stream):
            batch = map_tensors(lambda tensor: tensor.to(device, non_blocking=True), result.batch)
        return result._replace(batch=batch), stream.record_event()
    except Exception as error:
        # The batch before it is sound, and is delivered first.
        return BatchResult(error=error), None


def _receive(batch: Any, copied: Any, consumer: Any) -> None:
    consumer.wait_event(copied)
    # Otherwise the allocator could give a batch's memory to a later copy while the step still reads it.
    map_tensors(lambda tensor: tensor.record_stream(consumer), batch)
