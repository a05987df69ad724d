import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFile, ImageOps
from skimage import data

from shapemask import as_mask, read_image
from shapemask.io.images import as_image, read_image_shape, zoom_to_height, zoom_to_longest_side

PHOTO = data.chelsea()[::5, ::5]
D50 = 0.9642, 1, 0.8249


@pytest.mark.parametrize("suffix", ["png", "JPG", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    def tag_orientation(pixels, value):
        image = Image.fromarray(pixels)
        image.getexif()[0x0112] = value
        return image

    stored = np.asarray(
        ImageOps.exif_transpose(tag_orientation(PHOTO, {6: 8, 8: 6}.get(orientation, orientation)))
    )
    path = tmp_path / f"chat à 猫.{suffix}"
    image = tag_orientation(stored, orientation)
    image.save(path, exif=image.getexif(), quality=100) if suffix != "tif" else image.save(
        path, exif=image.getexif()
    )
    assert read_image_shape(path) == PHOTO.shape[:2]
    assert abs(read_image(path) - PHOTO.astype(int)).mean() < 3


@pytest.mark.parametrize(
    "image, suffix, expected",
    [
        (Image.fromarray(np.full((4, 4), 0x8080, np.uint16)), "png", (128, 128, 128)),
        (Image.new("L", (4, 4), 77), "bmp", (77, 77, 77)),
        (Image.new("1", (4, 4), 1), "png", (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (0, 0, 200, 0)), "png", (255, 255, 255)),
        (Image.new("LA", (4, 4), (0, 51)), "png", (204, 204, 204)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "tif", (0, 255, 255)),
        (Image.new("RGB", (4, 4), (9, 99, 199)).quantize(), "gif", (9, 99, 199)),
        (Image.new("F", (4, 4), 0.2), "tif", (51, 51, 51)),
    ],
)
def test_every_mode_reads_as_a_viewer_shows_it(tmp_path, image, suffix, expected):
    image.save(tmp_path / f"image.{suffix}")
    pixels = read_image(tmp_path / f"image.{suffix}")
    assert pixels.dtype == np.uint8
    assert np.array_equal(pixels, np.broadcast_to(expected, (4, 4, 3)))


def test_arrays_of_any_dtype_are_equal():
    for array in (PHOTO / 255, PHOTO.astype(float), PHOTO.astype(int), PHOTO * np.uint16(257)):
        assert np.array_equal(as_image(array), PHOTO)
    with pytest.raises(ValueError, match="pixel values"):
        as_image(np.full((4, 4), np.nan))


def test_damage_is_named(tmp_path):
    path = tmp_path / "cut.jpg"
    Image.fromarray(PHOTO).save(path)
    for content in (path.read_bytes()[:-500], b"", b"not an image"):
        path.write_bytes(content)
        for zoom in (None, zoom_to_longest_side(8)):
            with pytest.raises(ValueError, match=r"cut\.jpg: cannot read"):
                as_image(path, zoom)


@pytest.mark.parametrize("side", [12_300, 60_000])  # past our limit, and past Pillow's too
@pytest.mark.parametrize("read", [read_image, read_image_shape, lambda path: as_mask(path, PHOTO)])
def test_too_many_pixels_are_refused_before_decoding(tmp_path, monkeypatch, side, read):
    path = tmp_path / "big.bmp"
    Image.fromarray(PHOTO).save(path)
    content = path.read_bytes()
    path.write_bytes(content[:18] + struct.pack("<ii", side, side) + content[26:])
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))
    with pytest.raises(ValueError, match=r"big\.bmp.*more than 150,000,000 pixels"):
        read(path)


def pack_icc_profile(device_class, space, connection, tags):
    """Lay out a version 2 ICC profile."""
    tags = {b"wtpt": pack_xyz_tag(D50), **tags}
    table, body = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    header = (
        struct.pack(">I4xI", 128 + len(table + body), 0x2100000) + device_class + space + connection
    )
    header = (header.ljust(36, b"\0") + b"acsp").ljust(68, b"\0") + pack_xyz_tag(D50)[8:]
    return header.ljust(128, b"\0") + table + body


def pack_xyz_tag(xyz):
    return b"XYZ " + struct.pack(">4x3i", *(round(65536 * value) for value in xyz))


def pack_curve_tag(values):
    return (
        b"curv"
        + struct.pack(">4xI", len(values))
        + (65535 * values).round().astype(">u2").tobytes()
    )


