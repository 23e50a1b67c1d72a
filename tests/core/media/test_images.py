import io
import pickle
import struct
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from PIL import Image, ImageFile

from potato_core.media import PictureFrames, decode_picture, encode_picture, sniff_picture, trim_picture
from potato_core.media.images.codecs import image_header
from potato_core.media.images.resize import resize_image
from potato_core.model.errors import CorruptDataError, IncompatibleError, LimitExceededError, UnsupportedError
from potato_core.model.stream import Stream
from tests.support.numbered_frames import frame_number, frame_numbers, numbered_frame


def noise(channels, dtype="uint8"):
    values = np.random.default_rng(0).uniform(0, 256 if dtype == "uint8" else 65536, (21, 34, channels))
    return values.astype(dtype)


def by_pillow(image, codec, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    file = io.BytesIO()
    image.save(file, codec, **options)
    return file.getvalue()


class Files(PictureFrames):
    url = "memory://pictures"

    def __init__(self, files, **options):
        super().__init__(**options)
        self.files = files
        self.reads = []

    def __len__(self):
        return len(self.files)

    def read_files(self, indices):
        self.reads.append(indices.tolist())
        return [self.files[index] for index in indices]


@pytest.mark.parametrize(
    ("codec", "channels", "dtype"),
    [
        *(("png", channels, "uint8") for channels in (1, 2, 3, 4)),
        ("png", 1, "uint16"),
        ("tiff", 3, "uint8"),
        *(("tiff", 1, dtype) for dtype in ("uint16", "int32", "float32")),
    ],
)
def test_lossless_images_agree_with_pillow_both_ways(codec, channels, dtype):
    image = noise(channels, dtype)
    data = by_pillow(image, codec)
    assert image_header(data, "x") == (codec, image.shape, dtype)
    decoded = decode_picture(data + bytes(50), "x")
    np.testing.assert_array_equal(decoded, image, strict=True)
    assert decoded.flags.writeable
    np.testing.assert_array_equal(np.atleast_3d(Image.open(io.BytesIO(encode_picture(image, codec)))), image)


@pytest.mark.parametrize(("channels", "pixel_format"), [(3, "rgb48be"), (4, "rgba64be")])
@pytest.mark.parametrize("flags", ["", "+ildct"], ids=["plain", "interlaced"])
def test_16_bit_colour_png_keeps_all_its_bits(channels, pixel_format, flags):
    image = noise(channels, "uint16")
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width, encoder.pix_fmt = 21, 34, pixel_format
    encoder.options = {"pred": "mixed", "flags": flags or "0"}
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(image, format=pixel_format)) + encoder.encode()
    np.testing.assert_array_equal(decode_picture(bytes(packet), "x"), image, strict=True)
    np.testing.assert_array_equal(decode_picture(encode_picture(image, "png"), "x"), image)


@pytest.mark.parametrize("colours", [2, 4, 16, 200, None])
def test_palette_and_one_bit_pngs(colours):
    image = Image.fromarray(noise(3))
    image = image.quantize(colours) if colours else image.convert("1")
    np.testing.assert_array_equal(decode_picture(by_pillow(image, "png"), "x", channels=3), image.convert("RGB"))


def test_a_padded_jpeg_row_decodes_into_a_buffer():
    data = by_pillow(numbered_frame(7), "jpeg")
    row, out = np.frombuffer(data + bytes(300), np.uint8), np.zeros((48, 64, 3), np.uint8)
    expected = np.asarray(Image.open(io.BytesIO(data)))
    assert (sniff_picture(row), trim_picture(row)) == ("jpeg", data)
    for channels in (3, None):
        assert decode_picture(row, "x", out=out, channels=channels) is out
        np.testing.assert_array_equal(out, expected)
        decode_picture(row, "x", out=out, channels=channels, swap_channels=True)
        np.testing.assert_array_equal(out, expected[..., ::-1])


@pytest.mark.parametrize("channels", [1, 3])
def test_written_jpeg_is_close(channels):
    image = numbered_frame(300)[..., :channels]
    decoded = decode_picture(encode_picture(image, "jpeg"), "x")
    assert decoded.shape == image.shape
    assert np.abs(decoded.astype(int) - image).mean() < 1


