import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tfrecord
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wherenext import InputError
from wherenext.files.pictures import read_picture
from wherenext.files.records import read_records

GREY = np.array([[0, 51, 255]], dtype=np.uint8)


@pytest.mark.parametrize("white", [255, 4095, 65535, 1.0])
def test_every_depth_gives_the_same_greys(white):
    Image.fromarray((GREY / 255 * white).astype(np.float32 if white == 1 else np.uint16)).save("a.tif")
    assert np.array_equal(np.asarray(read_picture(Path("a.tif")))[..., 1], GREY)


def test_a_huge_image_is_refused_from_its_header():
    Image.new("1", (8, 8)).save("a.png")
    content = bytearray(Path("a.png").read_bytes())
    content[16:24] = struct.pack(">II", 9000, 9000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(InputError, match="80 megapixels"):
        read_picture(bytes(content))


@given(st.sampled_from(["png", "jpg", "tif", "bmp", "webp"]), st.integers(0, 400), st.binary(max_size=6), st.booleans())
def test_a_damaged_image_gives_pixels_or_a_clear_error(suffix, place, junk, cut):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)).save(f"a.{suffix}")
    content = Path(f"a.{suffix}").read_bytes()
    try:
        assert read_picture(content[:place] + junk + (b"" if cut else content[place + len(junk) :]), "a").mode == "RGB"
    except InputError as error:
        assert str(error).startswith("a: ")


@given(st.integers(0, 10**6))
def test_any_flipped_bit_in_a_tfrecord_is_noticed(bit):
    writer = tfrecord.TFRecordWriter("a.tfrecord")
    writer.write({"name": (b"ann", "byte")}, {"scores": ([[1.5], [2.5, 3.0]], "float")})
    writer.close()
    (record,) = read_records(Path("a.tfrecord"))
    assert record.features == {"name": [b"ann"], "scores": [1.5, 2.5, 3.0]}

    content = bytearray(Path("a.tfrecord").read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    Path("a.tfrecord").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        list(read_records(Path("a.tfrecord")))