def decode_srgb(levels):
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def encode_srgb(linear):
    linear = linear.clip(0, 1)
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def read_with_profile(directory, image, profile, zoom=None):
    image.save(directory / "image.tif", icc_profile=profile)
    return as_image(directory / "image.tif", zoom)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_display_p3_is_converted_to_srgb(tmp_path, mode):
    primaries = (0.5151, 0.2412, -0.0011), (0.292, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)
    tags = dict(zip((b"rXYZ", b"gXYZ", b"bXYZ"), map(pack_xyz_tag, primaries), strict=True))
    tags |= dict.fromkeys(
        (b"rTRC", b"gTRC", b"bTRC"), pack_curve_tag(decode_srgb(np.linspace(0, 1, 256)))
    )
    image = Image.fromarray(PHOTO).convert(mode)
    stored = np.asarray(image.convert("RGB"))
    p3_to_srgb = np.array([[1.2249, -0.2249, 0], [-0.042, 1.042, 0], [-0.0196, -0.0786, 1.0982]])
    expected = encode_srgb(decode_srgb(stored / 255) @ p3_to_srgb.T)
    actual = read_with_profile(tmp_path, image, pack_icc_profile(b"mntr", b"RGB ", b"XYZ ", tags))
    assert abs(actual - expected).max() < 1.5 < abs(stored - expected).mean()


def test_grey_and_cmyk_profiles_are_applied(tmp_path):
    linear = pack_icc_profile(
        b"mntr", b"GRAY", b"XYZ ", {b"kTRC": pack_curve_tag(np.linspace(0, 1, 2))}
    )
    actual = read_with_profile(tmp_path, Image.new("L", (4, 6), 51), linear)
    assert abs(actual - encode_srgb(np.array(0.2))).max() < 1

    # A printer profile in which any ink is grey, so that cyan alone gives a lightness of 60.
    lab = np.array([(max(0, 255 - 102 * sum(inks)), 128, 128) for inks in np.ndindex(2, 2, 2, 2)])
    table = b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *(65536 * np.eye(3, dtype=int)).flat)
    table += bytes(range(256)) * 4 + lab.astype(np.uint8).tobytes() + bytes(range(256)) * 3
    printer = pack_icc_profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})
    cyan = Image.new("CMYK", (8, 12), (255, 0, 0, 0))
    actual = read_with_profile(tmp_path, cyan, printer, zoom_to_longest_side(6))
    assert actual.shape == (6, 4, 3)
    assert abs(actual - encode_srgb(np.array((76 / 116) ** 3))).max() < 2


def test_srgb_and_damaged_profiles_change_nothing(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, srgb[:200], b"no profile"):
        assert np.array_equal(read_with_profile(tmp_path, Image.fromarray(PHOTO), profile), PHOTO)


def test_a_thin_image_is_not_stretched_without_bound():
    assert max(as_image(np.zeros((1, 1000), np.uint8), zoom_to_height(150)).shape) <= 2048


def decode_with_pypng(png, path):
    """Return a PNG's samples in 8 bits, over white. Of 16 bits, the high byte is kept."""
    width, height, rows, info = png.Reader(bytes=path.read_bytes()).read()
    samples, depth = np.array(list(rows), int).reshape(height, width, -1), info["bitdepth"]
    if info["planes"] == 1 and not info["greyscale"]:
        samples, depth = np.array([(*rgb, 255)[:4] for rgb in info["palette"]])[samples[..., 0]], 8
    elif not info["alpha"]:
        opaque = (samples != info.get("transparent", -1)).any(axis=2)
        samples = np.dstack([samples, opaque * (2**depth - 1)])
    levels = samples >> 8 if depth == 16 else samples * 255 // (2**depth - 1)
    opacity = levels[..., -1:] / 255
    return np.rint(levels[..., :-1] * opacity + 255 * (1 - opacity)) * np.ones(3)


def test_pngsuite_reads_exactly(real_data):
    png = pytest.importorskip("png")
    paths = sorted((real_data / "image-formats" / "pngsuite").glob("*.png"))
    assert len(paths) == 161
    for path in paths:
        assert np.array_equal(read_image(path), decode_with_pypng(png, path)), path.name


def test_the_eight_exif_files_are_one_upright_image(real_data):
    paths = sorted((real_data / "image-formats" / "exif-orientation").glob("*.jpg"))
    assert len(paths) == 8
    upright = np.asarray(Image.open(paths[0]), int)  # it is stored as it is seen
    for path in paths:
        actual = read_image(path)
        assert actual.shape[:2] == read_image_shape(path) == upright.shape[:2]
        # Each file shows its own number, so they differ a little.
        assert abs(actual - upright).mean() < 5
        for mirrored in (actual[::-1], actual[:, ::-1], actual[::-1, ::-1]):
            assert abs(mirrored - upright).mean() > 40
