"""Make a small dataset to try Potato on: a drawn robot arm that moves blocks, seen by two cameras.

    python examples/make_sample.py sample
    potato info sample

It needs only potato-core's own dependencies, and it shows how little a logger must write to make a manifest.
"""

import argparse
import json
import math
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

FPS = 15
WIDTH, HEIGHT = 320, 240
# Images are drawn this much larger and then reduced, which smooths their edges.
OVERSAMPLING = 2
JOINTS = ["shoulder", "elbow", "wrist", "gripper"]
MADE_BY = "examples/make_sample.py"

# The world is a side view, in metres, with the table top at height 0.
SHOULDER = np.array([0.0, 0.12])
UPPER_ARM, FOREARM, HAND = 0.27, 0.25, 0.09
BLOCK = 0.05
TRAY_X, TRAY_FLOOR = 0.43, 0.008
COLOURS = {"red": "#e4572e", "green": "#3aa76d", "blue": "#3b7dd8"}
WALL, TILES, TABLE, TABLE_EDGE, STEEL, SHELL, ACCENT = (
    "#eef1f5", "#dfe4eb", "#d9b98c", "#c19a66", "#39424e", "#fbfbfc", "#f2a541",
)  # fmt: skip


class Moment(NamedTuple):
    """`joints` is three angles in radians, then how far the gripper is open, from 0 to 1."""

    joints: np.ndarray
    block: np.ndarray


def reach(x, y):
    """The joint angles that put the fingertips at (x, y), pointing down."""
    dx, dy = np.array([x, y + HAND]) - SHOULDER
    elbow = -math.acos((dx**2 + dy**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM))
    shoulder = math.atan2(dy, dx) - math.atan2(FOREARM * math.sin(elbow), UPPER_ARM + FOREARM * math.cos(elbow))
    return shoulder, elbow, -math.pi / 2 - shoulder - elbow


def skeleton(joints):
    """Where the shoulder, the elbow, the wrist and the fingertips are."""
    angles = np.cumsum(joints[:3])
    links = np.array([UPPER_ARM, FOREARM, HAND])[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.cumsum([SHOULDER, *links], axis=0)


def pick_and_place(random):
    """One demonstration, which starts from its own place and goes at its own pace."""
    start_x, low, high = random.uniform(0.18, 0.3), BLOCK / 2, random.uniform(0.14, 0.19)
    # Each leg ends at (x, y, gripper), and takes so many seconds.
    legs = [
        (start_x, high, 1, 0.5),
        (start_x, low, 1, 0.6),
        (start_x, low, 0, 0.3),
        (start_x, high, 0, 0.5),
        (TRAY_X, high, 0, 0.8),
        (TRAY_X, low + TRAY_FLOOR, 0, 0.5),
        (TRAY_X, low + TRAY_FLOOR, 1, 0.3),
        (TRAY_X - 0.05, high, 1, 0.6),
    ]
    here, block, pace = (
        np.array([random.uniform(0.2, 0.35), 0.22, 1]),
        np.array([start_x, low]),
        random.uniform(0.9, 1.2),
    )
    moments = []
    for *goal, seconds in legs:
        steps = round(seconds * pace * FPS)
        for step in range(1, steps + 1):
            x, y, gripper = here + (goal - here) * (1 - math.cos(math.pi * step / steps)) / 2
            block = np.array([x, y]) if gripper == 0 else block
            moments.append(Moment(np.array([*reach(x, y), gripper]), block))
        here = np.array(goal)
    return moments


class Camera:
    """Draws in world coordinates, looking at `centre` and seeing `span` metres from side to side."""

    def __init__(self, centre, span):
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), WALL)
        self.pen = ImageDraw.Draw(self.image)
        self.centre = centre
        self.scale = self.image.width / span

    def pixel(self, x, y):
        return (
            self.image.width / 2 + (x - self.centre[0]) * self.scale,
            self.image.height / 2 - (y - self.centre[1]) * self.scale,
        )

    def box(self, left, bottom, right, top, colour, radius=0.0):
        self.pen.rounded_rectangle([self.pixel(left, top), self.pixel(right, bottom)], radius * self.scale, colour)

    def disc(self, centre, radius, colour):
        x, y = centre
        self.pen.ellipse([self.pixel(x - radius, y + radius), self.pixel(x + radius, y - radius)], colour)

    def rod(self, start, end, width, colour):
        self.pen.line([self.pixel(*start), self.pixel(*end)], colour, round(width * self.scale))
        self.disc(start, width / 2, colour)
        self.disc(end, width / 2, colour)


