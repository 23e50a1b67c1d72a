"""Values, shapes, names and roles."""

import numpy as np
import pyarrow as pa
import pytest

import potato_core as potato
from tests.lerobot.building import DATA, EPISODES, actions, edit_table, write_v2, write_v3

ROWS = 9


def signal_of(root, declared, values, position=1, **options):
    return potato.open(write_v3(root, columns={"x": (declared, values)}, **options))[position].signals.exact("x")


def declare(dtype, *shape, **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def nested(array, fixed):
    values = pa.array(array.reshape(-1))
    for size in reversed(array.shape[1:]):
        offsets = np.arange(0, len(values) + 1, size, dtype=np.int32)
        values = pa.FixedSizeListArray.from_arrays(values, size) if fixed else pa.ListArray.from_arrays(offsets, values)
    return values


@pytest.mark.parametrize("row_group_size", [None, 2, 100])
@pytest.mark.parametrize("fixed", [True, False])
def test_every_dtype_and_rank(tmp_path, fixed, row_group_size):
    rng = np.random.default_rng(0)
    dtypes = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint64", "float16", "float32", "float64"]
    shapes = [(), (3,), (2, 3), (2, 1, 3), (1, 2, 2, 3, 2)]
    arrays = {
        f"{dtype}{len(shape)}": rng.integers(0, 2 if dtype == "bool" else 99, (ROWS, *shape)).astype(dtype)
        for dtype in dtypes
        for shape in shapes
    }
    columns = {
        name: (declare(one.dtype.name, *one.shape[1:] or [1]), nested(one, fixed)) for name, one in arrays.items()
    }
    dataset = potato.open(write_v3(tmp_path, columns=columns, row_group_size=row_group_size))
    signals = dataset[1].signals
    for name, array in arrays.items():
        assert (signals[name].shape, signals[name].dtype) == (array[3:7].shape, array.dtype)
        np.testing.assert_array_equal(signals[name][1:], array[4:7], strict=True)
        np.testing.assert_array_equal(np.concatenate(dataset.column(name)), array, strict=True)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_text(tmp_path, kind):
    signal = signal_of(tmp_path, declare("string", 1), pa.array([*"abcé", None, *"fghi"], kind))
    assert (signal.content, signal[:].tolist()) == ("text", ["é", "", "f", "g"])


def test_binary_stays_opaque(tmp_path):
    signal = signal_of(tmp_path, declare("binary", 1), [b"\x80\x04.\0"] * ROWS)
    assert (signal.content, signal[0]) == ("bytes", b"\x80\x04.\0")


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [((), (), ()), ((1,), (1,), ()), ((), (7,), (7,)), ((4,), (3,), (3,)), ((3, 2), (2, 3), (2, 3)), ((6,), (), ())],
)
def test_the_file_wins_over_the_declaration(tmp_path, declared, stored, expected):
    signal = signal_of(tmp_path, declare("float32", *declared), nested(np.ones((ROWS, *stored)), fixed=False))
    assert (signal.row_shape, signal.dtype, signal[:].shape) == (expected, np.float64, (4, *expected))


def test_extension_arrays_give_their_storage(tmp_path):
    matrices = np.arange(ROWS * 4.0).reshape(ROWS, 2, 2)
    signal = signal_of(tmp_path, declare("float64", 4), pa.FixedShapeTensorArray.from_numpy_ndarray(matrices))
    np.testing.assert_array_equal(signal, matrices.reshape(ROWS, 4)[3:7])


def test_a_null_is_nan_among_floats_and_an_error_among_integers(tmp_path):
    rows = [[1.0, 2.0]] * 3 + [None, [None, 2.0]] + [[1.0, 2.0]] * 4
    signal = signal_of(tmp_path / "floats", declare("float64", 2), rows)
    np.testing.assert_array_equal(signal[:3], [[np.nan, np.nan], [np.nan, 2], [1, 2]])
    with pytest.raises(potato.CorruptDataError, match="nulls.*column x of episode 1"):
        signal_of(tmp_path / "integers", declare("int64", 1), [1, 1, 1, None, *[1] * 5], row_group_size=100)[:]
    assert potato.open(tmp_path / "integers")[0].signals["x"][:].tolist() == [1, 1, 1]


