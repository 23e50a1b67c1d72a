"""Every format to every writer, judged by `diff`."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import potato_core as potato
from potato_core import Episode, Signal, Stream
from tests.support.cli import run_cli
from tests.support.numbered_frames import numbered_frames
from tests.support.recordings import WRITERS, write_capture

SOURCES = ("lerobot", "hdf5", "rlds", "manifest")
DTYPES = ("bool", "int8", "uint8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64")
TEXTS = st.sampled_from(["", "wave", "  öffne die Tür  ", 'say "hi",\nthen go', "拿起杯子"])


def random_values(random, shape, dtype):
    if np.dtype(dtype).kind != "f":
        return random.integers(0, 2 if dtype == "bool" else np.iinfo(dtype).max, shape, dtype=dtype)
    values = random.normal(size=shape).astype(dtype)
    values[random.random(shape) < 0.03] = np.nan
    return values


@st.composite
def signal_kinds(draw, name, role):
    shape = draw(st.sampled_from([(1,), (2,), (7,)] if role == "action" else [(), (1,), (3,), (2, 3)]))
    named = bool(shape) and draw(st.booleans())
    labels = {"names": [f"j{place}" for place in range(int(np.prod(shape)))] if named else None, "role": role}
    dtype = draw(st.sampled_from(DTYPES[-2:] if role == "action" else DTYPES))
    return name, shape, dtype, {**labels, "unit": draw(st.sampled_from([None, "rad", "N·m"]))}


@st.composite
def datasets(draw):
    random = np.random.default_rng(draw(st.integers(0, 99)))
    optional = [
        ("joints", "state"),
        ("tool/pose", "state"),
        ("force", "observation"),
        ("reward", "reward"),
        ("a b.c", "other"),
    ]
    chosen = [("action", "action"), *draw(st.lists(st.sampled_from(optional), unique=True))]
    kinds = [draw(signal_kinds(name, role)) for name, role in chosen]
    has = {name: draw(st.booleans()) for name in ("colour", "depth", "text", "clock", "extras")}
    rate = {
        "fps": draw(st.sampled_from([3.75, 10, 29.97, 50])),
        "fps_source": draw(st.sampled_from(["stated", "default"])),
    }
    episodes = []
    for number, length in enumerate(draw(st.lists(st.integers(1, 6), min_size=1, max_size=3))):
        signals = [
            Signal(name, random_values(random, (length, *shape), dtype), **labels)
            for name, shape, dtype, labels in kinds
        ]
        signals += [Signal("remark", [draw(TEXTS) for _ in range(length)])] * has["text"]
        depth = np.uint16(
            500 + 20 * np.arange(length)[:, None, None, None] + np.arange(64)[:, None] + np.zeros((64, 1, 1))
        )
        streams = [Stream("top", numbered_frames(length, 10 * number, 64, 64), kind="overhead")] * has["colour"]
        streams += [Stream("top_depth", depth, modality="depth", unit="mm")] * has["depth"]
        first, second = draw(TEXTS), draw(TEXTS)
        episodes.append(
            Episode(
                f"take_{number}",
                signals=signals,
                streams=streams,
                instructions=[first] * (length - length // 2) + [second] * (length // 2),
                timestamps=np.cumsum(random.uniform(0.9, 1.1, length)) / rate["fps"] if has["clock"] else None,
                extras={"start/pose": random.normal(size=(1, 7)), "scene": "<xml/>"} if has["extras"] else {},
                metadata={"operator": f"crew {number}", "gains": [1.5, {"p": None}]},
                **rate,
            )
        )
    members = st.lists(st.integers(0, len(episodes) - 1), min_size=1, unique=True).map(sorted)
    splits = draw(st.dictionaries(st.sampled_from(["train", "val"]), members))
    return potato.from_episodes(episodes, splits=splits, metadata={"rig": {"arms": 2}})


def assert_agree(first, second):
    report = potato.diff(first, second, workers=1).to_json()
    assert not report["differences"], report


def assert_keeps_what_diff_leaves_aside(original, copy, renames):
    assert copy.metadata["rig"] == original.metadata["rig"]
    assert {name: copy.splits.get(name) for name in original.splits} == original.splits
    for before, after in zip(original, copy, strict=True):
        assert {key: after.metadata.get(key) for key in before.metadata} == before.metadata
        assert after.instructions == before.instructions
        assert {name: str(extra.read()) for name, extra in before.extras.items()}.items() <= {
            name: str(extra.read()) for name, extra in after.extras.items()
        }.items()
        if before.clock is not None:
            np.testing.assert_array_equal(after.timestamps, before.timestamps)
        for name, signal in before.signals.items():
            for renamed in renames:
                name = renamed.get(name, name)
            kept = after.signals.exact(name)
            assert (kept.names, kept.unit, kept.role) == (signal.names, signal.unit, signal.role)
            np.testing.assert_array_equal(kept[:], signal[:], strict=True)


def routes_from(source, original, folder):
    first = potato.export(original, folder / "source", source, workers=1)
    for writer in WRITERS:
        second = potato.export(folder / "source", folder / writer, writer, workers=1)
        assert_agree(folder / "source", folder / writer)
        assert_keeps_what_diff_leaves_aside(original, potato.open(folder / writer), [first.renamed, second.renamed])


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
@hypothesis.settings(max_examples=12, phases=[hypothesis.Phase.generate])
@hypothesis.given(original=datasets())
def test_every_route_keeps_generated_datasets(tmp_path_factory, source, original):
    routes_from(source, original, tmp_path_factory.mktemp("routes"))


def test_a_chain_through_all_five_writers(tmp_path):
    previous = first = write_capture(tmp_path / "monday.h5", usable=[0, 2])
    for writer in WRITERS:
        run_cli("export", previous, "--out", tmp_path / writer, "--format", writer)
        run_cli("diff", previous, tmp_path / writer)
        run_cli("check", tmp_path / writer, "--deep")
        previous = tmp_path / writer
    run_cli("diff", first, previous)
    assert potato.open(previous).splits["usable"] == [0, 2]


# For each dataset, the options that a format with one row per frame and one set of fields needs.
CORPUS = {
    "hdf5/isaaclab_annotated.hdf5": [],
    "hdf5/isaaclab_holes.hdf5": [],
    "hdf5/maniskill_pickcube.h5": [],
    "hdf5/robomimic_mixed_keys.hdf5": ["--common", "--cast actions=float64"],
    "hdf5/robomimic_reach.hdf5": [],
    "hdf5/robomimic_stale_counts.hdf5": [],
    "hdf5/robosuite_2018_no_actions.hdf5": [],
    "hdf5/robosuite_raw_lift.hdf5": [],
    "lerobot/apple_v30_no_video": ["--drop observation.image"],
    "lerobot/cr5_v21_banana": [],
    "lerobot/droid_v30_slice": [
        "--drop observation.image.wrist_image_left",
        "--drop observation.image.exterior_image_1_left",
    ],
    "lerobot/gr00t_v20_pick_place": ["--drop observation.images.egoview"],
    "lerobot/reference_v30_all_types": [],
    "lerobot/studio_v21_images": [],
    "rlds/generated_all_features": ["--drop crop"],
    "rlds/generated_array_record": ["--drop crop"],
    "rlds/octo_bridge": [],
}


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("name", CORPUS)
def test_every_route_keeps_the_corpus(tmp_path, corpus, name, writer):
    command = ["export", corpus / name, "--out", tmp_path / "out", "--format", writer, "--workers", "1"]
    # Each refusal must name an option that is still to be given.
    options = list(CORPUS[name])
    while (attempt := run_cli(*command, status=None)).status != 0:
        named = [option for option in options if all(word in attempt.stderr for word in option.split())]
        assert named, attempt.stderr
        assert not list(tmp_path.iterdir())
        command += " ".join(named).split()
        options = [option for option in options if option not in named]
    run_cli("diff", corpus / name, tmp_path / "out", "--workers", "1")


@pytest.mark.parametrize("name", ["apple_v20_lfs_pointers", "so101_v30_meta_only"])
def test_a_dataset_without_its_data_is_refused_by_the_plan(tmp_path, corpus, name):
    result = run_cli("export", corpus / "lerobot" / name, "--out", tmp_path / "out", "--format", "hdf5", status=2)
    assert ".parquet" in result.stderr
    assert not list(tmp_path.iterdir())
