import numpy as np
import pytest
from PIL import Image

import dhdp
from shapemask import Box, as_mask, read_image

NAMES = ["cats/a.JPG", "cats/old/b b.png", "écureuil/a.jpg"]
BOXES = "path,x_min,y_min,x_max,y_max\n"
BOXES += "cats/a.JPG,1,2,3.5,4\nécureuil/a.jpg,0,0,2,2\nécureuil/a.jpg,5,5,6,6\n"


def write_images(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 255).save(root / name, "PNG")
    return root


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "data", *NAMES)


def test_hidden_and_non_image_files_are_skipped(root):
    write_images(
        root, "cats/._a.JPG", "cats/Thumbs.db", "cats/.cache/c.png", ".git/d.png", "__MACOSX/e.png"
    )
    write_images(root, "cats/notes.txt", "cats/scan.pdf", ".DS_Store")
    (root / "cats/old/loop").symlink_to(root / "cats")
    data = dhdp.load_dataset(root)
    assert data.images == [root / name for name in NAMES]
    assert data.labels.tolist() == ["cats", "cats", "écureuil"]


def test_no_image_is_skipped_silently(root):
    (root / "cats/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.warns(UserWarning, match="loose.png is in no class"):
        data = dhdp.load_dataset(write_images(root, "loose.png"))
    with pytest.raises(ValueError, match=r"phone\.HEIC"):
        list(map(read_image, data.images))


@pytest.mark.parametrize("name", ["download", "c.jpg (1)", "2024.05.17"])
def test_an_image_without_its_extension_is_named(root, name):
    (root / "cats/README").write_text("no image")
    with pytest.warns(UserWarning) as warned:
        dhdp.load_dataset(write_images(root, f"cats/{name}"))
    assert [str(warning.message) for warning in warned] == [
        f"{root / 'cats' / name} has no image extension, and is skipped"
    ]


def test_masks_mirror_by_class_and_stem(root):
    masks = write_images(root / "masks", "Cats/a.png", "e\u0301cureuil/a.bmp")
    data = dhdp.load_dataset(root, masks)
    assert data.masks == [masks / "Cats/a.png", None, masks / "e\u0301cureuil/a.bmp"]
    with pytest.warns(UserWarning, match="match no image"):
        dhdp.load_dataset(root, write_images(masks, "Cats/typo.png"))
    with pytest.raises(ValueError, match="both masks of one image"):
        dhdp.load_dataset(root, write_images(masks, "Cats/a.bmp"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: text.replace("path,x_min", "filename,xmin").replace("3.5", "3.5000"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
        lambda text: text.replace(",", ";").replace("3.5", "3,5") + ";;;;\n",
        lambda text: "My boxes,,,,\n\n" + text.replace(",", " , ").replace("x_m", "X M"),
        lambda text: text.replace(",", "\t").replace("cats/", "/home/me/data/cats/"),
        lambda text: "\n".join(
            ",".join(f'"{c}"' for c in row.split(",")[::-1]) for row in text.split()
        ),
    ],
)
def test_boxes_as_spreadsheets_save_them(root, tmp_path, edit):
    (tmp_path / "boxes.csv").write_bytes(edit(BOXES).encode())
    expected = [[Box(1, 2, 3.5, 4)], None, [Box(0, 0, 2, 2), Box(5, 5, 6, 6)]]
    assert dhdp.load_dataset(root, tmp_path / "boxes.csv").masks == expected


@pytest.mark.parametrize(
    "row, message",
    [
        ("dogs/z.jpg,1,1,2,2", "matches no image"),
        ("a.jpg,1,1,2,2", "several images"),
        ("cats/a.JPG,1,1,2", "four numbers"),
        ("cats/a.JPG,1,5,1,2,2", "must have 5 cells"),
        ("cats/a.JPG,1,1,nan,2", "four numbers"),
        ('cats/a.JPG,1,1,"1,250",2', "1,250 could be thousands or a decimal"),
    ],
)
def test_bad_rows_are_named(root, tmp_path, row, message):
    (tmp_path / "boxes.csv").write_bytes((BOXES + row).encode())
    with pytest.raises(ValueError, match=f"boxes.csv: line 5.*{message}"):
        dhdp.load_dataset(root, tmp_path / "boxes.csv")


@pytest.mark.parametrize(
    "corners, outcome",
    [
        ("1;2;1.250;4", "thousands or a decimal"),
        ("1;2;1,250;4,5", Box(1, 2, 1.25, 4.5)),
        ("0,1;0,2;0,9;1", "fractions of the image"),
    ],
)
def test_ambiguous_coordinates_are_refused(root, tmp_path, corners, outcome):
    (tmp_path / "boxes.csv").write_text(f"path;x_min;y_min;x_max;y_max\ncats/a.JPG;{corners}")
    if isinstance(outcome, Box):
        assert dhdp.load_dataset(root, tmp_path / "boxes.csv").masks[0] == [outcome]
    else:
        with pytest.raises(ValueError, match=outcome):
            dhdp.load_dataset(root, tmp_path / "boxes.csv")


def test_the_synthetic_sample_varies_in_position_and_size(sample_directories):
    data = dhdp.load_dataset(*sample_directories)
    masks = list(map(as_mask, data.masks, data.images, strict=False))
    assert data.name == "synthetic"
    assert np.std([np.nonzero(mask)[1].mean() for mask in masks]) > 15
    assert np.ptp([mask.mean() for mask in masks[:10]]) > 0.1
