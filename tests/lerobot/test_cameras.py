"""Frames in shared videos, in videos of their own and inside parquet."""

import io
import itertools
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from tests.lerobot.building import CAMERA, DATA, EPISODES, edit_info, edit_table, write_v2, write_v3
from tests.support.numbered_frames import frame_numbers, numbered_frame, write_numbered_video

VIDEO = f"videos/{CAMERA}/chunk-000/file-000.mp4"


def numbers(root, position):
    return frame_numbers(potato.open(root)[position].streams["top"][:])


def edit_spans(root, **columns):
    edit_table(root / EPISODES, {f"videos/{CAMERA}/{name}": values for name, values in columns.items()})


def png(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "png")
    return buffer.getvalue()


@pytest.mark.parametrize("codec", ["libsvtav1", "libx264", "libvpx-vp9", "libx265"])
def test_every_codec_in_a_shared_file(tmp_path, codec):
    write_numbered_video(write_v3(tmp_path, video=True) / VIDEO, 9, codec=codec, fps=10, height=64)
    stream = pickle.loads(pickle.dumps(potato.open(tmp_path)[1].streams["top"]))
    assert (frame_numbers(stream[::-1]), stream.shape) == ([6, 5, 4, 3], (4, 64, 64, 3))


def test_a_video_for_each_episode(tmp_path):
    assert numbers(write_v2(tmp_path, video=True), 2) == [7, 8]


def test_drifting_spans_round_to_a_frame(tmp_path):
    edit_spans(write_v3(tmp_path, video=True), from_timestamp=[0, 0.27, 0.73], to_timestamp=[0.27, 0.67, 0.93])
    assert (numbers(tmp_path, 1), numbers(tmp_path, 2)) == ([3, 4, 5, 6], [7, 8])


@pytest.mark.parametrize(
    ("columns", "wrong"),
    [
        ({"file_index": [0, 0, 0, 0]}, {2, 3}),
        ({"file_index": [0, 1, 1, 1]}, {1}),
        ({"file_index": [1, 0, 1, 1]}, {0}),
        ({"from_timestamp": [0, 0.2, 0, 5], "to_timestamp": [0.2, 0.4, 0.2, 5.2]}, {3}),
        ({"to_timestamp": [0.0, 0.4, 0.2, 0.4]}, {0}),
        ({"from_timestamp": [0, -0.2, 0, 0.2]}, {1}),
        ({"from_timestamp": [0, None, 0, 0.2]}, {1}),
    ],
)
def test_wrong_spans_never_give_a_neighbours_frames(tmp_path, columns, wrong):
    edit_spans(write_v3(tmp_path, (2, 2, 2, 2), video=True, per_file=2), **columns)
    for position in range(4):
        if position not in wrong:
            assert numbers(tmp_path, position) == [2 * position, 2 * position + 1]
            continue
        with pytest.raises(potato.CorruptDataError) as caught:
            numbers(tmp_path, position)
        assert all(part in str(caught.value) for part in (f"episode {position}", f"camera {CAMERA}", ".mp4"))


def test_a_camera_name_cannot_lead_outside(tmp_path):
    write_v2(tmp_path / "other", video=True)
    name = f"../../../other/videos/chunk-000/{CAMERA}"
    write_v2(tmp_path / "set", columns={name: ({"dtype": "video", "shape": [48, 64, 3]}, None)})
    with pytest.raises(potato.CorruptDataError, match="leads outside"):
        potato.open(tmp_path / "set")[0].streams[name][0]


def test_an_impossible_depth_scale_fails_its_camera(tmp_path):
    declared = {"info": {"is_depth_map": True, "video.depth_min": 2, "video.depth_max": 1}}
    edit_info(write_v3(tmp_path, video=True), lambda info: info["features"][CAMERA].update(declared))
    with pytest.raises(potato.CorruptDataError, match="no usable depth scale"):
        potato.open(tmp_path)[0].streams["top"][0]