def test_a_row_of_another_length_fails_its_episode_alone(tmp_path):
    with pytest.raises(potato.CorruptDataError, match="file-000.parquet has rows of different lengths"):
        signal_of(tmp_path, declare("float64", 2), [[1.0, 2.0]] * 4 + [[1.0]] + [[1.0, 2.0]] * 4, row_group_size=100)[:]
    dataset = potato.open(tmp_path)
    assert dataset[2].signals["x"][:].shape == dataset[2:].column("x")[0].shape == (2, 2)
    with pytest.raises(potato.CorruptDataError, match="episode 1"):
        dataset.column("x")


def test_what_makes_no_array_is_an_extra(tmp_path):
    said = [[{"role": "user", "content": f"row {row}"}] * (row % 2) for row in range(ROWS)]
    points = [[0.5] * row for row in range(ROWS)]
    columns = {"language_events": (declare("language", 1), said), "points": (declare("float64", None), points)}
    extras = potato.open(write_v3(tmp_path, columns=columns))[1].extras
    assert (extras["language_events"].read(), extras["points"].read()) == (said[3:7], points[3:7])


def test_an_undeclared_column_is_kept_and_a_missing_one_is_named(tmp_path):
    columns = {"stray": (None, np.arange(ROWS)), "promised": (declare("float32", 5), None)}
    signals = potato.open(write_v2(tmp_path, columns=columns))[1].signals
    assert signals["stray"][:].tolist() == [3, 4, 5, 6]
    with pytest.raises(potato.CorruptDataError, match="episode_000001.parquet has no column promised"):
        signals["promised"][:]


@pytest.mark.parametrize(
    ("names", "series"),
    [
        (["a", "b"], "ab"),
        (None, "01"),
        ({"left": ["a"], "right": ["b"]}, "ab"),
        ({"b": 1, "a": 0}, "ab"),
        ([["a", "b"]], "ab"),
        (["state"], "01"),
        (["x", "y"], "xy"),
        (["a", "a"], "01"),
    ],
)
def test_spellings_of_names(tmp_path, names, series):
    columns = {"v": (declare("float64", 2, names=names), [[1.0, 2.0]] * ROWS)}
    episode = potato.open(write_v3(tmp_path, columns=columns))[0]
    assert list(episode.series) == ["action.x", "action.y", *(f"v.{name}" for name in series)]


def test_roles(tmp_path):
    roles = {
        "actions": "action",
        "action.gripper": "action",
        "state.joints": "state",
        "observation.state": "state",
        "observation.environment_state": "observation",
        "next.reward": "reward",
        "next.success": "flag",
        "actionable": "other",
    }
    columns = dict.fromkeys(roles, (declare("float64", 1), np.zeros(ROWS)))
    signals = potato.open(write_v3(tmp_path, columns=columns))[0].signals
    assert {name: signals[name].role for name in roles} == roles
    assert {signals[name].role for name in ("timestamp", "frame_index", "index", "task_index")} == {"index"}


def test_rows_go_by_episode_index_whatever_the_listed_ranges_say(tmp_path):
    write_v3(tmp_path, row_group_size=100)
    edit_table(tmp_path / EPISODES, {"dataset_from_index": [4, 0, 2], "dataset_to_index": [7, 4, 4]})
    edit_table(tmp_path / DATA, {"episode_index": [1, 0, 0, 1, 1, 0, 2, 2, 1]})
    dataset = potato.open(tmp_path)
    np.testing.assert_array_equal(dataset[1].signals["action"], actions(0, 9)[[0, 3, 4, 8]])
    np.testing.assert_array_equal(dataset.column("action")[0], actions(0, 9)[[1, 2, 5]])


@pytest.mark.parametrize("write", [write_v2, lambda root: write_v3(root, per_file=2)])
def test_whole_columns_in_any_order(tmp_path, write):
    columns = potato.open(write(tmp_path)).select([2, 0, 2, 1]).column("action")
    assert [column[:, 0].tolist() for column in columns] == [[7, 8], [0, 1, 2], [7, 8], [3, 4, 5, 6]]


def test_changing_what_was_read_changes_nothing_else(tmp_path):
    dataset = potato.open(write_v3(tmp_path))
    dataset[0].signals["action"][:].fill(7)
    assert not dataset.column("action")[0].flags.writeable
    np.testing.assert_array_equal(dataset[0].signals["action"], actions(0, 3))