@pytest.mark.parametrize("codec", ["jpeg", "png", "tiff"])
@pytest.mark.parametrize("kept", [0, 0.005, 0.02, 0.5, 0.99])
def test_a_cut_image_is_an_error(codec, kept, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = by_pillow(noise(3), codec)
    for padding in (0,) if codec == "tiff" else (0, 5000):
        cut = data[: int(len(data) * kept)] + bytes(padding)
        frames = Files([data, cut])
        for read in (lambda: Stream("top", frames)[:], lambda: frames.encoded(np.arange(2))):  # noqa: B023
            with pytest.raises(CorruptDataError, match="frame 1 of memory://pictures"):
                read()


def test_a_flipped_png_byte_is_an_error():
    data = bytearray(by_pillow(noise(3), "png", compress_level=0))
    data[500] ^= 1
    with pytest.raises(CorruptDataError, match="checksum"):
        decode_picture(data, "x")


def test_a_pixel_bomb_is_refused_from_its_header():
    png = bytearray(by_pillow(noise(3), "png"))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4, "big")
    jpeg = bytearray(by_pillow(noise(3), "jpeg"))
    size = jpeg.index(b"\xff\xc0") + 5
    jpeg[size : size + 4] = struct.pack(">HH", 60_000, 60_000)
    for data in (png, jpeg):
        with pytest.raises(LimitExceededError, match="POTATO_LIMIT_PIXELS"):
            decode_picture(data, "x", out=np.empty((21, 34, 3), np.uint8), channels=3)


def test_a_codec_refuses_what_it_cannot_hold():
    with pytest.raises(IncompatibleError, match="Use tiff"):
        encode_picture(noise(1, "float32"), "png")


def test_resizing_filters_colour_and_invents_no_depth():
    assert frame_number(resize_image(numbered_frame(1234, 480, 640), 30, 40)) == 1234
    stripes = np.tile(np.array([0, 200], np.uint8), (8, 32))[..., None]
    assert (resize_image(stripes, 4, 8)[:, 1:-1] == 100).all()
    depth = noise(1, "uint16")
    resized = resize_image(depth, 7, 50, nearest=True)
    assert (resized.shape, resized.dtype) == ((7, 50, 1), np.uint16)
    assert np.isin(resized, depth).all()


@pytest.mark.parametrize("codec", ["webp", "gif", "bmp", "jpeg2000"])
def test_an_image_of_another_format_is_not_called_damaged(codec):
    with pytest.raises(UnsupportedError, match="x is an image, but not a JPEG"):
        decode_picture(by_pillow(noise(3), codec), "x")


class TestImageFrames:
    @pytest.fixture
    def files(self):
        return [by_pillow(numbered_frame(number), "jpeg") for number in range(6)]

    def test_each_file_is_read_once_in_any_order(self, files):
        frames = Files(files, shape=(48, 64, 3), dtype="uint8")
        assert frame_numbers(Stream("top", frames)[[4, 1, 4, 0]]) == [4, 1, 4, 0]
        assert frames.reads == [[0, 1, 4]]

    def test_fetched_frames_read_nothing_more(self, files):
        frames = Files(files)
        fetched = frames.fetch(np.array([5, 2, 5]))
        frames.files = []
        assert frame_numbers(Stream("top", pickle.loads(pickle.dumps(fetched)))[:]) == [5, 2, 5]

    @pytest.mark.parametrize(("wanted", "is_kept"), [([0, 1, 2], True), ([0, 2], False)])
    def test_fetched_frames_keep_a_shared_read_only_if_they_fill_it(self, files, wanted, is_kept):
        size = 30_000
        whole = b"".join(data.ljust(size, b"\0") for data in files[:3])
        frames = Files([memoryview(whole)[start : start + size] for start in range(0, len(whole), size)])
        fetched = frames.fetch(np.array(wanted))
        assert {getattr(data, "obj", None) is whole for data in fetched.in_memory().files} == {is_kept}
        assert frame_numbers(Stream("top", pickle.loads(pickle.dumps(fetched)))[:]) == wanted

    def test_stored_files_are_given_only_where_they_are_right(self, files):
        both = np.array([3, 1])
        assert Files([data + bytes(9) for data in files]).encoded(both) == [("jpeg", files[3]), ("jpeg", files[1])]
        assert Files(files, swap_channels=True).encoded(both) is None
        assert Files(files, channels=1).encoded(both) is None

    def test_floats_packed_in_rgba(self):
        depth = noise(1, "float32")
        frames = Files([by_pillow(depth.view(np.uint8), "png")], dtype="float32")
        np.testing.assert_array_equal(Stream("depth", frames)[:], depth[None], strict=True)
        assert frames.encoded(np.arange(1)) is None

    def test_a_frame_of_another_size(self, files):
        files[1] = by_pillow(numbered_frame(1, 24, 32), "jpeg")
        for selector in (1, slice(None)):
            with pytest.raises(IncompatibleError, match=r"frame 1 .*\(24, 32, 3\)"):
                Stream("top", Files(files))[selector]
        assert frame_numbers(Stream("top", Files(files, varies_in_size=True))) == list(range(6))


def test_reading_tiff_in_threads_silences_no_later_warning():
    file = io.BytesIO()
    Image.new("F", (8, 8)).save(file, "TIFF")
    image_header(file.getvalue(), "depth")
    filters, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: image_header(file.getvalue(), "depth"), range(1000)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters
