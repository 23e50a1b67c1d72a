"""What a machine without a GPU can show of `device=`. Argument: a dataset with the camera `top`."""

import contextlib
import pickle
import sys
from collections import OrderedDict, namedtuple
from unittest import mock

import torch

import potato_core as potato
from potato_core.loading import torch_adapter

OPTIONS = {"cameras": ["top"], "horizon": 3, "batch_size": 4}
Pair = namedtuple("Pair", "image rest")


def check_real_devices(ds):
    devices = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    for device in devices:
        loader = pickle.loads(pickle.dumps(ds.torch(device=device, **OPTIONS)))
        for moved, plain in zip(loader, ds.torch(**OPTIONS), strict=True):
            assert all(one.device.type == device and torch.equal(one.cpu(), plain[key]) for key, one in moved.items())

    def nested(batch):
        return Pair(batch["top"], [OrderedDict(action=batch["action"]), "text"])

    batch = next(iter(ds.torch(device=torch.device("meta"), transform=nested, **OPTIONS)))
    assert (batch.image.is_meta, batch.image.dtype) == (True, torch.uint8)
    assert (type(batch.rest[0]), batch.rest[0]["action"].is_meta, batch.rest[1]) == (OrderedDict, True, "text")
    for device in ["gpu", "cuda:99", 1.5]:
        with contextlib.suppress(potato.OptionError):
            ds.torch(device=device)
            raise AssertionError(f"{device} was accepted")


@contextlib.contextmanager
def recorded_cuda():
    """Stands in for CUDA, and logs what it is asked to do with each batch's images."""
    log, pinned, current = [], [], ["step"]

    class Stream:
        def __init__(self, device, name="copies"):
            assert device == torch.device("cuda:1")
            self.name = name

        def record_event(self):
            return len([entry for entry in log if entry[0] == "copy"]) - 1

        def wait_event(self, event):
            log.append(("wait", self.name, event))

    @contextlib.contextmanager
    def on_stream(stream):
        current.append(stream.name)
        yield
        current.pop()

    def pin(tensor):
        pinned.append(torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor))
        return pinned[-1]

    def to(tensor, device, non_blocking=False):
        assert non_blocking
        assert any(tensor is one for one in pinned)
        if tensor.ndim == 4:
            log.append(("copy", current[-1], tensor.dtype))
        return tensor

    def record_stream(tensor, stream):
        log.extend([("record", stream.name)] if tensor.ndim == 4 else [])

    streams = {"Stream": Stream, "stream": on_stream, "current_stream": lambda device: Stream(device, "step")}
    with (
        mock.patch.object(torch_adapter, "checked_device", torch.device),
        mock.patch.multiple(torch.cuda, device=contextlib.nullcontext, **streams),
        mock.patch.multiple(torch.Tensor, pin_memory=pin, to=to, record_stream=record_stream),
    ):
        yield log


def check_copies_run_ahead(ds):
    plain, copy = list(ds.torch(**OPTIONS)), ("copy", "copies", torch.uint8)
    with recorded_cuda() as log:
        loader = ds.torch(device="cuda:1", **OPTIONS)
        batches = iter(loader)
        first = next(batches)
        assert log == [copy, copy, ("wait", "step", 0), ("record", "step")], log
        assert loader.state_dict()["batch"] == 1
        for moved, expected in zip([first, *batches], plain, strict=True):
            assert torch.equal(moved["top"], expected["top"])
        assert [entry[2] for entry in log if entry[0] == "wait"] == list(range(len(plain)))


def check_an_expanded_tensor_is_pinned(ds):
    with recorded_cuda():
        batches = list(ds.torch(device="cuda:1", transform=lambda batch: torch.ones(1).expand(3), **OPTIONS))
    assert batches[0].tolist() == [1, 1, 1]


def check_processes_give_the_same_tensors(ds):
    with ds.torch(device="cpu", num_processes=2, transform=lambda batch: batch["top"] / 2, **OPTIONS) as loader:
        for halved, plain in zip(loader, ds.torch(**OPTIONS), strict=True):
            assert torch.equal(halved, plain["top"] / 2)


def check_an_error_comes_in_its_turn(ds):
    def failing(batch):
        if batch["frame"][0] == 4:
            raise ZeroDivisionError
        return batch

    delivered = []
    with recorded_cuda(), contextlib.suppress(ZeroDivisionError):
        delivered.extend(ds.torch(device="cuda:1", transform=failing, shuffle=False, **OPTIONS))
        raise AssertionError("the error was lost")
    assert len(delivered) == 1


if __name__ == "__main__":
    for check in [value for name, value in dict(globals()).items() if name.startswith("check_")]:
        check(potato.open(sys.argv[1]))
    print("passed")
