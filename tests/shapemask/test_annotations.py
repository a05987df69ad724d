import base64
import json
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from shapemask import as_mask
from shapemask.io import annotations
from shapemask.io.masks import read_ground_truth
from shapemask.runtime.validation import InputFileError

IMAGE = np.zeros((20, 30), np.uint8)
OBJECT = np.pad(np.ones((10, 12), bool), ((4, 6), (7, 11)))  # x from 7 to 18, y from 4 to 13
VOC = """<annotation><filename>a.jpg</filename><size><width>30</width><height>20</height></size>
<object><name>Cat</name><part><name>head</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
<bndbox><xmin>8</xmin><ymin>5</ymin><xmax>19.0</xmax><ymax>14</ymax></bndbox></object>
</annotation>"""


def make_coco(*entries, shape=(20, 30)):
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "height": shape[0], "width": shape[1]}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"image_id": 7, "category_id": 1, **entry} for entry in entries],
    }


def make_labelme(*shapes):
    entries = [{"label": "cat", **entry} for entry in shapes]
    return {"shapes": entries, "imagePath": "a.jpg", "imageHeight": 20, "imageWidth": 30}


def make_runs(counts, size=(20, 30)):
    return make_coco({"segmentation": {"size": size, "counts": counts}})


def count_runs(mask):
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return np.diff(edges, prepend=0, append=mask.size).tolist()


def write_annotation(directory, document):
    path = directory / ("a.xml" if isinstance(document, str) else "a.json")
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


PATCH = base64.b64encode(cv2.imencode(".png", np.ones((10, 12), np.uint8))[1]).decode()


@pytest.mark.parametrize(
    "document",
    [
        make_coco({"segmentation": [[7, 4, 19, 4, 19, 14, 7, 14]]}),
        make_coco({"segmentation": [7, 4, 19, 4, 19, 14, 7, 14], "image_id": "7"}),
        make_coco(
            {"segmentation": [[0, 0, 9, 9], [7, 4, 12, 4, 12, 14, 7, 14]]},
            {"segmentation": [], "bbox": [10, 4, 9, 10], "category_id": 2},
        ),
        make_runs(count_runs(OBJECT)),
        make_runs(list(map(float, count_runs(OBJECT))), ["20", 30.0]),
        make_coco({"bbox": [7, 4, 12, 10], "image_id": 7.0}),
        make_labelme({"points": [[7, 4], [18, 4], [18, 13], [7, 13]]}),
        make_labelme(
            {"shape_type": "rectangle", "points": [[18.4, 13], [7, 4.2]]},
            {"shape_type": "point", "points": [[1, 1]]},
        ),
        make_labelme({"shape_type": "mask", "points": [[7, 4], [18, 13]], "mask": PATCH}),
        VOC,
        VOC.replace(">30<", ">0<").replace("<annotation>", '<annotation xmlns="urn:voc">'),
    ],
)
def test_each_format_gives_the_same_object(tmp_path, document):
    assert np.array_equal(as_mask(write_annotation(tmp_path, document), IMAGE), OBJECT)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)), st.booleans())
def test_any_mask_reads_back_from_run_lengths(tmp_path_factory, mask, is_compressed):
    compressed = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    encoding = {"size": mask.shape, "counts": compressed if is_compressed else count_runs(mask)}
    document = make_coco({"segmentation": encoding}, shape=mask.shape)
    path = write_annotation(tmp_path_factory.mktemp("runs"), document)
    assert np.array_equal(as_mask(path, mask), mask)


@pytest.mark.parametrize("labels, area", [(None, 124), ("Cat", 120), (2, 4), (["dog", 1], 124)])
def test_categories_are_selected_by_name_or_id(tmp_path, labels, area):
    document = make_coco({"bbox": [7, 4, 12, 10]}, {"bbox": [0, 0, 2, 2], "category_id": 2})
    assert as_mask(write_annotation(tmp_path, document), IMAGE, labels).sum() == area