def draw(moment, colour, centre, span):
    camera = Camera(centre, span)
    for offset in np.arange(-0.2, 0.8, 0.1):
        camera.box(offset, 0, offset + 0.003, 0.7, TILES)
        camera.box(-0.3, offset, 0.8, offset + 0.003, TILES)
    camera.box(-0.3, -0.3, 0.8, 0, TABLE)
    camera.box(-0.3, -0.012, 0.8, 0, TABLE_EDGE)

    camera.box(TRAY_X - 0.06, 0, TRAY_X + 0.06, 0.03, "#b9c3d0", radius=0.004)
    x, y = moment.block
    camera.box(x - BLOCK / 2, y - BLOCK / 2, x + BLOCK / 2, y + BLOCK / 2, colour, radius=0.006)
    camera.box(TRAY_X - 0.06, 0, TRAY_X + 0.06, 0.014, "#8795a8", radius=0.004)

    shoulder, elbow, wrist, tip = skeleton(moment.joints)
    camera.box(-0.03, 0, 0.03, SHOULDER[1], STEEL)
    camera.box(-0.06, 0, 0.06, 0.025, STEEL, radius=0.008)
    camera.rod(wrist, tip + np.array([0, 0.045]), 0.024, STEEL)
    gap = BLOCK / 2 + 0.004 + 0.016 * moment.joints[3]
    camera.box(tip[0] - 0.05, tip[1] + 0.032, tip[0] + 0.05, tip[1] + 0.05, STEEL, radius=0.005)
    for side in (-gap, gap):
        camera.rod(tip + np.array([side, 0.028]), tip + np.array([side, -0.008]), 0.008, STEEL)
    for start, end, width in ((shoulder, elbow, 0.046), (elbow, wrist, 0.036)):
        camera.rod(start, end, width, STEEL)
        camera.rod(start, end, width - 0.008, SHELL)
    for joint, radius in ((shoulder, 0.032), (elbow, 0.027), (wrist, 0.021)):
        camera.disc(joint, radius, STEEL)
        camera.disc(joint, radius * 0.55, ACCENT)
    return camera.image.reduce(OVERSAMPLING)


def write_episode(folder, colour_name, random):
    moments = pick_and_place(random)
    for name in ("front", "wrist"):
        (folder / name).mkdir(parents=True)
    for frame, moment in enumerate(moments):
        views = {"front": ((0.22, 0.2), 0.7), "wrist": (skeleton(moment.joints)[-1] - (0, 0.015), 0.26)}
        for name, (centre, span) in views.items():
            draw(moment, COLOURS[colour_name], centre, span).save(folder / name / f"{frame:03d}.jpg", quality=90)

    joints = np.array([moment.joints for moment in moments])
    measured = joints + random.normal(0, 0.002, joints.shape)
    # The command at each frame is where the arm goes next.
    commanded = np.concatenate([joints[1:], joints[-1:]])
    in_tray = [bool(moment.block[0] == TRAY_X and moment.joints[3] > 0) for moment in moments]
    manifest = {
        "manifest_version": 1,
        "episode_id": folder.name,
        "fps": FPS,
        "num_frames": len(moments),
        "instruction": f"put the {colour_name} block in the tray",
        "series": [
            {
                "name": "state",
                "role": "state",
                "dtype": "float32",
                "names": JOINTS,
                "values": measured.round(4).tolist(),
            },
            {
                "name": "action",
                "role": "action",
                "kind": "position",
                "dtype": "float32",
                "names": JOINTS,
                "values": commanded.round(4).tolist(),
            },
            {"name": "success", "role": "flag", "values": in_tray},
        ],
        "streams": [
            {"name": name, "kind": kind, "images": f"{name}/{{frame:03d}}.jpg", "length": len(moments)}
            for name, kind in (("front", "fixed"), ("wrist", "wrist"))
        ],
    }
    (folder / "episode.json").write_text(json.dumps(manifest))


def write_dataset(root, count):
    random = np.random.default_rng(7)
    names = [f"episode_{number}" for number in range(count)]
    for number, name in enumerate(names):
        write_episode(root / name, list(COLOURS)[number % len(COLOURS)], random)
    listing = {
        "manifest_version": 1,
        "episodes": names,
        "metadata": {"robot": "a drawn arm with three joints and a gripper", "made_by": MADE_BY},
    }
    (root / "dataset.json").write_text(json.dumps(listing, indent=2))


def is_sample(root):
    listing = root / "dataset.json"
    return listing.is_file() and MADE_BY.encode() in listing.read_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("sample"), help="where (default: sample)")
    parser.add_argument("--episodes", type=int, default=6, help="how many (default: 6)")
    arguments = parser.parse_args()
    root = arguments.folder
    if is_sample(root):
        print(f"{root} holds the sample already. Delete it to make it afresh.")
    elif root.exists() and (not root.is_dir() or any(root.iterdir())):
        parser.error(f"{root} exists and is not the sample. Name a new or empty folder.")
    else:
        root.mkdir(parents=True, exist_ok=True)
        try:
            write_dataset(root, arguments.episodes)
        except BaseException:
            shutil.rmtree(root)
            raise
        print(f"Wrote the sample to {root}.")


if __name__ == "__main__":
    main()
