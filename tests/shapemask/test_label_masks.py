import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import draw

from shapemask import as_mask, mask_iou
from shapemask.io.masks import read_ground_truth
from shapemask.runtime.validation import InputFileError

IMAGE = np.zeros((20, 20), np.uint8)
OBJECT = np.pad(np.ones((10, 10), bool), 5)
BAND = np.pad(np.ones((12, 12), bool), 4) & ~OBJECT
LEFT = OBJECT & (np.arange(20) < 10)
BLACK, WHITE, RED = (0, 0, 0), (255, 255, 255), (255, 0, 0)
# PASCAL VOC deals the bits of a label to the three channels, from their high bits down.
VOC_PALETTE = np.uint8(
    [
        [
            sum((label >> 3 * bit + channel & 1) << 7 - bit for bit in range(3))
            for channel in range(3)
        ]
        for label in range(256)
    ]
)


def paint_mask(background, left, right=None, band=None):
    choices = [background, right or left, left, band or background]
    return np.uint8(choices)[OBJECT * 1 + LEFT + 3 * BAND]


def make_palette_image(indices, palette):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(palette).tobytes())
    return image


def save_mask(directory, mask, name="mask.png", **options):
    image = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
    image.save(directory / name, **options)
    return directory / name


@pytest.mark.parametrize(
    "mask, void",
    [
        (paint_mask(0, 15, band=255), BAND),
        (paint_mask(0, 128, band=255), BAND),
        (make_palette_image(paint_mask(0, 15, band=255), VOC_PALETTE), BAND),
        (make_palette_image(paint_mask(0, 15, band=255), [BLACK] * 255 + [(224, 224, 192)]), BAND),
        (make_palette_image(paint_mask(2, 1), [WHITE, (15, 15, 15), BLACK]), False),
        (make_palette_image(paint_mask(1, 0, 2), [RED, BLACK, WHITE]), False),
        (make_palette_image(paint_mask(0, 255), [BLACK] * 255 + [WHITE]), False),
        (paint_mask(0, 17, 75), False),
        (paint_mask(0, 100, 200), False),
        (paint_mask(BLACK, (128, 0, 0), (0, 60, 0)), False),
        (paint_mask(BLACK, (1, 1, 1), (2, 2, 2)), False),
        (paint_mask(BLACK, RED, WHITE), False),
    ],
)
def test_every_label_but_background_and_void_is_the_object(tmp_path, mask, void):
    truth = read_ground_truth(save_mask(tmp_path, mask), IMAGE)
    assert np.array_equal(truth.mask, OBJECT)
    assert (truth.void == void).all()


@pytest.mark.parametrize(
    "mask, object_labels",
    [
        (paint_mask(2, 1, band=3), 1),  # an Oxford-IIIT Pet trimap
        (paint_mask(255, 3, 7), "3, 7"),
        (paint_mask(0, 255, band=128).repeat(5, 0).repeat(5, 1), [255]),  # a matting trimap
        (paint_mask(WHITE, RED), "#FF0000"),
        (paint_mask(WHITE, RED, BLACK), ["#ff0000", "#000000"]),
        (paint_mask((68, 1, 84), (253, 231, 36)), "#fde724"),
        (make_palette_image(paint_mask(1, 0), [RED, WHITE]), np.array([0])),
    ],
)
def test_an_ambiguous_background_needs_object_labels(tmp_path, mask, object_labels):
    path = save_mask(tmp_path, mask)
    with pytest.raises(InputFileError, match=r"mask\.png.*ambiguous.*--object-labels"):
        as_mask(path, path)
    step = np.shape(mask)[0] // 20
    assert np.array_equal(as_mask(path, path, object_labels)[::step, ::step], OBJECT)