def test_labelme_circles_holes_and_ignored_areas(tmp_path):
    document = make_labelme(
        {"shape_type": "circle", "points": [[10, 10], [10, 18]]},
        {"shape_type": "rectangle", "points": [[9, 9], [11, 11]], "label": "_background_"},
        {"shape_type": "rectangle", "points": [[25, 0], [29, 1]], "label": "__ignore__"},
    )
    mask, void = read_ground_truth(write_annotation(tmp_path, document), IMAGE, "cat")
    distance = np.hypot(*np.indices(IMAGE.shape) - 10)
    assert mask[(distance > 2) & (distance < 8)].all()
    assert not mask[(distance < 2) | (distance > 9)].any()
    assert void.sum() == void[:2, 25:].sum() == 10


def test_an_image_is_selected_by_name(tmp_path):
    document = make_coco({"bbox": [7, 4, 12, 10]})
    document["images"].append({"id": 8, "file_name": "b.jpg"})
    path = write_annotation(tmp_path, document)
    cv2.imwrite(tmp_path / "a.jpg", IMAGE)
    assert np.array_equal(as_mask(path, tmp_path / "a.jpg"), OBJECT)
    with pytest.raises(InputFileError, match="exactly 1 of its entries"):
        as_mask(path, IMAGE)


ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))


@pytest.mark.parametrize(
    "document, message",
    [
        (make_coco({"bbox": [1, 1, 2, 2]}, shape=(30, 20)), "the mask is 20x30 pixels"),
        (make_coco({"bbox": [1, 1, 2, 2], "image_id": 9}), "image_id 9"),
        (make_coco({"bbox": [0.1, 0.1, 0.5, 0.5]}), "fractions of the image"),
        (make_coco({"segmentation": [[0, 0, None, 0, 5, 5]]}), "must be finite"),
        (make_coco({}), "no field 'bbox'"),
        (make_coco({"segments_info": []}), "panoptic"),
        (make_coco({"segmentation": 5}), "unexpected type"),
        (make_coco({"segmentation": [[0, 0, 1e9, 0, 5, 5]]}), "does not fit"),
        (make_coco({"segmentation": [[0, 0, 9, 0, 5]]}), "pairs of coordinates"),
        (make_coco({"segmentation": [[0, 0, 30, 20] * 1000] * 100}), "longer than"),
        (make_runs([0, 10**10], (10**5, 10**5)), r"`size` must be \[20, 30\]"),
        (make_runs([0, 10**10]), "sum to 600"),
        (make_runs([700, -100]), "non-negative"),
        (make_runs("52"), "sum to 600; got a sum of 7"),
        (make_runs("o" * 100), "damaged"),
        (make_labelme({"shape_type": "cuboid", "points": [[1, 1]]}), "'cuboid'"),
        (make_labelme({"shape_type": "mask", "points": [[1, 1]] * 2, "mask": ""}), "shape's mask"),
        ({"version": 1}, "not a COCO, labelme or PASCAL VOC"),
        (VOC[:-5], "not valid XML"),
        (VOC.replace("19.0", "19,0"), "must have numbers"),
        (f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><a>&e10;</a>', "entities are not supported"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_annotations_are_named(tmp_path, document, message):
    with pytest.raises(InputFileError, match=rf"a\.(json|xml): .*{message}"):
        as_mask(write_annotation(tmp_path, document), IMAGE)


def test_size_and_nesting_are_limited(tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text("[" * 1_000_000)
    with pytest.raises(InputFileError, match="not valid JSON"):
        as_mask(tmp_path / "a.json", IMAGE)
    monkeypatch.setitem(annotations.MAX_BYTES, ".json", 1000)
    with pytest.raises(InputFileError, match="1,000,000 bytes; the limit is 1,000"):
        as_mask(tmp_path / "a.json", IMAGE)


def test_a_mat_file_that_expands_past_the_limit_is_refused(tmp_path):
    element = zlib.compress(bytes(2**24), 1)
    tag = np.array([15, len(element)], "<u4").tobytes()
    (tmp_path / "a.mat").write_bytes(bytes(126) + b"IM" + (tag + element) * 8)
    with pytest.raises(InputFileError, match="more than 67,108,864 bytes"):
        as_mask(tmp_path / "a.mat", IMAGE)
