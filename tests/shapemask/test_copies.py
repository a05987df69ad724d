import shutil

import numpy as np
import pytest
from PIL import Image
from skimage import data

from shapemask import read_image
from shapemask.io.copies import group_copies


def test_copies_in_other_formats_and_sizes_are_grouped(tmp_path):
    Image.fromarray(data.chelsea()).save(tmp_path / "0.jpg", quality=95)
    Image.fromarray(data.chelsea()[::-1]).save(tmp_path / "1.jpg")
    image = Image.open(tmp_path / "0.jpg")
    shutil.copy(tmp_path / "0.jpg", tmp_path / "2.jpg")
    image.save(tmp_path / "3.png")
    image.save(tmp_path / "4.jpg", quality=60)
    image.resize((200, 133)).save(tmp_path / "5.webp")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "6.tif", exif=exif)
    images = [*sorted(tmp_path.iterdir()), read_image(tmp_path / "1.jpg")]
    assert group_copies(images, n_jobs=2).tolist() == [0, 1, 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(("suffix", "size"), [("png", (451, 300)), ("jpg", (300, 200))])
def test_a_mirror_image_is_a_copy(tmp_path, suffix, size):
    mirrored = Image.fromarray(data.chelsea()[:, ::-1]).resize(size)
    mirrored.save(path := tmp_path / f"mirrored.{suffix}")
    assert group_copies([data.chelsea(), data.coffee(), path]).tolist() == [0, 1, 0]


def test_a_small_object_distinguishes_images_of_one_scene(tmp_path):
    for index in range(6):
        pixels = data.coffee().copy()
        pixels[40:56, 60 * index : 60 * index + 16] = 0, 255, 0
        Image.fromarray(pixels).save(tmp_path / f"{index}.jpg")
    assert group_copies(sorted(tmp_path.iterdir())).tolist() == list(range(6))


def test_equal_pixels_are_found_among_images_with_similar_thumbnails(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(40, 200, 200), dtype=np.uint8)
    paths = [tmp_path / f"{index}.jpg" for index in range(40)]
    for pixels, path in zip(noise, paths, strict=True):
        Image.fromarray(pixels).save(path)
    assert group_copies([*paths, *map(read_image, paths)]).tolist() == [*range(40)] * 2

    dots = np.zeros((8, 200, 200), np.uint8)
    dots[range(8), range(8), 0] = 9
    assert group_copies([*dots, *dots]).tolist() == [*range(8)] * 2


def test_blank_images_of_close_levels_are_distinct():
    assert group_copies([np.full((40, 40), level) for level in (1, 2, 1)]).tolist() == [0, 1, 0]
    assert group_copies([]).tolist() == []
