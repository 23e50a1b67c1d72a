"""Small files that ask for gigabytes. Each function spoils a sample in `folder`, and gives the file to blame."""

import json
import struct
import zipfile
import zlib

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from mcap.writer import CompressionType

from tests.lerobot import building as lerobot
from tests.support import bags
from tests.support import rlds_files as rlds

MEGABYTE = 1 << 20
SHARD = "set/toy-train.tfrecord-00000-of-00002"
#: By name: the sample to start from, and the function.
BOMBS = {}


def bomb(sample):
    def register(function):
        BOMBS[function.__name__] = sample, function
        return function

    return register


def deflated_zeros(megabytes):
    """A zlib stream. After a full flush a block stands alone, so one can be repeated."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(MEGABYTE)) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = (megabytes * MEGABYTE % 65521) << 16 | 1
    return b"\x78\x9c" + block * megabytes + packer.flush() + struct.pack(">I", checksum)


def zstd_zeros(megabytes):
    """A frame of run-length blocks that does not state its size."""
    block, last = (((128 << 10) << 3 | 2 | is_last).to_bytes(3, "little") + b"\0" for is_last in (0, 1))
    return b"\x28\xb5\x2f\xfd\x00\x38" + block * (8 * megabytes - 1) + last


def png(side, pixels, *more):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    chunks = [(b"IHDR", struct.pack(">IIBBBBB", *side, 8, 2, 0, 0, 0)), *more, (b"IDAT", pixels), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*one) for one in chunks)


def overwrite(file, marker, distance, new):
    data = file.read_bytes()
    start = data.index(marker) + distance
    file.write_bytes(data[:start] + new + data[start + len(new) :])
    return file


def _with_json(file, change):
    rlds.edit_json(file, change)
    return file


def one_step(folder, feature, value):
    record = {"steps/is_first": rlds.integers([1]), "steps/x": rlds.strings([value])}
    rlds.write_dataset(folder / "set", {"is_first": rlds.tensor("bool"), "x": feature}, {"train": [[record]]})
    return folder / "set" / rlds.SHARD


def _hdf5_field(folder, name, chunk=None, **options):
    with h5py.File(folder / "set/episode_1.hdf5", "r+") as file:
        del file[name]
        field = file.create_dataset(name, **options)
        if chunk:
            field.id.write_direct_chunk((0,) * field.ndim, chunk)
    return folder / "set/episode_1.hdf5"


def _repeated_text(rows, megabytes=1):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["x" * megabytes * MEGABYTE])


def _write_packed(file, columns):
    pq.write_table(pa.table(columns), file, compression="zstd", store_schema=False, dictionary_pagesize_limit=1 << 30)
    return file


@bomb("rlds")
def false_record_length(folder):
    # The length has a true checksum, which is that of a record that holds it.
    length = struct.pack("<Q", 1 << 40)
    return overwrite(folder / SHARD, b"", 0, length + rlds.framed(length)[-4:])


@bomb("rlds")
def huge_tensor_shape(folder):
    one_step(folder, rlds.tensor("float32", 1 << 20, 1 << 20, encoding="bytes"), b"0000")
    return folder / "set/features.json"


@bomb("rlds")
def huge_shard_length(folder):
    return _with_json(folder / "set/dataset_info.json", lambda info: info["splits"][0].update(shardLengths=["9" * 12]))


@bomb("rlds")
def zlib_tensor_past_its_shape(folder):
    return one_step(folder, rlds.tensor("uint8", 4, encoding="zlib"), deflated_zeros(3000))


@bomb("rlds")
def zlib_tensor_of_any_length(folder):
    return one_step(folder, rlds.tensor("uint8", -1, encoding="zlib"), deflated_zeros(3000))


@bomb("rlds")
def png_in_a_record(folder):
    return one_step(folder, rlds.image(8, 8, 3, encodingFormat="png"), png((60000, 60000), deflated_zeros(1)))


@bomb("rlds")
def huge_declared_image(folder):
    return one_step(folder, rlds.image(20000, 20000, 3, encodingFormat="png"), png((1, 1), zlib.compress(bytes(4))))


@bomb("rlds")
def large_declared_tensor(folder):
    one_step(folder, rlds.tensor("float32", 3 << 30, encoding="bytes"), b"0000")
    return folder / "set/features.json"


def _zstd_chunk(folder, declared):
    def packed(part):
        is_bomb = part == b"bomb"
        return rlds.varint(declared) + zstd_zeros(3000) if is_bomb else rlds.zstd_packed(part)

    (file := folder / "set/toy-train.array_record-00001-of-00002").write_bytes(
        rlds.array_record([b"bomb"], pack=packed)
    )
    return file


@bomb("array_record")
def zstd_chunk_past_its_size(folder):
    return _zstd_chunk(folder, 4)


@bomb("array_record")
def zstd_chunk_of_a_huge_size(folder):
    return _zstd_chunk(folder, 1 << 40)


@bomb("hdf5_folder")
def huge_hdf5_length(folder):
    return _hdf5_field(folder, "action", shape=(1 << 40, 14), dtype="f4", chunks=(1, 14))


@bomb("hdf5_folder")
def huge_hdf5_row(folder):
    return _hdf5_field(folder, "observations/qvel", shape=(3, 1 << 36), dtype="f4", chunks=(1, 14))


@bomb("hdf5_folder")
def huge_hdf5_image(folder):
    return _hdf5_field(folder, "observations/images/top", shape=(3, 60000, 60000, 3), dtype="u1", chunks=(1, 8, 8, 3))


@bomb("hdf5_folder")
def gzip_chunk_past_its_shape(folder):
    # Older HDF5 libraries refuse to write megabytes for a tiny chunk.
    options = {"shape": (3, 14), "maxshape": (None, 14), "dtype": "f4", "chunks": (2048, 14), "compression": "gzip"}
    return _hdf5_field(folder, "action", deflated_zeros(3000), **options)


@bomb("hdf5_folder")
def gzip_chunk_behind_another_filter(folder):
    options = {"shape": (3, 14), "dtype": "i4", "chunks": (3, 14), "compression": "gzip", "scaleoffset": 0}
    return _hdf5_field(folder, "action", deflated_zeros(3000), **options)


@bomb("hdf5_folder")
def huge_gzip_chunk(folder):
    options = {"shape": (3, 14), "maxshape": (None, 14), "dtype": "f4", "chunks": (56 << 20, 14), "compression": "gzip"}
    return _hdf5_field(folder, "action", deflated_zeros(56 * 56), **options)


@bomb("lerobot_v3")
def parquet_dictionary_of_tasks(folder):
    return _write_packed(folder / "set/meta/tasks.parquet", {"task_index": range(30000), "task": _repeated_text(30000)})


@bomb("lerobot_v3")
def parquet_dictionary_in_a_list(folder):
    file = folder / "set" / lerobot.EPISODES
    table = pq.read_table(file)
    tasks = pa.ListArray.from_arrays([0, 10000, 20000, 30000], _repeated_text(30000))
    return _write_packed(file, {name: table[name] for name in table.column_names} | {"tasks": tasks})


@bomb("lerobot_v3")
def false_parquet_footer_length(folder):
    file = folder / "set" / lerobot.DATA
    file.write_bytes(file.read_bytes()[:-8] + b"\xff\xff\xff\xffPAR1")
    return file


@bomb("lerobot_v3")
def huge_episode_length(folder):
    lerobot.edit_table(file := folder / "set" / lerobot.EPISODES, {"length": [3, 1 << 40, 2]})
    return file


@bomb("lerobot_v3")
def huge_declared_feature(folder):
    def change(info):
        info["features"]["action"]["shape"] = [1 << 34]
        info["features"][lerobot.CAMERA]["shape"] = [60000, 60000, 3]

    return _with_json(folder / "set/meta/info.json", change)


@bomb("manifest")
def huge_declared_row(folder):
    file = folder / "set/run_0/episode.json"
    return _with_json(file, lambda episode: episode["series"][0].update(dtype="float32", shape=[1 << 30], length=3))


@bomb("lerobot_v3")
def huge_template_width(folder):
    return _with_json(folder / "set/meta/info.json", lambda info: info.update(data_path="{file_index:09999999999d}"))


@bomb("lerobot_v3")
def deep_info(folder):
    (file := folder / "set/meta/info.json").write_text('{"codebase_version": "v3.0", "a": ' + "[" * 1_000_000)
    return file


@bomb("rlds")
def deep_features(folder):
    nested = '{"featuresDict": {"features": {"a": ' * 200 + "{}" + "}}}" * 200
    (file := folder / "set/features.json").write_text(nested)
    return file


@bomb("manifest")
def deep_manifest(folder):
    nested = json.loads("[" * 500 + "]" * 500)
    return _with_json(folder / "set/run_1/episode.json", lambda episode: episode.update(metadata={"a": nested}))


@bomb("manifest")
def huge_frame_count(folder):
    return _with_json(folder / "set/run_1/episode.json", lambda episode: episode.update(num_frames=1 << 40))


@bomb("manifest")
def huge_image_template_width(folder):
    file = folder / "set/run_1/episode.json"
    return _with_json(file, lambda episode: episode["streams"][1].update(images="{frame:09999999999d}.png"))


@bomb("manifest")
def huge_npy_shape(folder):
    return overwrite(folder / "set/run_1/action.npy", b"(4, 2)", 0, b"(4, 99999999999), }")


@bomb("manifest")
def huge_png(folder):
    (file := folder / "set/run_1/0.png").write_bytes(png((60000, 60000), deflated_zeros(100)))
    return file


@bomb("manifest")
def png_text_chunk(folder):
    text = (b"zTXt", b"note\0\0" + deflated_zeros(3000))
    (file := folder / "set/run_1/1.png").write_bytes(png((32, 24), zlib.compress(bytes(24 * 97)), text))
    return file


@bomb("manifest")
def huge_jpeg(folder):
    return overwrite(folder / "set/run_1/0.jpg", b"\xff\xc0", 5, struct.pack(">HH", 60000, 60000))


@bomb("manifest")
def huge_video(folder):
    return overwrite(folder / "set/run_1/top.mp4", b"avcC", -58, struct.pack(">HH", 60000, 60000))


@bomb("manifest")
def huge_video_sample_count(folder):
    return overwrite(folder / "set/run_1/top.mp4", b"stsz", 8, struct.pack(">II", 1, 99_000_000))


@bomb("manifest")
def huge_video_time_table(folder):
    return overwrite(folder / "set/run_1/top.mp4", b"stts", 12, struct.pack(">I", 4_000_000_000))


@bomb("manifest")
def zip_member(folder):
    packed = deflated_zeros(3000)[2:-4]
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        archive.writestr("episode.json", packed)
        member = archive.getinfo("episode.json")
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, 3000 * MEGABYTE
    overwrite(folder / "set.zip", b"PK\3\4", 8, struct.pack("<H", zipfile.ZIP_DEFLATED))
    return folder / "set.zip"


def one_message(folder, message, **settings):
    return bags.write_mcap(folder / "set/take_1.mcap", [message], **settings)


@bomb("mcap_folder")
def false_chunk_size(folder):
    # Without statistics, the chunk's own size is the one that is used.
    file = one_message(folder, bags.text("/t", 0, "a" * 99), use_statistics=False)
    return overwrite(file, b"zstd", -16, struct.pack("<Q", 1900 * MEGABYTE))


@bomb("mcap_folder")
def huge_compressed_message(folder):
    return one_message(folder, bags.text("/t", 0, ""), encode=lambda message: zstd_zeros(1500))


@bomb("mcap_folder")
def huge_compressed_bag(folder):
    (file := folder / "set/take_3.mcap.zstd").write_bytes(zstd_zeros(3000))
    return file


@bomb("mcap_folder")
def false_array_length(folder):
    payload = b"\0\1\0\0" + struct.pack("<I", 4_000_000_000)
    settings = {"definitions": {bags.STRING: "string[] data"}, "compression": CompressionType.NONE}
    return one_message(folder, bags.text("/t", 0, ""), encode=lambda message: payload, **settings)


@bomb("mcap_folder")
def type_that_holds_itself(folder):
    return one_message(folder, bags.text("/t", 0, ""), definitions={bags.STRING: "String inner"})


@bomb("mcap_folder")
def billions_of_empty_fields(folder):
    levels = "".join(f"\n===\nMSG: std_msgs/L{level}\nL{level + 1}[1000] more" for level in range(4))
    definition = f"L0 first{levels}\n===\nMSG: std_msgs/L4\nuint8[0] none"
    return one_message(folder, bags.text("/t", 0, ""), definitions={bags.STRING: definition})


@bomb("mcap_folder")
def huge_raw_image(folder):
    fields = {"height": 60000, "width": 60000, "step": 180000, "encoding": "rgb8", "data": bytes(9)}
    return one_message(folder, bags.Message("/top", 0, "sensor_msgs/msg/Image", fields))


@bomb("mcap_folder")
def huge_rvl_image(folder):
    data = bytes(12) + struct.pack("<III", 11000, 11000, 0)
    return one_message(folder, bags.compressed_image("/top", 0, data, "16UC1; compressedDepth rvl"))


@bomb("zarr")
def zarr_chunk_past_its_shape(folder):
    (file := folder / "set/data/action/0.0").write_bytes(deflated_zeros(3000))
    return file


@bomb("zarr")
def huge_blosc_header(folder):
    data = (file := folder / "set/data/top/0.0.0.0").read_bytes()
    file.write_bytes(data[:4] + struct.pack("<I", 2000 * MEGABYTE) + data[8:])
    return file


@bomb("zarr")
def huge_zarr_chunk(folder):
    return _with_json(folder / "set/data/action/.zarray", lambda array: array.update(chunks=[1 << 40, 2])).parent


@bomb("zarr")
def huge_zarr_row(folder):
    return _with_json(folder / "set/data/action/.zarray", lambda array: array.update(shape=[9, 1 << 40])).parent


@bomb("takes")
def parquet_log_of_one_repeated_text(folder):
    file = folder / "set/run_0/force.parquet"
    _write_packed(file, {"force": _repeated_text(2000)})
    return file
