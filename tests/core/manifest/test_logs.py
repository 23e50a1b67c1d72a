"""Arrays and timestamps from CSV, parquet and `.npz` files."""

import contextlib
import io
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import potato_core as potato
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video

CLEAN = "t,pan,lift\n0.0,1.5,-2\n0.1,3,4\n0.2,5.25,6\n"
VALUES = [[1.5, -2], [3, 4], [5.25, 6]]


def logged(folder, text, timestamps="t", **array):
    clock = {"timestamps": {"url": "log.csv", "columns": timestamps}} if timestamps is not None else {}
    series = [{"name": "state", "url": "log.csv", "columns": ["pan", "lift"], **array}]
    write_manifest(folder, fps=None, series=series, **clock)
    (folder / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return potato.read(folder)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 't,pan,lift\n"0,0","1,5",-2\n"0,1",3,4\n"0,2","5,25",6',
    "titles": f"Arm log, left, 2026, by Ann\nrate,10,\nrobot,so101,left\n,,\n{CLEAN}",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "units": CLEAN.replace("lift\n", "lift\ns,deg,[mm]\n"),
    "comments": "# arm 1\n" + CLEAN.replace("0.1,", "# paused\n0.1,"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padded, in capitals": CLEAN.replace(",", " ,  ").upper(),
    "repeated header": CLEAN.replace("0.2,", "t,pan,lift\n0.2,"),
    "numpy.savetxt": "# " + CLEAN.replace(",", " "),
    "a pandas index": ",t,pan,lift\n0,0.0,1.5,-2\n1,0.1,3,4\n2,0.2,5.25,6\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_csv_file_gives_the_same_values_however_it_was_saved(tmp_path, name):
    episode = logged(tmp_path, SAVED[name])
    state = episode.signals["state"]
    assert (state[:].tolist(), state.names, state.metadata) == (VALUES, ("pan", "lift"), {})
    assert (episode.timestamps.tolist(), episode.fps, episode.fps_source) == ([0, 0.1, 0.2], 10, "timestamps")


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (CLEAN.replace("pan", "pann"), "has no column 'pan'. Did you mean 'pann'"),
        (CLEAN.replace("t,", "pan,", 1), "has 2 columns named 'pan'"),
        (CLEAN.partition("\n")[2], "has no header"),
        (CLEAN.replace("3,4", "ERR,4"), r"has 'ERR' among numbers \(line 3, column 'pan'\)"),
        (CLEAN.replace("3,4", "3,4,5"), "has 4 cells on line 3"),
        (CLEAN.replace("3,4", "3"), "has 2 cells on line 3"),
        (CLEAN[:-4], r"is cut off: its last line \(4\)"),
        (f"{CLEAN}Total,9.75,8\n", "row of totals"),
        (f"{CLEAN}\0\0\0", "line 5 has zero bytes"),
        (CLEAN.replace("3,4", '"3,4'), "not valid CSV"),
        ("pan;lift\n1,234;5\n", '1,234, which may be a fraction.*line 2.*"decimal"'),
        ("pan;lift\n1.234;5\n", "1.234, which may be a fraction"),
        ("pan,lift\nup,5\ndown,6\n", "has text such as 'up' in column 'pan'"),
        (f"pan,lift\n{2**60 + 1},0.5\n", "which float64 cannot hold"),
        ("pan °,lift\n1,2\n".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_an_unclear_csv_file_gets_a_message_that_names_the_cause(tmp_path, text, seen):
    with pytest.raises(potato.CorruptDataError, match=f"log.csv.*{seen}"):
        logged(tmp_path, text, timestamps=None).signals["state"][:]


@pytest.mark.parametrize(
    ("text", "array", "values"),
    [
        ("pan;lift\n1,234;5\n", {"decimal": ","}, [[1.234, 5]]),
        ("pan;lift\n1.234;0,5\n", {}, [[1234, 0.5]]),
        ("pan;lift\n1\xa0234,5;\u22122\n", {}, [[1234.5, -2]]),
        ('pan,lift\n"1,234",0.5\n', {}, [[1234, 0.5]]),
        ("pan,lift\n,1\nNA,2\n3,4\n5,6\n", {}, [[np.nan, 1], [np.nan, 2], [3, 4], [5, 6]]),
        ('pan\n1\n""\n\n2\n', {"columns": "pan"}, [1.0, np.nan, 2]),
        ("pan,lift\nTRUE,false\n", {}, [[True, False]]),
        ("pan,lift\n1,2\n", {"dtype": "int16"}, np.array([[1, 2]], np.int16)),
        ("1 2 3 4\n5 6 7 8\n", {"columns": None, "shape": [2, 2]}, np.arange(1.0, 9).reshape(2, 2, 2)),
        ("0,1\n0.5,7\n", {"columns": [1]}, [[7.0]]),
        ("id,note\n007,a\n", {"columns": "id", "dtype": "text"}, np.array(["007"], object)),
        ('n,note\n1,"a, b"\n2,2024_01\n', {"columns": "note"}, np.array(["a, b", "2024_01"], object)),
        (f"ns\n{2**60 + 1}\n", {"columns": "ns"}, [2**60 + 1]),
        ("pan,lift\n", {}, np.empty((0, 2))),
    ],
)
def test_csv_values(tmp_path, text, array, values):
    found = logged(tmp_path, text, timestamps=None, **array).signals["state"][:]
    np.testing.assert_array_equal(found, np.array(values), strict=True)


@pytest.mark.parametrize(
    ("name", "ticks"),
    [
        ("t", [12.5, 12.6, 12.7]),
        ("time (ms)", [4000, 4100, 4200]),
        ("timeUs", [0, 100_000, 200_000]),
        ("stamp", [1.7e12, 1.7e12 + 100, 1.7e12 + 200]),
        ("stamp", [17 * 10**17 + 1 + step * 10**8 for step in range(3)]),
        ("when", ["2026-03-29T01:59:59.9+01:00", "2026-03-29T03:00:00+02:00", "2026-03-29 01:00:00.100Z"]),
        ("when", ["9:59:59.9", "10:00:00", "10:00:00.1"]),
    ],
)
def test_timestamps_in_any_unit_count_from_the_first_row(tmp_path, name, ticks):
    episode = logged(tmp_path, f"{name},pan,lift\n" + "".join(f"{tick},1,2\n" for tick in ticks), name)
    np.testing.assert_allclose(episode.timestamps, [0, 0.1, 0.2], atol=1e-9)
    assert episode.fps == 10


@pytest.mark.parametrize(
    ("ticks", "seen"),
    [((0, 33), 'steps of 33.*"unit"'), ((0, ""), "no time in row 2"), (("1/2/26 9:00:00",), "1/2/26")],
)
def test_unclear_timestamps_are_refused(tmp_path, ticks, seen):
    with pytest.raises(potato.CorruptDataError, match=seen):
        logged(tmp_path, "t,pan,lift\n" + "".join(f"{tick},1,2\n" for tick in ticks)).timestamps[0]


def test_a_millisecond_clock_gives_the_true_rate(tmp_path):
    rows = "".join(f"{round(step * 1000 / 60)},1,2\n" for step in range(50))
    assert logged(tmp_path, f"ms,pan,lift\n{rows}", "ms").fps == 60


def test_parquet_columns_keep_their_dtypes_and_share_the_episodes_clock(tmp_path):
    start = np.datetime64("2026-01-01T00:00:00.050", "ms")
    columns = {"at": start + np.array([0, 100]), "x": np.float32([1, 2]), "y": np.float32([3, 4]), "note": ["a", "a"]}
    pq.write_table(pa.table(columns | {"pose": [[1, 2, 3], [4, 5, 6]], "ragged": [[1], []]}), tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text("t,force\n1767225600.0,7\n1767225600.1,8\n")
    own = {"url": "a.parquet", "timestamps": {"url": "a.parquet", "columns": "at"}}
    series = [{"name": name, "columns": name, **own} for name in ("pose", "note", "ragged")]
    series += [{"name": "xy", "columns": ["x", "y"], **own}, {"name": "force", "url": "b.csv", "columns": "force"}]
    write_manifest(tmp_path, series=series, timestamps={"url": "b.csv", "columns": ["t"]})
    signals = pickle.loads(pickle.dumps(potato.read(tmp_path))).signals
    np.testing.assert_array_equal(signals["xy"][:], np.float32([[1, 3], [2, 4]]), strict=True)
    assert (signals["pose"][:].tolist(), signals["note"][:].tolist()) == ([[1, 2, 3], [4, 5, 6]], ["a", "a"])
    np.testing.assert_allclose(signals["xy"].timestamps, [0.05, 0.15], atol=1e-6)
    with pytest.raises(potato.IncompatibleError, match="'ragged' of .*a.parquet"):
        signals["ragged"][:]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_arrays_images_and_timestamps(tmp_path, save):
    qpos = np.arange(6, dtype=np.float32).reshape(3, 2)
    save(tmp_path / "log.npz", qpos=qpos, top=numbered_frames(3), t=[5, 25, 45], info=np.array([{}], object))
    series = [{"name": key, "url": "log.npz", "key": key} for key in ("qpos", "qpso", "info")]
    streams = [{"name": "top", "url": "log.npz", "key": "top"}]
    clock = {"url": "log.npz", "key": "t", "unit": "ms"}
    episode = potato.read(write_manifest(tmp_path, fps=None, series=series, streams=streams, timestamps=clock))
    np.testing.assert_array_equal(episode.signals["qpos"][1:], qpos[1:], strict=True)
    assert (frame_numbers(episode.streams["top"][:]), episode.fps) == ([0, 1, 2], 50)
    with pytest.raises(potato.CorruptDataError, match="log.npz has no array 'qpso'. Did you mean 'qpos'"):
        episode.signals["qpso"][:]
    with pytest.raises(potato.UnsupportedError, match="pickled objects"):
        episode.signals["info"][:]


def test_an_offset_places_a_video_on_the_episodes_clock(tmp_path):
    write_numbered_video(tmp_path / "phone.mp4", 30)
    write_manifest(tmp_path, manifest_version=2, streams=[{"name": "phone", "url": "phone.mp4", "offset": -0.5}])
    assert frame_numbers(potato.open(tmp_path).resample(10)[0].streams["phone"][:]) == [15, 18]


def test_version_1_keeps_the_newer_keys_as_metadata(tmp_path):
    write_numbered_video(tmp_path / "phone.mp4", 2)
    np.save(tmp_path / "x.npy", [1.0, 2.0])
    series = [{"name": "x", "url": "x.npy", "columns": ["a"], "key": 7}]
    streams = [{"name": "phone", "url": "phone.mp4", "offset": 3}]
    write_manifest(tmp_path / "run", timestamps={"url": "../x.npy", "unit": "ms"})
    episode = potato.read(write_manifest(tmp_path, series=series, streams=streams))
    assert (episode.signals["x"].metadata, episode.signals["x"].names) == ({"columns": ["a"], "key": 7}, None)
    assert (episode.streams["phone"].metadata, episode.streams["phone"].clock) == ({"offset": 3}, None)
    assert potato.read(tmp_path / "run").timestamps.tolist() == [1, 2]


def test_a_time_of_day_runs_on_past_midnight(tmp_path):
    episode = logged(tmp_path, "t,pan,lift\n23:59:59.75,1,2\n00:00:00,3,4\n00:00:00.25,5,6\n")
    assert episode.timestamps.tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize(
    "cells", [('"[1.5, -2]"', '"[3, 4]"'), ("[ 1.5 -2. ]", "[3. 4.]"), ('"(1.5, -2)"', '"(3, 4)"')]
)
def test_lists_in_cells_beside_a_date(tmp_path, cells):
    text = "day,t,q\n" + "".join(f"31.12.2026,{row / 10},{cell}\n" for row, cell in enumerate(cells))
    assert logged(tmp_path / "q", text, columns="q").signals["state"][:].tolist() == VALUES[:2]
    assert logged(tmp_path / "day", text, columns="day").signals["state"][0] == "31.12.2026"
    with pytest.raises(potato.CorruptDataError, match="among lists of 2 numbers .line 4"):
        logged(tmp_path / "short", f"{text}31.12.2026,0.2,[5]\n", columns="q").signals["state"][:]


def test_some_rows_of_a_table(tmp_path):
    assert logged(tmp_path, CLEAN, None, rows=[1, 3]).signals["state"][:].tolist() == VALUES[1:]
    with pytest.raises(potato.CorruptDataError, match="the end row, from 0 to 3"):
        logged(tmp_path, CLEAN, None, rows=[1, 4])


PIECES = ["t", "pan", "lift", "1", "0.5", "1,234", "1e999", "nan", "true", "9:00:00", "9" * 20, "#", '"', "_", "é", "s"]


@pytest.mark.slow
@given(st.lists(st.sampled_from([*PIECES, *",,,;\t \n\n\r"]), max_size=30), st.sampled_from(["", "t,pan,lift\n"]))
def test_fuzz_csv(tmp_path_factory, pieces, header):
    for clock, columns in (("t", ["pan", "lift"]), (0, None), (None, 1)):
        try:
            episode = logged(tmp_path_factory.mktemp("log"), header + "".join(pieces), clock, columns=columns)
            assert len(episode.signals["state"][:]) == len(episode.timestamps)
        except potato.PotatoError as error:
            assert "log.csv" in str(error)  # noqa: PT017


def test_a_changed_byte_in_an_npz_array_is_an_error(tmp_path):
    np.savez(file := io.BytesIO(), q=np.arange(5000.0))
    write_manifest(tmp_path, series=[{"name": "q", "url": "log.npz"}])
    (tmp_path / "log.npz").write_bytes(file.getvalue().replace(np.float64(4001).tobytes(), np.float64(7).tobytes()))
    with pytest.raises(potato.CorruptDataError, match="checksum is wrong"):
        potato.read(tmp_path).signals["q"][:]


def saved_log(ending):
    file, arrays = io.BytesIO(), {"t": np.arange(3) / 10, "q": np.array(VALUES), "task": np.array(["a", "a", "b"])}
    if ending == "parquet":
        pq.write_table(pa.table({name: values.tolist() for name, values in arrays.items()}), file, compression="none")
    else:
        (np.savez if ending == "npz" else np.savez_compressed)(file, **arrays)
    return file.getvalue()


def read_log(folder, ending, data):
    """Each field's values, or None for one that gives a `PotatoError`."""
    url, key = f"log.{ending}", "columns" if ending == "parquet" else "key"
    series = [{"name": name, "url": url, key: name} for name in ("q", "task")]
    write_manifest(folder, series=series, timestamps={"url": url, key: "t"})
    (folder / url).write_bytes(data)
    found = dict.fromkeys(("t", "q", "task"))
    for name in found:
        with contextlib.suppress(potato.PotatoError):
            episode = potato.read(folder)
            found[name] = (episode.timestamps if name == "t" else episode.signals[name][:]).tolist()
    return found


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["parquet", "npz", "deflated.npz"])
@given(st.data())
def test_fuzz_binary_logs(tmp_path_factory, ending, data):
    whole = saved_log(ending)
    sound = {"t": [0, 0.1, 0.2], "q": VALUES, "task": ["a", "a", "b"]}
    start, junk = data.draw(st.sampled_from(range(len(whole)))), data.draw(st.binary(max_size=3))
    damaged = whole[:start] + junk + whole[start + data.draw(st.sampled_from([len(junk), 1, len(whole)])) :]
    found = read_log(tmp_path_factory.mktemp("log"), ending, damaged)
    # A zip has a checksum for each array. Parquet has none unless its writer is asked.
    if damaged == whole:
        assert found == sound
    elif ending != "parquet":
        assert all(found[name] in (None, values) for name, values in sound.items())
