import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pooch
import pytest
from PIL import Image
from scipy.io import savemat

import dhdp
from dhdp.datasets import caltech
from shapemask import as_mask

OUTLINES = {
    "airplanes": "Airplanes_Side_2",
    "Faces": "Faces_2",
    "Leopards": "Leopards",
    "Motorbikes": "Motorbikes_16",
    "ant": "ant",
}


@pytest.fixture
def server_root(tmp_path, monkeypatch):
    """Serve small archives of the official layouts on loopback, in place of the real ones."""
    build, site = tmp_path / "build", tmp_path / "site"
    for name in (*OUTLINES, "BACKGROUND_Google", "257.clutter"):
        class_counts = [256] if name == "257.clutter" else [101, 256] if name == "ant" else [101]
        for directory in (
            build / f"{class_count}_ObjectCategories" / name for class_count in class_counts
        ):
            directory.mkdir(parents=True)
            Image.new("RGB", (20, 20)).save(directory / "image_0001.jpg")
    for name in OUTLINES.values():
        (build / "Annotations" / name).mkdir(parents=True)
        outline = {"box_coord": np.uint8([[2, 11, 2, 11]]), "obj_contour": np.zeros((2, 0))}
        savemat(build / "Annotations" / name / "annotation_0001.mat", outline)
    for name, archive_format in (("101_ObjectCategories", "gztar"), ("Annotations", "tar")):
        shutil.make_archive(build / "caltech-101" / name, archive_format, build, name)
    files = {
        "caltech-101": shutil.make_archive(site / "101", "zip", build, "caltech-101"),
        "caltech-256": shutil.make_archive(site / "256", "tar", build, "256_ObjectCategories"),
    }
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("DHDP_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    for name, subset in caltech.SETS.items():
        file = Path(files[subset.archive.directory])
        archive = subset.archive._replace(
            url=f"http://127.0.0.1:{server.server_port}/{file.name}?download=1",
            checksum=hashlib.sha256(file.read_bytes()).hexdigest(),
        )
        monkeypatch.setitem(caltech.SETS, name, subset._replace(archive=archive))
    yield site
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once_with_its_outlines(server_root):
    caltech4 = dhdp.load_dataset("caltech4")
    assert caltech4.labels.tolist() == ["airplanes", "Faces", "Leopards", "Motorbikes"]
    assert [as_mask(*pair).sum() for pair in zip(caltech4.masks, caltech4.images, strict=True)] == [
        100
    ] * 4
    (server_root / "101.zip").unlink()
    caltech101 = dhdp.load_dataset("caltech101")
    assert (set(caltech101.labels), len(caltech101.background)) == (set(OUTLINES), 1)


def test_caltech_256_uses_its_clutter_as_background(server_root):
    data = dhdp.load_dataset("caltech256")
    assert (data.labels.tolist(), len(data.background), data.masks) == (["ant"], 1, None)


def test_a_wrong_download_is_refused_and_not_kept(server_root, tmp_path):
    with (server_root / "101.zip").open("ab") as file:
        file.write(b"!")
    with pytest.raises(OSError, match="checksum is wrong"):
        dhdp.load_dataset("caltech4")
    assert not list((tmp_path / "cache").iterdir())


def test_the_real_sets(real_data):
    caltech4, caltech101 = dhdp.load_dataset("caltech4"), dhdp.load_dataset("caltech101")
    assert (len(caltech4.images), len(caltech101.images), len(set(caltech101.labels))) == (
        2233,
        8677,
        101,
    )
    assert all(caltech101.masks)
    fractions = [
        as_mask(mask, image).mean()
        for mask, image in zip(caltech101.masks, caltech101.images, strict=True)
    ]
    assert min(fractions) > 0
