"""Behaviour cloning in PyTorch, on a mix of datasets in any formats: `python examples/train_torch.py URL URL...`."""

import argparse

import torch
from torch import nn

import potato_core as potato
from potato_core.plugins.writing import principal

HORIZON, SIDE = 8, 32


def prepared(url: str, method: str | None) -> potato.Dataset:
    """Each format names its fields in its own way, so give the three that the policy uses one name each."""
    ds = potato.open(url)
    actions, states = ([one.name for one in principal(ds.schema, role)] for role in ("action", "state"))
    camera = next(one.name for one in ds.schema.streams if one.modality == "color")
    ds = ds.with_action(actions, name="action").with_state(states, name="state")
    ds = ds.keep(["action", "state"], [camera]).rename({camera: "image"})
    # One rate makes a horizon equally long in each dataset. A rate that is only assumed cannot be resampled.
    return ds if ds.metadata["fps_is_assumed"] else ds.resample(10, {"action": method} if method else None)


class Policy(nn.Module):
    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self.eyes = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 16, 2, 2), nn.ReLU(), nn.Flatten())
        self.head = nn.Sequential(nn.Linear(256 + state_size, 256), nn.ReLU(), nn.Linear(256, HORIZON * action_size))

    def forward(self, image: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        seen = self.eyes(image.permute(0, 3, 1, 2) / 255)
        return self.head(torch.cat([seen, state], dim=1)).unflatten(1, (HORIZON, -1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--interpolate", help="for actions that may be deltas: nearest, sum, or sum:6,nearest")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    loader = potato.mix([prepared(url, arguments.interpolate) for url in arguments.urls], num_samples=1024).torch(
        horizon=HORIZON, resize=(SIDE, SIDE), normalize="quantile", pad=True, float_dtype="float32", batch_size=32
    )
    first = next(iter(loader))
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    policy = Policy(first["state"].shape[-1], first["action"].shape[-1]).to(device)
    optimizer = torch.optim.Adam(policy.parameters(), 1e-3)

    for epoch in range(arguments.epochs):
        total = 0.0
        for batch in loader:
            batch = {key: values.to(device) for key, values in batch.items()}
            # Steps past the end of an episode, and joints that a robot lacks, are no targets.
            is_real = ~batch["action_is_pad"][:, :, None] & batch["action_mask"][:, None]
            loss = (policy(batch["image"], batch["state"]) - batch["action"]).abs()[is_real].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")

    with torch.no_grad():
        actions = loader.normalizer.invert("action", policy(batch["image"], batch["state"]), batch["dataset"])
    print("a predicted action, in its robot's own units:", actions[0, 0].cpu().numpy().round(3))


if __name__ == "__main__":
    main()
