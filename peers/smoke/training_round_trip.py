"""Pass an array from torch to JAX and back."""

import jax
import numpy as np
import torch

values = torch.arange(6.0)
assert torch.equal(torch.from_numpy(np.array(jax.device_put(values.numpy()) * 2)), values * 2)
