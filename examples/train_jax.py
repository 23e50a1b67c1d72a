"""Behaviour cloning in JAX, on a mix of datasets in any formats: `python examples/train_jax.py URL URL...`."""

import argparse

import jax
import jax.numpy as jnp

import potato_core as potato
from potato_core.plugins.writing import principal

HORIZON, SIDE, HIDDEN, RATE, MOMENTUM = 8, 8, 256, 0.05, 0.9


def prepared(url: str, method: str | None) -> potato.Dataset:
    """Each format names its fields in its own way, so give the three that the policy uses one name each."""
    ds = potato.open(url)
    actions, states = ([one.name for one in principal(ds.schema, role)] for role in ("action", "state"))
    camera = next(one.name for one in ds.schema.streams if one.modality == "color")
    ds = ds.with_action(actions, name="action").with_state(states, name="state")
    ds = ds.keep(["action", "state"], [camera]).rename({camera: "image"})
    # One rate makes a horizon equally long in each dataset. A rate that is only assumed cannot be resampled.
    return ds if ds.metadata["fps_is_assumed"] else ds.resample(10, {"action": method} if method else None)


def features(batch):
    return jnp.concatenate([batch["image"].reshape(len(batch["image"]), -1) / 255 - 0.5, batch["state"]], axis=1)


def predict(weights, batch):
    hidden = jax.nn.relu(features(batch) @ weights["in"])
    return (hidden @ weights["out"] + weights["bias"]).reshape(len(hidden), HORIZON, -1)


def loss_of(weights, batch):
    # Steps past the end of an episode, and joints that a robot lacks, are no targets.
    is_real = ~batch["action_is_pad"][:, :, None] & batch["action_mask"][:, None]
    return jnp.abs(predict(weights, batch) - batch["action"]).mean(where=is_real)


@jax.jit
def step(weights, velocity, batch):
    loss, gradient = jax.value_and_grad(loss_of)(weights, batch)
    velocity = jax.tree.map(lambda old, new: MOMENTUM * old + new, velocity, gradient)
    return jax.tree.map(lambda weight, change: weight - RATE * change, weights, velocity), velocity, loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--interpolate", help="for actions that may be deltas: nearest, sum, or sum:6,nearest")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    loader = potato.mix([prepared(url, arguments.interpolate) for url in arguments.urls], num_samples=1024).numpy(
        horizon=HORIZON, resize=(SIDE, SIDE), normalize="quantile", pad=True, batch_size=32, drop_last=True
    )
    first = next(iter(loader))
    inputs, outputs = features(first).shape[1], first["action"][0].size
    weights = {
        "in": jax.random.normal(jax.random.key(0), (inputs, HIDDEN)) / inputs**0.5,
        "out": jnp.zeros((HIDDEN, outputs)),
        "bias": jnp.zeros(outputs),
    }
    velocity = jax.tree.map(jnp.zeros_like, weights)

    for epoch in range(arguments.epochs):
        total = 0.0
        for batch in map(jax.device_put, loader):
            weights, velocity, loss = step(weights, velocity, batch)
            total += loss
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")

    actions = loader.normalizer.invert("action", predict(weights, batch), batch["dataset"])
    print("a predicted action, in its robot's own units:", actions[0, 0].round(3))


if __name__ == "__main__":
    main()
