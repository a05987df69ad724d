import json
import pickle

import numpy as np
import pytest
from PIL import Image

import dhdp
from shapemask import as_mask, read_ground_truth
from shapemask.runtime.validation import InputFileError

OBJECT = np.pad(np.ones((10, 10), np.uint8), 5)
PHOTO = np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)
NAMES = ["cats/a.jpg", "cats/b.jpg", "dogs/c.jpg"]
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
VOC = (
    "<annotation><filename>old.jpg</filename><object><name>pet</name><bndbox><xmin>6</xmin>"
    "<ymin>6</ymin><xmax>15</xmax><ymax>15</ymax></bndbox></object></annotation>"
)
LABELME = {"shapes": [{"label": "pet", "shape_type": "rectangle", "points": [[5, 5], [14, 14]]}]}

pytestmark = pytest.mark.filterwarnings("error")


def write_files(root, names, content=PHOTO):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def make_coco(names):
    """Give the image at index i a box of 10 × (i + 1) pixels."""
    indices = range(len(names))
    return {
        "images": [{"id": index, "file_name": names[index]} for index in indices],
        "categories": [{"id": 3, "name": "pet"}],
        "annotations": [
            {"image_id": index, "category_id": 3, "bbox": [0, 0, 10, index + 1]}
            for index in indices
        ],
    }


def measure_areas(data):
    pairs = zip(pickle.loads(pickle.dumps(data.masks)), data.images, strict=True)
    return [None if mask is None else as_mask(mask, image).sum() for mask, image in pairs]


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "data", NAMES)


@pytest.mark.parametrize(
    "template",
    ["{0}/{1}", "{1}", "{0}/{1}.jpg", "{0}/{1}_mask", "SegmentationClass/{1}", "{0}/masks/{1}"],
)
@pytest.mark.parametrize(
    "suffix, content",
    [(".png", OBJECT), (".xml", VOC), (".json", LABELME)],
    ids=["png", "voc", "labelme"],
)
def test_one_file_per_image(root, tmp_path, template, suffix, content):
    names = [template.format(*name[:-4].split("/")) + suffix for name in NAMES]
    masks = write_files(tmp_path / "masks", names, content)
    write_files(masks, ["metadata.json"], {"version": 2})
    assert measure_areas(dhdp.load_dataset(root, masks)) == [100] * 3


def test_annotations_beside_the_images(root):
    write_files(root, ["cats/a.xml", "dogs/c.xml"], VOC)
    assert measure_areas(dhdp.load_dataset(root, root)) == [100, None, 100]


def test_a_mask_image_takes_precedence_over_an_annotation(root, tmp_path):
    masks = write_files(tmp_path / "masks", ["a.json", "c.json"], LABELME)
    write_files(masks, ["a.png"], 1 - OBJECT)
    assert measure_areas(dhdp.load_dataset(root, masks)) == [300, None, 100]


@pytest.mark.parametrize(
    "names",
    [NAMES, ["A.JPG", "b.jpg", "c.jpg"], ["images/a.jpg", r"D:\x\cats\b.jpg", "../dogs/c.jpg"]],
)
def test_one_coco_file(root, tmp_path, names):
    write_files(tmp_path, ["coco.json"], make_coco(names))
    assert measure_areas(dhdp.load_dataset(root, tmp_path / "coco.json", "pet")) == [10, 20, 30]
    with pytest.raises(InputFileError, match="--object-labels must be among 3, pet; got pets"):
        dhdp.load_dataset(root, tmp_path / "coco.json", "pets")


def test_object_labels_reach_every_mask(root, tmp_path):
    masks = write_files(tmp_path / "trimaps", ["a.png", "c.png"], 2 - OBJECT)
    assert measure_areas(dhdp.load_dataset(root, masks, [1])) == [100, None, 100]
    with pytest.raises(InputFileError, match="no mask has a pixel of --object-labels 7"):
        dhdp.load_dataset(root, masks, 7)
    with pytest.raises(ValueError, match="needs `masks`"):
        dhdp.load_dataset(root, object_labels=1)
    rows = "a.jpg,pet,0,0,9,0\na.jpg,toy,0,5,9,5\nc.jpg,toy,0,0,1,1"
    write_files(tmp_path, ["boxes.csv"], HEADER + rows)
    assert measure_areas(dhdp.load_dataset(root, tmp_path / "boxes.csv", "pet")) == [10, None, 0]