def test_object_labels_must_suit_the_mask(tmp_path):
    for mask, name, labels, message in [
        (paint_mask(BLACK, RED), "a.png", "1", "must be colours"),
        (paint_mask(0, 1), "a.png", "cat", "must be integers"),
        (paint_mask(0, 1), "a.jpg", "1", "lossy compression alters labels"),
        (paint_mask(0, 1), "a.png", "1,", "one or more labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            as_mask(save_mask(tmp_path, mask, name), IMAGE, labels)


def test_voc_masks_without_background_or_object(tmp_path):
    path = save_mask(tmp_path, make_palette_image(paint_mask(8, 8, band=255), VOC_PALETTE))
    assert np.array_equal(as_mask(path, IMAGE), ~BAND)
    path = save_mask(tmp_path, make_palette_image(paint_mask(0, 0, band=255), VOC_PALETTE))
    mask, void = read_ground_truth(path, IMAGE)
    assert not mask.any() and np.array_equal(void, BAND)


def test_a_thin_object_inside_thick_void():
    labels = np.zeros((40, 40), np.uint8)
    labels[10:21], labels[15, 3:-3] = 255, 2
    assert np.array_equal(as_mask(labels, labels), labels == 2)


def test_a_boolean_tiff_is_not_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", OBJECT)
    assert np.array_equal(as_mask(tmp_path / "mask.tif", IMAGE), OBJECT)


def draw_disc(oversampling):
    side = 100 * oversampling
    disc = np.zeros((side, side), np.float32)
    disc[draw.disk((side / 2 - 0.5, side / 2 - 0.5), 0.3 * side)] = 1
    return cv2.resize(disc, (100, 100), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("colour", [WHITE, RED, (0, 128, 0)])
@pytest.mark.parametrize(
    "opacity, name",
    [
        (draw_disc(2), "a.png"),
        (draw_disc(8), "a.png"),
        (draw_disc(8), "a.gif"),
        (cv2.GaussianBlur(draw_disc(1), None, 4), "a.png"),
        (draw_disc(1), "a.jpg"),
    ],
)
def test_smoothed_edges_and_compression_noise_are_not_labels(tmp_path, opacity, name, colour):
    path = save_mask(tmp_path, np.uint8(opacity[..., None] * colour), name)
    resaved = save_mask(tmp_path, Image.open(path).convert("RGB"), "resaved.png")
    for source in path, resaved:
        mask, void = read_ground_truth(source, opacity)
        assert mask_iou(mask, draw_disc(1) > 0) > 0.95 and not void.any()


def test_stray_dark_pixels_do_not_make_the_object_void():
    values = OBJECT * np.uint8(255)
    values[1, 1], values[2, 17] = 1, 3
    assert np.array_equal(as_mask(values, IMAGE), OBJECT)


def test_a_dark_colour_label_survives_jpeg(tmp_path):
    colours = paint_mask(BLACK, (200, 0, 0), (0, 70, 0)).repeat(10, 0).repeat(10, 1)
    mask = as_mask(save_mask(tmp_path, colours, "a.jpg"), colours)
    assert mask_iou(mask, colours.any(axis=2)) > 0.95


def test_lossy_webp_noise_is_not_a_label(tmp_path):
    path = save_mask(tmp_path, np.uint8(255 * draw_disc(1)), "a.webp", quality=30)
    assert mask_iou(as_mask(path, path), draw_disc(1) > 0) > 0.99


def test_hundreds_of_instances():
    instances = np.pad(np.arange(1, 401).reshape(20, 20).repeat(6, 0).repeat(6, 1), 4)
    assert np.array_equal(as_mask(instances.astype(np.uint16), instances), instances > 0)


def test_void_is_not_scored():
    assert mask_iou(OBJECT | BAND, OBJECT, BAND) == 1
    assert mask_iou(LEFT | BAND, OBJECT, BAND) == 0.5


@st.composite
def draw_label_mask(generate):
    """Return labelled cells of a grid on a background, with or without a void outline."""
    shape = generate(st.tuples(st.integers(1, 4), st.integers(1, 4)))
    count = shape[0] * shape[1]
    cells = generate(st.lists(st.integers(0, 254), min_size=count, max_size=count).filter(any))
    side = generate(st.integers(3, 9))
    labels = np.uint8(cells).reshape(shape).repeat(side, 0).repeat(side, 1)
    labels = np.pad(
        labels, generate(st.integers(0, 3)), constant_values=generate(st.sampled_from([0, 255]))
    )
    return np.pad(labels, 2)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(draw_label_mask())
def test_every_encoding_of_a_label_mask_gives_the_same_object(tmp_path_factory, labels):
    directory = tmp_path_factory.mktemp("encodings")
    colours, palette_image = VOC_PALETTE[labels], make_palette_image(labels, VOC_PALETTE)
    tifffile.imwrite(directory / "int32.tif", labels.astype(np.int32))
    tifffile.imwrite(directory / "float64.tif", labels.astype(float))
    sources = [
        *(labels.astype(dtype) for dtype in ("u1", "i8", "f4")),
        colours,
        *directory.iterdir(),
        save_mask(directory, labels, "grey.png"),
        save_mask(directory, labels, "grey.bmp"),
        save_mask(directory, labels, "grey.gif"),
        save_mask(directory, labels.astype(np.uint16), "16-bit.png"),
        save_mask(directory, np.dstack([labels] * 3), "grey-rgb.png"),
        save_mask(directory, palette_image, "palette.png"),
        save_mask(directory, palette_image, "palette.gif"),
        save_mask(directory, palette_image, "transparent-0.png", transparency=0),
        save_mask(directory, palette_image, "transparent-255.png", transparency=255),
        save_mask(directory, colours, "rgb.png"),
        save_mask(directory, labels, "lossless.webp", lossless=True),
        save_mask(directory, palette_image.convert("RGBA"), "rgba.png"),
    ]
    for source in sources:
        mask, void = read_ground_truth(source, labels)
        assert np.array_equal(mask, (labels > 0) & (labels < 255)), source
        assert np.array_equal(void, labels == 255), source
