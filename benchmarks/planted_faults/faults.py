"""Faults to plant in an episode, each at a random place and strength."""

import numpy as np
from PIL import Image, ImageFilter

from potato_core import Episode


def _of(episode, *roles):
    return [signal for signal in episode.signals.values() if signal.role in roles]


def _with(episode: Episode, changed) -> Episode:
    signals = [
        one.replace(values=changed[one.name]) if one.name in changed else one for one in episode.signals.values()
    ]
    return episode.replace(signals=signals)


def _retimed(episode: Episode, times) -> Episode:
    frames = np.arange(episode.num_frames)
    changed = {
        one.name: np.stack([np.interp(times, frames, column) for column in one[:].T], 1).astype(one.dtype)
        for one in episode.signals.values()
    }
    return _with(episode, changed).replace(num_frames=len(times))


def _noise(signal, share, random):
    return (random.normal(size=signal.shape) * share * np.ptp(signal[:], axis=0)).astype(signal.dtype)


def jerky(episode, random, gripper):
    """The arm shakes by 2 to 10% of its range, in half of the episode or more."""
    share, count = random.uniform(0.02, 0.1), episode.num_frames
    is_shaking = (np.arange(count) >= random.integers(count // 2))[:, None]
    return _with(
        episode, {one.name: one[:] + is_shaking * _noise(one, share, random) for one in _of(episode, "action", "state")}
    )


def short(episode, random, gripper):
    """It stops after 5 to 25%."""
    return _retimed(episode, np.arange(max(2, int(episode.num_frames * random.uniform(0.05, 0.25)))))


def long(episode, random, gripper):
    """It takes 4 to 10 times as long."""
    return _retimed(episode, np.linspace(0, episode.num_frames - 1, int(episode.num_frames * random.uniform(4, 10))))


def units(episode, random, gripper):
    """Its actions, its states or both are in degrees, centimetres or millimetres, or the other way round."""
    factor = float(random.choice([57.3, 100, 1000])) ** int(random.choice([1, -1]))
    roles = [("action",), ("state",), ("action", "state")][random.integers(3)]
    return _with(episode, {one.name: one[:] * factor for one in _of(episode, *roles)})


def spike(episode, random, gripper):
    """One component that moves is off for one or two frames, by 2 to 1,000 times its range."""
    signal = (signals := _of(episode, "action", "state"))[random.integers(len(signals))]
    values = signal[:].copy()
    ranges = np.ptp(values, axis=0)
    if not ranges.any():
        return None
    place, frame = random.choice(np.flatnonzero(ranges >= 0.1 * ranges.max())), random.integers(len(values))
    values[frame : frame + random.integers(1, 3), place] += (
        random.choice([-1, 1]) * ranges[place] * 2 * 500 ** random.random()
    )
    return _with(episode, {signal.name: values})


def zero(episode, random, gripper):
    return _with(episode, {one.name: one[:] * 0 for one in _of(episode, "action")})


def copied(episode, random, gripper):
    """The action holds the same frame's state, as far as that is wide enough."""
    action, states = _of(episode, "action")[0], np.concatenate([one[:] for one in _of(episode, "state")], 1)
    width = action.shape[1]
    return _with(episode, {action.name: states[:, :width]}) if states.shape[1] >= width else None


def frozen(episode, random, gripper):
    """The state stalls for 25 to 70% of the episode."""
    length = int(episode.num_frames * random.uniform(0.25, 0.7))
    start = random.integers(episode.num_frames - length)
    frames = np.arange(episode.num_frames)
    frames[start : start + length + 1] = start
    return _with(episode, {one.name: one[:][frames] for one in _of(episode, "state")})


def open_gripper(episode, random, gripper):
    """`gripper` has the components of each signal that are the gripper's. They keep their first value."""
    changed = {name: episode.signals.exact(name)[:].copy() for name in gripper}
    for name, places in gripper.items():
        changed[name][:, places] = changed[name][0, places]
    return _with(episode, changed) if gripper else None


def near_copy(episode, random, gripper):
    """It is rounded to float16, or has noise of up to 1% of its range, or lacks up to 1% of its frames."""
    if (way := random.integers(3)) == 0:
        return _with(episode, {one.name: one[:].astype("f2").astype(one.dtype) for one in episode.signals.values()})
    if way == 1 or episode.num_frames < 100:
        share = 0.01 * 0.01 ** random.random()
        return _with(episode, {one.name: one[:] + _noise(one, share, random) for one in episode.signals.values()})
    return _retimed(episode, np.arange(random.integers(1, episode.num_frames // 100 + 1), episode.num_frames))


def _with_frames(episode, random, change):
    streams = list(episode.streams.values())
    place = random.integers(len(streams))
    streams[place] = streams[place].replace(frames=np.stack([change(frame) for frame in streams[place]]))
    return episode.replace(streams=streams)


def dark(episode, random, gripper):
    """One camera gets 5 to 35% of the light."""
    share = random.uniform(0.05, 0.35)
    return _with_frames(episode, random, lambda frame: (frame * share).astype(np.uint8))


def blurred(episode, random, gripper):
    """One camera has a Gaussian blur of 0.5 to 2% of its width."""
    share = random.uniform(0.005, 0.02)
    return _with_frames(
        episode,
        random,
        lambda frame: np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(share * frame.shape[1]))),
    )


def swapped(episode, random, gripper):
    streams = list(episode.streams.values())
    if len(streams) < 2:
        return None
    one, other = random.choice(len(streams), 2, replace=False)
    streams[one], streams[other] = (
        streams[one].replace(frames=streams[other].frames),
        streams[other].replace(frames=streams[one].frames),
    )
    return episode.replace(streams=streams)


#: By the code that should name it. Each gives None for an episode that it does not fit.
OF_MOTION = {
    "episode-jerky": jerky,
    "episode-short": short,
    "episode-long": long,
    "units-differ": units,
    "signal-spike": spike,
    "action-zero": zero,
    "action-copies-state": copied,
    "state-frozen": frozen,
    "gripper-unused": open_gripper,
    "episode-near-copy": near_copy,
}
OF_CAMERAS = {"camera-dark": dark, "camera-blurred": blurred, "camera-swapped": swapped}