def test_a_name_without_its_class_must_be_unique(root, tmp_path):
    write_files(root, ["dogs/a.jpg"])
    write_files(tmp_path, ["coco.json"], make_coco(["a.jpg", "b.jpg"]))
    for masks in tmp_path / "coco.json", write_files(tmp_path / "masks", ["a.png"], OBJECT):
        with pytest.raises(InputFileError, match="matches several images"):
            dhdp.load_dataset(root, masks)


@pytest.mark.parametrize(
    "names", [["train/cats/a.jpg", "test/cats/a.jpg"], ["x/cats/a.jpg", "a.jpg", "y/cats/a.jpg"]]
)
def test_entries_of_two_files_do_not_attach_to_one_image(root, tmp_path, names):
    write_files(tmp_path, ["a.csv"], HEADER + "".join(f"{name},pet,1,1,2,2\n" for name in names))
    write_files(tmp_path, ["coco.json"], make_coco(names))
    for name in "a.csv", "coco.json":
        with pytest.raises(InputFileError, match=r"are (different files|both masks)"):
            dhdp.load_dataset(root, tmp_path / name)


def test_a_row_of_another_existing_file_is_refused(root, tmp_path):
    write_files(tmp_path, ["other/cats/a.jpg"], PHOTO[::-1])
    write_files(tmp_path, ["a.csv"], HEADER + "other/cats/a.jpg,pet,1,1,2,2")
    with pytest.raises(InputFileError, match=r"line 2: 'other/cats/a\.jpg' matches no image"):
        dhdp.load_dataset(root, tmp_path / "a.csv")


@pytest.mark.parametrize("directory", ["dgos", "dog", "hounds"])
@pytest.mark.parametrize("suffix, content", [(".png", OBJECT), (".xml", VOC)], ids=["png", "voc"])
def test_a_misspelt_mask_directory_is_refused(root, tmp_path, directory, suffix, content):
    masks = write_files(tmp_path / "masks", [f"cats/a{suffix}"], content)
    with pytest.warns(UserWarning, match="no masks for class 'dogs'"):
        dhdp.load_dataset(root, masks)
    write_files(masks, [f"{directory}/c{suffix}"], content)
    with pytest.raises(InputFileError, match=f"class 'dogs' has no masks.*'{directory}'"):
        dhdp.load_dataset(root, masks)


@pytest.mark.parametrize(
    "template",
    [
        "{}/{}_mask.png",
        "{}/{}-Seg.jpg",
        "{}/mask_{}.png",
        "{}/{}.png",
        "{}/masks/{}.png",
        "masks/{}/{}.png",
        "masks/{1}.png",
    ],
)
def test_masks_among_the_images_are_never_images(root, template):
    write_files(root, [template.format(*name[:-4].split("/")) for name in NAMES], OBJECT * 255)
    masks = root / "masks" if template.startswith("masks") else root
    with pytest.raises(InputFileError, match="looks like the mask of") as error:
        dhdp.load_dataset(root)
    assert f"`--masks {masks}`" in str(error.value)
    data = dhdp.load_dataset(root, masks)
    assert data.images == [root / name for name in NAMES]
    assert measure_areas(data) == [100] * 3


def test_photographs_with_the_names_of_masks_are_images(root):
    write_files(root, ["cats/a_mask.png", "cats/b.png", "mask/c.png"])
    assert len(dhdp.load_dataset(root).images) == 6


@pytest.mark.parametrize("name", ["birds", "cats/kittens"])
def test_a_broken_directory_link_is_refused(root, name):
    (root / name).symlink_to(root / "unmounted")
    with pytest.raises(InputFileError, match=f"{name}: it is a broken link"):
        dhdp.load_dataset(root)


def write_splits(root, *splits):
    return write_files(root, [f"{split}/{name}" for split in splits for name in NAMES])


