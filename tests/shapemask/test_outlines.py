import numpy as np
import pytest
from PIL import Image
from scipy import io, ndimage

from shapemask import Box, as_mask, mask_iou
from shapemask.io.matlab import read_matrices

IMAGE = np.zeros((300, 40, 3), np.uint8)
MASK = np.zeros((300, 40), bool)
MASK[200:281, 10:31] = True


def make_palette_image(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK),
        Image.fromarray(MASK * np.uint8(1)),
        Image.fromarray(MASK * np.uint8(255)),
        Image.fromarray(MASK * np.uint16(65535)),
        Image.fromarray(MASK * np.uint8(1 + np.arange(40) // 10)),
        Image.fromarray(np.uint8(255 * (0.7 * MASK + 0.3 * ndimage.gaussian_filter(MASK / 1, 1)))),
        Image.fromarray(MASK[..., None] * np.uint8([128, 0, 0])),
        Image.fromarray(np.dstack([IMAGE, MASK * np.uint8(255)])),
        make_palette_image(MASK, [90, 0, 120, 0, 0, 9]),
        make_palette_image(MASK, [255, 255, 255, 0, 0, 0]),
        make_palette_image(~MASK, [255, 255, 255, 0, 0, 0]),
    ],
)
def test_mask_images_of_every_encoding(tmp_path, image):
    image.save(tmp_path / "mask.png")
    assert np.array_equal(as_mask(tmp_path / "mask.png", IMAGE), MASK)


@pytest.mark.parametrize("contour", [[[0, 20, 20, 0], [0, 0, 80, 80]], [[3], [4]]])
def test_outline_is_relative_to_its_one_based_box(tmp_path, contour):
    box = np.array([[201, 281, 11, 31]], np.uint16)
    io.savemat(tmp_path / "a.mat", {"box_coord": box, "obj_contour": np.array(contour, float)})
    assert np.array_equal(as_mask(tmp_path / "a.mat", IMAGE), MASK)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4", "f8"])
def test_matrices_read_as_scipy_wrote_them(tmp_path, dtype, compressed):
    matrices = {"a": np.arange(3, dtype=dtype)[None], "longer_name": np.eye(2, 5, 1, dtype)}
    io.savemat(
        tmp_path / "a.mat", {"note": "text", "s": {"x": 1}, **matrices}, do_compression=compressed
    )
    content = (tmp_path / "a.mat").read_bytes()
    for actual, expected in zip(read_matrices(content, matrices), matrices.values(), strict=True):
        assert np.array_equal(actual, expected)
    with pytest.raises(ValueError, match="no matrix named note"):
        read_matrices(content, ["note"])


def test_a_damaged_type_code_is_refused(tmp_path):
    io.savemat(
        path := tmp_path / "a.mat", {"box_coord": np.ones(4), "obj_contour": np.ones((2, 3))}
    )
    path.write_bytes(path.read_bytes().replace(b"\x09\0\0\0\x30", b"\xf3\0\0\0\x30"))
    with pytest.raises(ValueError, match=r"a\.mat: not a Caltech outline: it is damaged"):
        as_mask(path, IMAGE)


def test_real_outlines_read_as_scipy_reads_them(real_data):
    paths = sorted((real_data / "caltech-101" / "Annotations").glob("*/*.mat"))[::20]
    assert len(paths) > 400
    for path in paths:
        names, peer = ("box_coord", "obj_contour"), io.loadmat(path)
        assert all(
            map(
                np.array_equal,
                read_matrices(path.read_bytes(), names),
                map(peer.get, names),
                strict=False,
            )
        )


def test_boxes_include_their_last_pixels():
    assert np.array_equal(as_mask(Box(10, 200, 30, 280), IMAGE), MASK)
    assert np.array_equal(as_mask([Box(10, 200, 30, 240), Box(10, 230, 30, 280)], IMAGE), MASK)


def test_masks_that_do_not_fit_are_named(tmp_path):
    Image.fromarray(MASK.T).save(tmp_path / "transposed.png")
    (tmp_path / "bad.mat").write_text("no")
    with pytest.raises(ValueError, match=r"transposed\.png: the mask is 300x40 pixels.* 40x300"):
        as_mask(tmp_path / "transposed.png", IMAGE)
    with pytest.raises(ValueError, match=r"bad\.mat: not a Caltech outline"):
        as_mask(tmp_path / "bad.mat", IMAGE)
    with pytest.raises(ValueError, match="it has no label 0"):
        as_mask(2 - MASK, IMAGE)
    with pytest.raises(ValueError, match="does not fit"):
        as_mask(Box(10, 0, 90, 20), IMAGE)


def test_iou():
    assert mask_iou(np.array([1, 1, 0, 0], bool), np.array([0, 1, 1, 0], bool)) == 1 / 3
