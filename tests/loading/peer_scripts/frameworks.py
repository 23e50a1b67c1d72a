"""Checks with real torch and JAX. Argument: a dataset with the signal `action` and the camera `top`."""

import pickle
import sys
from functools import partial

import numpy as np
import torch

import potato_core as potato
from potato_core.loading import Normalizer

OPTIONS = {"cameras": ["top"], "horizon": 3, "history": 2, "batch_size": 8}


def check_tensors(ds):
    loader = pickle.loads(pickle.dumps(ds.torch(num_workers=3, **OPTIONS)))
    for arrays, tensors in zip(ds.numpy(**OPTIONS), list(loader), strict=True):
        assert arrays.keys() == tensors.keys()
        for key, tensor in tensors.items():
            np.testing.assert_array_equal(tensor.numpy(), arrays[key], strict=True)
    for dtype in (torch.float16, torch.bfloat16):
        batch = next(iter(ds.torch(float_dtype=dtype, pin_memory=True, **OPTIONS)))
        assert (batch["action"].dtype, batch["top"].dtype) == (dtype, torch.uint8)
    assert next(iter(ds.torch(transform=lambda batch: batch["top"].movedim(-1, -3), **OPTIONS))).shape[2] == 3


def check_kept_tensors(ds, keep):
    """Images this large are made in memory that is used again."""
    options = {"cameras": ["top"], "resize": (256, 256), "batch_size": 2, "shuffle": False}
    kept = [keep(batch["top"]) for batch in ds.numpy(**options)]
    expected = np.concatenate([episode.streams["top"][:] for episode in ds.resize((256, 256))])
    np.testing.assert_array_equal(np.concatenate([np.asarray(one) for one in kept]), expected)


def check_data_loader(ds):
    samples = ds.samples(cameras=["top"], horizon=3)
    expected = samples.batch(slice(None))
    for context in ("fork", "spawn"):
        batches = list(torch.utils.data.DataLoader(samples, 8, num_workers=1, multiprocessing_context=context))
        for key, values in expected.items():
            np.testing.assert_array_equal(torch.cat([batch[key] for batch in batches]).numpy(), values, strict=True)


def check_inverse(ds, convert):
    mixed = potato.mix([ds, ds[:1]])
    loader = mixed.numpy(normalize="quantile", **OPTIONS)
    scaled, plain = convert(next(iter(loader))), next(iter(mixed.numpy(**OPTIONS)))
    restored = loader.normalizer.invert("action", scaled["action"], scaled["dataset"])
    assert (type(restored), restored.dtype) == (type(scaled["action"]), scaled["action"].dtype)
    np.testing.assert_allclose(np.asarray(restored), plain["action"], atol=1e-4)


def check_half_precision(convert):
    """Neither the small spread nor the large centre fits in float16."""
    scales = [{"action": {"centre": [0, 70_000], "spread": [1e-8, 4464]}}]
    normalizer, values = Normalizer.from_json({"version": 1, "scales": scales}), convert([0.0, 32_768.0])
    scaled = normalizer.apply("action", values)
    assert (type(scaled), scaled.dtype) == (type(values), values.dtype)
    np.testing.assert_allclose(scaled.tolist(), [0, -8.34], atol=0.05)


def main(url):
    ds = potato.open(url)
    check_tensors(ds)
    check_kept_tensors(ds, torch.from_numpy)
    check_data_loader(ds)
    check_inverse(ds, lambda batch: {key: torch.from_numpy(values) for key, values in batch.items()})

    for dtype in (torch.float16, torch.bfloat16):
        check_half_precision(partial(torch.tensor, dtype=dtype))

    import jax

    for dtype in ("float16", "bfloat16"):
        check_half_precision(partial(jax.numpy.array, dtype=dtype))

    for arrays, on_device in zip(ds.numpy(**OPTIONS), list(map(jax.device_put, ds.numpy(**OPTIONS))), strict=True):
        for key, values in arrays.items():
            np.testing.assert_array_equal(on_device[key], values)
    check_kept_tensors(ds, jax.device_put)
    check_inverse(ds, jax.device_put)
    print("checked")


if __name__ == "__main__":
    main(sys.argv[1])
