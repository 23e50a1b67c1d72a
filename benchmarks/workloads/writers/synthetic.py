"""Made-up signals and images for the writers in this folder, which run as scripts inside the peers."""

from collections.abc import Iterator

import numpy as np


def trajectory(rng: np.random.Generator, steps: int, width: int) -> np.ndarray:
    """A smooth float32 path of shape (steps, width), with the jitter of a real sensor."""
    phase = np.arange(steps)[:, None] * rng.uniform(0.02, 0.1, width) + rng.uniform(0, 2 * np.pi, width)
    return (np.sin(phase) * rng.uniform(0.3, 1.5, width) + rng.normal(0, 0.002, phase.shape)).astype(np.float32)


def footage(rng: np.random.Generator, steps: int, height: int, width: int, grain: float = 7) -> Iterator[np.ndarray]:
    """RGB frames of a camera drifting over a texture, with light noise.

    `grain` is the contrast of the finest detail, in grey levels; it sets how well the frames compress.
    """
    margin = max(height, width) // 8
    scene = _texture(rng, height + 2 * margin, width + 2 * margin, grain)
    # Shifted views of one noise field are far cheaper than fresh noise, and as unpredictable to a codec.
    noise = rng.integers(-3, 4, (2 * height, 2 * width, 3), dtype=np.int16)
    drift = np.sin(np.arange(steps)[:, None] * rng.uniform(0.02, 0.05, 2) + rng.uniform(0, 2 * np.pi, 2))
    for top, left in np.rint(margin * (1 + drift)).astype(int):
        row, column = rng.integers(height), rng.integers(width)
        frame = scene[top : top + height, left : left + width] + noise[row : row + height, column : column + width]
        yield frame.clip(0, 255).astype(np.uint8)


def _texture(rng: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    # Like a real scene: broad patches of colour, with finer detail in brightness only.
    texture = 128 + 45 * _smooth_noise(rng, height, width, cell=48, channels=3)
    for cell, contrast in [(12, 20), (4, 1.5 * grain), (2, grain)]:
        texture += contrast * _smooth_noise(rng, height, width, cell, channels=1)
    return texture.astype(np.int16)


def _smooth_noise(rng: np.random.Generator, height: int, width: int, cell: int, channels: int) -> np.ndarray:
    """Random values every `cell` pixels, interpolated linearly between."""
    field = rng.standard_normal((height // cell + 2, width // cell + 2, channels), dtype=np.float32)
    for length in (height, width):
        index, offset = np.divmod(np.arange(length), cell)
        weight = (offset / cell).astype(np.float32)[:, None, None]
        field = (field[index] * (1 - weight) + field[index + 1] * weight).swapaxes(0, 1)
    return field
