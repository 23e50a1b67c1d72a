"""RLDS datasets built byte by byte, apart from Potato's writer."""

import io
import json
import struct

import google_crc32c
import numpy as np
import zstandard
from PIL import Image

from potato_rlds.shards.highway_hash import highway_hash

CLASSES = "tensorflow_datasets.core.features."
SHARD = "toy-train.tfrecord-00000-of-00001"


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def floats(values):
    return field(2, field(1, np.asarray(values, "<f4").tobytes()))


def integers(values):
    return field(3, field(1, b"".join(varint(int(value)) for value in np.ravel(np.array(values, object)))))


def strings(values):
    return field(1, b"".join(field(1, one.encode() if isinstance(one, str) else one) for one in values))


def example(lists):
    return field(1, b"".join(field(1, field(1, key.encode()) + field(2, body)) for key, body in lists.items()))


def framed(payload):
    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(payload))
    return length + checksum(length) + payload + checksum(payload)


def zstd_packed(part):
    return varint(len(part)) + zstandard.compress(part)


def array_record(payloads, group=1, codec=b"z", pack=zstd_packed):
    """An ArrayRecord file. Only the hashes of its chunks are true, since nothing reads those of its blocks."""
    usable, data = 65536 - 24, bytearray()

    def add(kind, body=b"", records=()):
        offset = len(data) + 24 * -(-len(data) // usable)
        header = struct.pack("<QQc7sQ", len(body), highway_hash(body), kind, len(records).to_bytes(7, "little"), 0)
        data.extend(struct.pack("<Q", highway_hash(header)) + header + body)
        return offset

    def add_records(records):
        sizes, values = (
            part if codec == b"\0" else pack(part)
            for part in (b"".join(varint(len(record)) for record in records), b"".join(records))
        )
        return add(b"r", codec + varint(len(sizes)) + sizes + values, records)

    add(b"s")
    groups = [payloads[start : start + group] for start in range(0, len(payloads), group)]
    listed = [b"\x08" + varint(add_records(records)) + b"\x18" + varint(len(records)) for records in groups]
    footer = add_records([b"", *listed])
    data.extend(bytes(-len(data) % usable))
    add_records([b"\x08" + varint(footer)] * 3)
    data.extend(bytes(-len(data) % usable))
    block_header = bytes.fromhex("83af70d10d884a3f") + bytes(16)
    return b"".join(block_header + data[start : start + usable] for start in range(0, len(data), usable))


def tensor(dtype, *shape, **more):
    content = {"shape": {"dimensions": list(map(str, shape))} if shape else {}, "dtype": dtype, **more}
    return {"pythonClassName": f"{CLASSES}tensor_feature.Tensor", "tensor": content}


def image(*shape, dtype="uint8", **more):
    content = {"shape": {"dimensions": list(map(str, shape))}, "dtype": dtype, **more}
    return {"pythonClassName": f"{CLASSES}image_feature.Image", "image": content}


def text():
    return {"pythonClassName": f"{CLASSES}text_feature.Text", "text": {}}


def sequence(node):
    return {
        "pythonClassName": f"{CLASSES}dataset_feature.Dataset",
        "sequence": {"feature": tree(node), "length": "-1"},
    }


def tree(node):
    if "pythonClassName" in node:
        return node
    children = {name: tree(child) for name, child in node.items()}
    return {"pythonClassName": f"{CLASSES}features_dict.FeaturesDict", "featuresDict": {"features": children}}


def image_file(pixels, codec="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, codec)
    return file.getvalue()


def write_dataset(folder, steps, splits, episode=None, name="toy", file_format="tfrecord", **container):
    """`splits` gives each split a list of shards, and a shard is a list of records, as bytes or as lists by key."""
    folder.mkdir(parents=True, exist_ok=True)
    declared = []
    for split, shards in splits.items():
        declared.append({"name": split, "shardLengths": [str(len(shard)) for shard in shards]})
        for number, shard in enumerate(shards):
            payloads = [record if isinstance(record, bytes) else example(record) for record in shard]
            data = b"".join(map(framed, payloads)) if file_format == "tfrecord" else array_record(payloads, **container)
            (folder / f"{name}-{split}.{file_format}-{number:05}-of-{len(shards):05}").write_bytes(data)
    info = {"name": name, "version": "1.0.0", "fileFormat": file_format, "splits": declared}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text(json.dumps(tree({"steps": sequence(steps), **(episode or {})})))
    return folder


def toy_actions(number):
    return (np.arange(2 * (2 + number % 3), dtype=np.float32) + 100 * number).reshape(-1, 2)


def toy_images(number, side=8):
    return np.random.default_rng(number).integers(0, 256, (2 + number % 3, side, side, 3), np.uint8)


def toy_steps(side=8):
    return {
        "action": tensor("float32", 2),
        "observation": {"image": image(side, side, 3, encodingFormat="png")},
        "language_instruction": text(),
        "is_first": tensor("bool"),
        "is_last": tensor("bool"),
    }


def toy_record(number, side=8):
    steps = np.arange(2 + number % 3)
    return {
        "steps/is_first": integers(steps == 0),
        "steps/observation/image": strings(map(image_file, toy_images(number, side))),
        "steps/action": floats(toy_actions(number)),
        "steps/language_instruction": strings([f"task {number % 2}"] * len(steps)),
        "steps/is_last": integers(steps == steps[-1]),
    }


def write_toy(folder, side=8, lengths=None, **options):
    """Episodes numbered from 0, in shards of the `lengths` that each split is given."""
    numbers = iter(range(10**6))
    splits = {
        split: [[toy_record(next(numbers), side) for _ in range(length)] for length in shards]
        for split, shards in (lengths or {"train": [3]}).items()
    }
    return write_dataset(folder, toy_steps(side), splits, **options)


def edit_json(file, change):
    value = json.loads(file.read_text())
    change(value)
    file.write_text(json.dumps(value))


def flip_byte(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 0x10
    file.write_bytes(data)


def read_everything(episode):
    """Every value of an episode, by name."""
    return {
        **{name: signal[:] for name, signal in episode.signals.items()},
        **{name: list(stream) for name, stream in episode.streams.items()},
        **{name: extra.read() for name, extra in episode.extras.items()},
    }