def test_images_in_rows_or_beside_them(tmp_path):
    cells = [{"bytes": png(numbered_frame(row)), "path": "frame.png"} for row in range(9)]
    (tmp_path / "beside.png").write_bytes(cells[4]["bytes"])
    cells[4], cells[7], cells[8] = {"path": "beside.png"}, None, {"path": "../beside.png"}
    declared = {"dtype": "image", "shape": [3, 10, 10], "names": None}
    dataset = potato.open(write_v3(tmp_path, columns={CAMERA: (declared, cells)}, row_group_size=2))
    stream = dataset[1].streams["top"]
    np.testing.assert_array_equal(stream[:], [numbered_frame(row) for row in range(3, 7)])
    assert stream.frames.group_starts().tolist() == [0, 1, 3]
    assert stream.frames.encoded(np.array([0]))[0].data == cells[3]["bytes"]
    for index, message in enumerate(["no image for frame 0 .* of episode 2", "leads outside"]):
        with pytest.raises(potato.CorruptDataError, match=message):
            dataset[2].streams["top"][index]


class TestLargeColumnsOfImages:
    CAMERAS = (CAMERA, "observation.images.bare")

    def write(self, root, **options):
        """Episodes of 5 and 35 frames in one row group, with a page for every four rows."""
        files = [png(numbered_frame(row)) for row in range(40)]
        cells = [{"path": "frame.png", "bytes": file} for file in files]
        (root / "beside.png").write_bytes(files[20])
        cells[20] = {"path": "beside.png"}
        declared = {"dtype": "image", "shape": [48, 64, 3], "names": None}
        write_v3(root, (5, 35), columns=dict(zip(self.CAMERAS, [(declared, cells), (declared, files)], strict=True)))
        small = {"write_batch_size": 4, "data_page_size": 1, "dictionary_pagesize_limit": 6 * len(files[0])}
        pq.write_table(pq.read_table(root / DATA), root / DATA, **small, **options)
        return files

    @pytest.fixture(autouse=True)
    def every_column_is_large(self, monkeypatch):
        monkeypatch.setattr("potato_lerobot.tables.data_file._LARGE_BYTES", 0)

    @pytest.mark.parametrize(
        "options", [{}, {"use_dictionary": False}, {"data_page_version": "2.0", "compression": "zstd"}]
    )
    def test_they_read_in_any_order(self, tmp_path, options):
        self.write(tmp_path, **options)
        episode = potato.open(tmp_path)[1]
        for index in np.random.default_rng(0).permutation(35).tolist():
            for camera in self.CAMERAS:
                np.testing.assert_array_equal(episode.streams[camera][index], numbered_frame(5 + index))

    def test_only_a_frames_own_page_is_decoded(self, tmp_path):
        files = self.write(tmp_path, compression="none", write_page_checksum=True, write_statistics=False)
        data = (tmp_path / DATA).read_bytes()
        (tmp_path / DATA).write_bytes(data.replace(files[30], bytes(len(files[30]))))
        stream = potato.open(tmp_path)[1].streams[CAMERA]
        np.testing.assert_array_equal(stream[[0, 34]], [numbered_frame(5), numbered_frame(39)])
        with pytest.raises(potato.CorruptDataError, match=f"file-000.parquet has damaged data in column {CAMERA}"):
            stream[25]

    def test_a_damaged_page_header_gives_the_right_frame_or_an_error(self, tmp_path):
        self.write(tmp_path, use_dictionary=False, write_page_checksum=True)
        data, group = (tmp_path / DATA).read_bytes(), pq.read_metadata(tmp_path / DATA).row_group(0)
        start, errors = group.column(group.num_columns - 1).data_page_offset, 0
        for offset, value in itertools.product(range(start, start + 24), (0, 0x06, 0xFF)):
            (tmp_path / DATA).write_bytes(data[:offset] + bytes([value]) + data[offset + 1 :])
            clear_process_caches()
            try:
                np.testing.assert_array_equal(potato.open(tmp_path)[1].streams["bare"][4], numbered_frame(9))
            except potato.CorruptDataError:
                errors += 1
        assert errors
