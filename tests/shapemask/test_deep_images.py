import struct
import zlib

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from PIL import Image

from shapemask import read_image
from shapemask.io.images import as_image, read_image_shape
from shapemask.runtime.validation import InputFileError

RAMP = np.tile(np.arange(256), (16, 1))
GREY = np.dstack([RAMP] * 3)
COLOUR = np.dstack([RAMP, 255 - RAMP, RAMP // 2])


def write_png(path, samples, bit_depth=16):
    mode = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[np.atleast_3d(samples).shape[2]]
    rows = samples.reshape(len(samples), -1).tolist()
    png.from_array(rows, mode, {"bitdepth": bit_depth}).save(str(path))


def write_netpbm(path, samples, maximum=65535):
    header = f"P{5 if samples.ndim == 2 else 6}\n# camera\n256 16\n{maximum}\n"
    path.write_bytes(header.encode() + samples.astype(">u2").tobytes())


def write_tiff(dtype, **options):
    def write_samples(path, samples):
        photometric = "rgb" if samples.ndim == 3 else "minisblack"
        if samples.ndim == 3 and options.get("planarconfig") == "separate":
            samples = np.moveaxis(samples, 2, 0)
        tifffile.imwrite(path, samples.astype(dtype), photometric=photometric, **options)

    return write_samples


WRITERS = {
    "png": write_png,
    "netpbm": write_netpbm,
    "tiff": write_tiff("u2"),
    "big-endian tiles": write_tiff(">u2", tile=(16, 16), bigtiff=True),
    "planar lzw": write_tiff("u2", compression="lzw", predictor=True, planarconfig="separate"),
    "int32": write_tiff("i4", compression="zlib"),
    "uint32": write_tiff("u4"),
}


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("levels, expected", [(RAMP, GREY), (COLOUR, COLOUR)], ids=["grey", "rgb"])
def test_a_deep_file_keeps_its_contrast(tmp_path, writer, bit_depth, levels, expected):
    WRITERS[writer](tmp_path / "ramp", levels << bit_depth - 8)
    assert abs(read_image(tmp_path / "ramp") - expected).max() <= (writer == "netpbm")
    assert read_image_shape(tmp_path / "ramp") == (16, 256)


@pytest.mark.parametrize("maximum", [1, 255, 4095, 65535])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_in_files_and_arrays(tmp_path, dtype, maximum):
    samples = (COLOUR * (maximum / 255)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb")
    assert np.array_equal(read_image(tmp_path / "a.tif"), COLOUR)
    assert np.array_equal(as_image(samples[..., 0]), GREY)


@pytest.mark.parametrize("dtype", ["u2", "i2", "i4", "u4", "i8"])
@pytest.mark.parametrize("shift", [0, 2, 4, 6])
def test_a_deep_array_keeps_its_contrast(dtype, shift):
    assert np.array_equal(as_image((COLOUR << shift).astype(dtype)), COLOUR)


def test_signed_samples_span_their_range_and_overshoot_is_clipped():
    assert np.array_equal(as_image((16 * RAMP - 1024).astype(np.int16)), GREY)
    assert as_image(np.array([[-3, 100, 262.0]]))[0, :, 0].tolist() == [0, 100, 255]
    with pytest.raises(ValueError, match="must not be negative"):
        as_image(RAMP / 64 - 2)


@pytest.mark.parametrize(
    "write_samples",
    [
        write_tiff("u2", bitspersample=12),
        write_tiff("u2", extratags=[(281, "H", 1, 4095)]),
        write_tiff("u2", description='<OME><Pixels SignificantBits="12"/></OME>', metadata=None),
        lambda path, samples: write_netpbm(path, samples, 4095),
    ],
)
def test_a_dark_image_of_declared_depth_stays_dark(tmp_path, write_samples):
    write_samples(tmp_path / "dark", RAMP * 2)
    assert abs(read_image(tmp_path / "dark") - GREY // 8).max() <= 1


@pytest.mark.parametrize("levels", [RAMP, COLOUR], ids=["grey", "rgb"])
def test_png_significant_bits(tmp_path, levels):
    path, expected = tmp_path / "a.png", np.atleast_3d(levels // 8)
    write_png(path, levels * 2, 12)  # scaled up to 16 bits, with an sBIT chunk
    assert abs(read_image(path) - expected).max() <= 1
    chunk = path.read_bytes()[33:].partition(b"IDAT")[0][:-4]
    write_png(path, levels * 2)
    path.write_bytes(path.read_bytes()[:33] + chunk + path.read_bytes()[33:])
    assert abs(read_image(path) - expected).max() <= 1


@pytest.mark.parametrize("dtype, scale", [("u1", 1), ("u2", 257), ("u2", 16), ("f4", 1 / 255)])
def test_min_is_white(tmp_path, dtype, scale):
    samples = ((255 - RAMP) * scale).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="miniswhite")
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("levels, expected", [(RAMP, GREY), (COLOUR, COLOUR)], ids=["grey", "rgb"])
def test_alpha_does_not_set_the_depth_of_the_colour(tmp_path, levels, expected):
    samples = np.dstack([levels << 4, np.where(np.arange(16)[:, None] < 8, 65535, 0 * RAMP)])
    write_png(tmp_path / "a.png", samples)
    photometric = "rgb" if levels.ndim == 3 else "minisblack"
    tifffile.imwrite(
        tmp_path / "a.tif", samples.astype("u2"), photometric=photometric, extrasamples=[2]
    )
    for pixels in map(read_image, tmp_path.iterdir()):
        assert np.array_equal(pixels[:8], expected[:8]) and (pixels[8:] == 255).all()


def test_premultiplied_alpha(tmp_path):
    samples = np.full((4, 4, 4), [32768, 0, 0, 32768], np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=[1])
    assert read_image(tmp_path / "a.tif")[0, 0].tolist() == [255, 127, 127]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_has_the_orientation_of_an_8_bit_one(tmp_path, orientation):
    samples = np.random.default_rng(0).integers(256, size=(5, 7))
    for dtype in "u1", "u2":
        write_tiff(dtype, extratags=[(274, "H", 1, orientation)])(tmp_path / dtype, samples)
    expected = read_image(tmp_path / "u1")  # Pillow applies this one's orientation
    assert np.array_equal(read_image(tmp_path / "u2"), expected)
    assert read_image_shape(tmp_path / "u2") == expected.shape[:2]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_stack_shows_its_first_plane_and_never_its_thumbnail(tmp_path, dtype):
    stack = np.stack([RAMP, 255 - RAMP]).astype(dtype)
    tifffile.imwrite(tmp_path / "imagej.tif", stack, imagej=True)
    tifffile.imwrite(tmp_path / "channels.tif", stack, planarconfig="separate")
    with tifffile.TiffWriter(tmp_path / "thumbnail.tif") as tiff:
        tiff.write(np.zeros((4, 4), np.uint8), subfiletype=1)
        tiff.write(stack[0])
    for path in tmp_path.iterdir():
        assert np.array_equal(read_image(path), GREY), path.name


@pytest.mark.parametrize(
    "name, options",
    [
        ("a.dng", {}),
        ("a.NEF", {}),
        ("dng.tif", {"extratags": [(50706, "B", 4, (1, 4, 0, 0))]}),
        ("nef.jpg", {"subifds": 1, "subfiletype": 1}),
    ],
)
def test_a_raw_file_is_not_read_as_its_preview(tmp_path, name, options):
    with tifffile.TiffWriter(tmp_path / name) as tiff:
        tiff.write(COLOUR.astype("u1"), **options)
        tiff.write(RAMP.astype("u2"))
    with pytest.raises(InputFileError, match=f"{name}.*camera's RAW"):
        read_image(tmp_path / name)


def test_mistyped_and_damaged_exif_tags(tmp_path):
    entries = struct.pack("<HHIHxx", 274, 3, 1, 6) + struct.pack("<HHI4s", 296, 2, 2, b"2")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)
    image = Image.fromarray(RAMP.astype(np.uint8))
    image.save(tmp_path / "a.jpg", exif=exif)
    assert abs(read_image(tmp_path / "a.jpg") - np.rot90(GREY, -1)).max() < 4
    image.save(tmp_path / "a.png", exif=b"Exif\0\0not TIFF data")
    assert np.array_equal(read_image(tmp_path / "a.png"), GREY)


def test_bad_tiff_files_are_named(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.full((4, 4), np.nan))
    with pytest.raises(InputFileError, match=r"a\.tif.*must be finite"):
        read_image(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputFileError, match=r"a\.tif: cannot read"):
        read_image(path)


@pytest.mark.parametrize(
    "tags, message",
    [
        ({"ImageWidth": 60_000, "ImageLength": 60_000}, "more than 150,000,000 pixels"),
        ({"TileWidth": 60_000, "TileLength": 60_000}, "the limit is"),
    ],
)
def test_declared_tiff_sizes_are_limited(tmp_path, tags, message):
    tile = zlib.compress(bytes(512))
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, iter([tile]), shape=(16, 16), dtype="u2", tile=(16, 16), compression=8)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages.first.tags[name].overwrite(value)
    with pytest.raises(InputFileError, match=message):
        read_image(path)


@pytest.mark.parametrize("shift", [4, 8])
@pytest.mark.parametrize("samples, expected", [(RAMP, GREY), (COLOUR, COLOUR)])
def test_jpeg_2000_keeps_its_contrast(tmp_path, samples, expected, shift):
    content = imagecodecs.jpeg2k_encode(samples.astype(np.uint16) << shift, reversible=True)
    (tmp_path / "a.jp2").write_bytes(content)
    np.testing.assert_allclose(read_image(tmp_path / "a.jp2"), expected, atol=1)


@pytest.mark.parametrize(
    "options", [{"bitspersample": 12}, {}, {"compression": "lzw"}, {"compression": "zlib"}]
)
@pytest.mark.parametrize("declared_bytes", [None, 2**32 - 1])
def test_truncated_tiff_is_an_error(tmp_path, options, declared_bytes):
    path = tmp_path / "a.tif"
    samples = np.random.default_rng(0).integers(2**12, size=(16, 256), dtype=np.uint16)
    tifffile.imwrite(path, samples, **options)
    if declared_bytes:
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages.first.tags["StripByteCounts"].overwrite(declared_bytes, dtype="I")
    else:
        path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputFileError, match=r"a\.tif: .*it is truncated"):
        read_image(path)