@pytest.mark.parametrize(
    "train, test", [("train", "test"), ("Training", "valid"), ("seg_train", "seg_test")]
)
def test_a_split_directory_keeps_its_split(tmp_path, train, test):
    data = dhdp.load_dataset(write_splits(tmp_path, train, test))
    assert data.images == [tmp_path / train / name for name in NAMES]
    assert data.test_data.images == [tmp_path / test / name for name in NAMES]
    assert data.labels.tolist() == data.test_data.labels.tolist() == ["cats", "cats", "dogs"]


def test_a_roboflow_layout_with_a_coco_file_per_split(tmp_path):
    write_splits(tmp_path, "train", "valid", "test")
    for split, names in {"train": "abc", "valid": "bca", "test": "cba"}.items():
        document = make_coco([f"{name}.jpg" for name in names])
        write_files(tmp_path, [f"{split}/_annotations.coco.json"], document)
    with pytest.warns(UserWarning, match="valid is neither trained nor tested on"):
        data = dhdp.load_dataset(tmp_path, tmp_path)
    assert (measure_areas(data), measure_areas(data.test_data)) == ([10, 20, 30], [30, 20, 10])


def test_splits_that_cannot_be_used_name_the_command(tmp_path):
    write_files(write_splits(tmp_path / "a", "train"), ["test/1.jpg"])
    with pytest.raises(InputFileError, match=r"test: no class directories.*dhdp evaluate .*train`"):
        dhdp.load_dataset(tmp_path / "a")
    with pytest.raises(InputFileError, match="--test-data"):
        dhdp.load_dataset(write_splits(tmp_path / "b", "val", "test"))


@pytest.mark.parametrize("classes", [["boat", "train"], ["steam_train", "toy_train"]])
def test_train_can_be_a_class(tmp_path, classes):
    data = dhdp.load_dataset(write_files(tmp_path, [f"{name}/old/a.jpg" for name in classes]))
    assert (data.labels.tolist(), data.test_data) == (classes, None)


@pytest.mark.parametrize("template", ["data/{}", "train/train/{}", "data/train/{}"])
def test_an_archive_extracted_under_its_own_name(tmp_path, template):
    root = write_files(tmp_path / "data", map(template.format, NAMES))
    assert dhdp.load_dataset(root).labels.tolist() == ["cats", "cats", "dogs"]


def test_a_voc_root_is_refused_with_the_expected_layout(tmp_path):
    write_files(write_files(tmp_path, ["JPEGImages/a.jpg"]), ["Annotations/a.xml"], VOC)
    with pytest.raises(InputFileError, match="Classes come from directories"):
        dhdp.load_dataset(tmp_path)


def test_black_objects_on_white_need_their_label(root, tmp_path):
    names = [name.replace(".jpg", ".png") for name in NAMES]
    masks = write_files(tmp_path / "masks", names, 255 - 255 * OBJECT)
    with pytest.raises(InputFileError, match="--object-labels 0"):
        dhdp.load_dataset(root, masks)
    for label, area in ((0, 100), (255, 300)):
        data = dhdp.load_dataset(root, masks, label)
        assert measure_areas(data) == [area] * 3
        assert not read_ground_truth(data.masks[0], data.images[0]).void.any()
    write_files(masks, names[-1:], 255 * OBJECT)  # the others may then be close-ups of a ring
    assert measure_areas(dhdp.load_dataset(root, masks)) == [300, 300, 100]


def test_boxes_drawn_on_images_of_another_size_are_refused(root, tmp_path):
    def load_boxes(size):
        rows = "".join(f"{name},{size},{size},0,0,4,4\n" for name in NAMES)
        write_files(tmp_path, ["a.csv"], f"filename,width,height,xmin,ymin,xmax,ymax\n{rows}")
        return dhdp.load_dataset(root, tmp_path / "a.csv")

    for size in (20, 5, 4, ""):  # the image's size, the box's, or none
        assert measure_areas(load_boxes(size)) == [25] * 3
    with pytest.raises(InputFileError, match=r"line 2: .*10x10.*20x20"):
        load_boxes(10)
