"""Every method, through every command, on a directory of mixed formats, names and non-images."""

import json
import os
import sys

import numpy as np
import pytest
from command_line import parse_csv, run_command
from PIL import Image

import dhdp
from shapemask.io.images import read_image_shape

SETTINGS = {
    "dhdp": ["n_words=60"],
    "thesis-dhdp": ["n_words=30", "n_sweeps=5"],
    "thesis-e1": ["n_words=30", "n_sweeps=5"],
    "thesis-e2": ["n_words=30", "n_sweeps=5"],
    "spm": ["n_words=20"],
    "scspm": ["n_words=20"],
    "llc": ["n_words=20"],
    "sspm": ["n_words=(20, 10)"],
    "fisher": ["n_words=2"],
}
# Figures are slow, and methods of one family share their code.
PLOTTED_METHODS = ("dhdp", "spm")
# A Latin-1 name from an old archive, where the file system accepts one.
LEGACY = os.fsdecode(b"caf\xe9") if sys.platform == "linux" else "cafe"
CLASSES = {
    "écureuil roux": ("IMG 0001.JPG", "b.png", "2019/été/c.jpeg", "d.webp", "e.tif", "f.gif"),
    "猫 $x$ & <b>": ("IMG 0001.JPG", "a.png", "a.jpg", f"{LEGACY}.bmp"),
    f"{LEGACY} pair": ("IMG 0001.JPG", "=2.png"),
}
MODES = {"b.png": "RGBA", "e.tif": "CMYK", "f.gif": "P", "a.jpg": "L"}
IGNORED_FILES = (
    ".DS_Store",
    "Thumbs.db",
    "notes.txt",
    "._IMG 0001.JPG",
    "IMG 0001.MOV",
    ".old/z.jpg",
)


def write_images(directory, sample, photo_size=(800, 600)):
    """Fill `photos` and `masks` from `sample`, and return all the images' paths."""

    def create_path(tree, label, name):
        (path := directory / tree / label / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    paths = []
    for (label, names), source_label in zip(
        CLASSES.items(), np.unique(sample.labels), strict=False
    ):
        for name, index in zip(names, np.flatnonzero(sample.labels == source_label), strict=False):
            image, mask = Image.open(sample.images[index]), Image.open(sample.masks[index])
            exif = Image.Exif()
            if name.endswith("JPG"):  # stored rotated, with an EXIF orientation
                image, mask = image.resize(photo_size), mask.resize(photo_size)
                image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
            paths.append(create_path("photos", label, name))
            image.convert(MODES.get(name, "RGB")).save(paths[-1], exif=exif)
            if len(names) > 2 and name != "d.webp":
                mask.save(create_path("masks", label, name).with_suffix(".png"))
        for name in IGNORED_FILES:
            create_path("photos", label, name).write_text("no image")
    label = next(iter(CLASSES))
    noise = np.random.default_rng(0).integers(0, 256, (2, 900), np.uint8)
    degenerate = {
        "blank.png": np.zeros((90, 90), np.uint8),
        "dot.png": noise[:1, :1],
        "rule.png": noise,
    }
    for name, pixels in degenerate.items():
        paths.append(create_path("photos", label, name))
        Image.fromarray(pixels).save(paths[-1])
    Image.fromarray(degenerate["blank.png"]).save(create_path("masks", label, "blank.png"))
    return paths


@pytest.fixture(scope="module")
def image_tree(sample_directories, tmp_path_factory):
    directory = tmp_path_factory.mktemp("My Pictures")
    return directory, write_images(directory, dhdp.load_dataset(*sample_directories))


def escape_name(name):
    return os.fsencode(name).decode(errors="backslashreplace")


def build_options(directory, method):
    settings = [token for setting in SETTINGS[method] for token in ("--set", setting)]
    return directory / "photos", "--masks", directory / "masks", "--method", method, *settings


@pytest.mark.parametrize("method", SETTINGS)
def test_every_image_gets_a_label_and_a_mask(image_tree, tmp_path, method):
    directory, paths = image_tree
    model = tmp_path / "mon modèle.dhdp"
    run_command("train", *build_options(directory, method), "-o", model)
    classifier = dhdp.load(model)
    assert len(classifier.classes_) == len(CLASSES)
    with pytest.warns(UserWarning, match="no regions found") as warned:
        probabilities = classifier.predict_proba(paths)
    assert sorted(str(entry.message).split(": ")[0] for entry in warned) == list(
        map(str, paths[-3:])
    )
    np.testing.assert_allclose(probabilities[-3:], [np.array([2, 9, 4]) / 15] * 3, rtol=1e-5)
    expected = [escape_name(path.relative_to(directory / "photos").parts[0]) for path in paths[:-3]]
    assert np.mean(classifier.classes_[probabilities[:-3].argmax(axis=1)] == expected) >= 0.75
    if method in ("dhdp", "thesis-e2"):
        run_command("mask", model, directory / "photos", "-o", tmp_path / "predicted")
        shapes = map(read_image_shape, (tmp_path / "predicted").rglob("*.png"))
        assert sorted(shapes) == sorted(map(read_image_shape, paths))


@pytest.mark.parametrize("method", PLOTTED_METHODS)
def test_evaluation_and_its_figures(image_tree, tmp_path, method):
    directory, paths = image_tree
    run_command("evaluate", *build_options(directory, method), "-o", tmp_path / "results")
    results = json.loads((tmp_path / "results/results.json").read_text("utf-8"))
    rows = parse_csv(tmp_path / "results/predictions.csv")
    labels = {
        str(path).encode(errors="backslashreplace").decode(): escape_name(
            path.relative_to(directory / "photos").parts[0]
        )
        for path in paths
    }
    assert [row["label"] for row in rows] == [labels[row["path"]] for row in rows]
    correct = {
        label: [row["predicted"] == label for row in rows if row["label"] == label]
        for label in map(escape_name, CLASSES)
    }
    assert list(map(len, correct.values())) == [3, 1, 1]  # 30% of 9, 4 and 2 images
    recalls = {label: np.mean(values) for label, values in correct.items()}
    assert results["per_class"] == pytest.approx(recalls)
    assert results["mean_class_accuracy"] == pytest.approx(np.mean(list(recalls.values())))
    assert results["accuracy"] >= 0.8
    run_command("plot", tmp_path / "results/first-split.dhdp", "-o", tmp_path / "figures")
    assert (tmp_path / "figures" / ("windows.png" if method == "spm" else "traces.png")).exists()
