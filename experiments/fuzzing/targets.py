"""A valid file of each format, with a function that reads it and uses the result."""

import gzip
import io
import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask
from scipy import sparse
from scipy.io import mmwrite, savemat

import dhdp
import shapemask

from .mutations import mutate_archive, mutate_bytes, mutate_json

COUNTS = np.random.default_rng(0).poisson(0.7, (12, 9))
WORDS = ["apple", "boat", "cat", "dog", "eel", "fig", "goat", "hat", "ink"]
RECORDS = [
    {"id": "a", "topic": "sport", "text": "the match ended, late"},
    {"id": "b", "topic": "food", "text": 'a "crème" tart'},
    {"id": "c", "topic": "sport", "text": "the late goal"},
]
METHODS = ("dhdp", "thesis-dhdp", "thesis-e2", *dhdp.spm.METHODS)


class Target(NamedTuple):
    """A file to fuzz. `use(path)` returns arrays, which must be finite."""

    name: str  # a relative path
    content: bytes
    use: Callable
    mutate: Callable = mutate_bytes


def write_to_bytes(write, *arguments, **options):
    write(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def use_corpus(path, **options):
    corpus = dhdp.read_corpus(path, **options)
    corpus.counts.check_format()
    for values in (corpus.document_ids, corpus.labels):
        assert values is None or len(values) == corpus.shape[0]
    return [corpus.counts.data]


def use_sampler(path):
    model = dhdp.load(path)
    results = [model.transform(COUNTS), model.perplexity(COUNTS), dhdp.coherence(model)]
    for summarize in (dhdp.top_words, dhdp.top_documents, dhdp.diagnose, dhdp.match_themes):
        summarize(model)
    list(model.set_params(n_sweeps=8, n_jobs=1).sweeps())
    return [*results, model.components_, model.proportions_, getattr(model, "class_themes_", 0)]


def use_classifier(image, path):
    model = dhdp.load(path)
    voter = getattr(model, "voter_", None)
    model.predict([image])
    return [model.predict_proba([image]), *(voter.predict_proba([image]) if voter else [])]


def generate_count_targets():
    matrix = sparse.coo_array(COUNTS)
    triples = zip(matrix.row + 1, matrix.col + 1, matrix.data, strict=True)
    uci = f"12\n9\n{matrix.nnz}\n" + "".join("{} {} {}\n".format(*row) for row in triples)
    rows = [["id", *WORDS[:3]], *([f"d{index}", *COUNTS[index, :3]] for index in range(4))]
    table = "".join(",".join(map(str, row)) + "\n" for row in rows).encode()
    files = {
        "corpus.dat": b"2 0:2 2:1\n0\n2 1:3 2:1\n",
        "docword.txt": uci.encode(),
        "docword.gz": gzip.compress(uci.encode()),
        "sparse.mtx": write_to_bytes(mmwrite, sparse.coo_array(COUNTS[:3, :3])),
        "dense.mtx": write_to_bytes(mmwrite, COUNTS[:2, :2]),
        "bytes.npz": write_to_bytes(sparse.save_npz, matrix),
        "counts.csv": table,
    }
    for name, content in files.items():
        yield Target(name, content, use_corpus)
    yield Target("transposed.tsv", table.replace(b",", b"\t"), partial(use_corpus, transpose=True))
    for name in ("csr", "csc", "coo", "bsr", "dia"):
        content = write_to_bytes(sparse.save_npz, matrix.asformat(name))
        yield Target(f"{name}.npz", content, use_corpus, mutate_archive)


def generate_text_targets(directory):
    text = "".join(f"{record['text']}\n" for record in RECORDS).encode()
    yield Target("lines.txt", text, use_corpus)
    yield Target("one-column.csv", b'"Some, words",\n"and\nmore words",\n', use_corpus)
    use_names = partial(use_corpus, text_column="text", label_column="topic", id_column="id")
    table = b'id,topic,text\na,sport,"the match,\nlate"\nb,food,"a ""tart"""\nc,sport,the goal\n'
    yield Target("columns.csv", table, use_names)
    table = "".join("\t".join(record.values()) + "\n" for record in RECORDS).encode()
    yield Target("columns.tsv", table, partial(use_corpus, text_column=3, label_column=2))
    lines = "\n".join(map(json.dumps, RECORDS)).encode()
    yield Target("bytes.jsonl", lines, use_names)
    yield Target("values.jsonl", lines, use_names, mutate_json)
    for record in RECORDS:
        (subdirectory := directory / "documents" / record["topic"]).mkdir(
            parents=True, exist_ok=True
        )
        (subdirectory / f"{record['id']}.txt").write_text(record["text"], "utf-8")
    yield Target("documents/sport/d.txt", text, lambda path: use_corpus(path.parents[1]))


def generate_image_targets():
    def use_image(path):
        image = shapemask.read_image(path)
        assert image.dtype == np.uint8 and image.shape[2] == 3
        return [image]

    samples = np.random.default_rng(0).integers(2**12, size=(8, 10, 3), dtype=np.uint16)
    write_tiff = partial(write_to_bytes, tifffile.imwrite)
    files = {
        "16-bit.png": write_to_bytes(Image.fromarray(samples[..., 0]).save, "PNG"),
        "16-bit.pgm": write_to_bytes(Image.fromarray(samples[..., 0]).save, "PPM"),
        "16-bit-lzw.tif": write_tiff(samples, photometric="rgb", compression="lzw"),
        "12-bit.tif": write_tiff(samples[..., 0], bitspersample=12),
        "float.tif": write_tiff(np.float32(samples[..., 0] / 2**12)),
    }
    for name, content in files.items():
        yield Target(name, content, use_image)


def generate_annotation_targets(data):
    image_path = data.images[0]
    image_name = image_path.relative_to(data.root).as_posix()
    height, width, _ = shapemask.read_image(image_path).shape

    def use_mask(path):
        return shapemask.read_ground_truth(path, image_path)

    def use_dataset(path):
        mask = dhdp.load_dataset(data.root, path).masks[0]
        return [] if mask is None else use_mask(mask)

    boxes = f"path,x_min,y_min,x_max,y_max\n{image_name},1,2,30.5,40\n"
    yield Target("boxes.csv", boxes.encode(), use_dataset)
    outline = {"box_coord": np.uint8([[5, 40, 6, 50]]), "obj_contour": [[1.0, 30, 9], [1, 4, 30]]}
    yield Target("plain.mat", write_to_bytes(savemat, outline), use_mask)
    yield Target("zipped.mat", write_to_bytes(savemat, outline, do_compression=True), use_mask)
    labels = np.zeros((height, width), np.uint8)
    labels[10:50, 10:50], labels[15:45, 15:45] = 255, 3
    yield Target("labels.png", write_to_bytes(Image.fromarray(labels).save, "PNG"), use_mask)

    runs = {"size": [height, width], "counts": [500, 40, height * width - 540]}
    compressed_runs = runs | {"counts": _encode_runs(labels == 3)}
    geometries = [{"segmentation": s} for s in ([[5, 5, 40, 8, 20, 30]], runs, compressed_runs)]
    coco = {
        "images": [{"id": 1, "file_name": image_name, "height": height, "width": width}],
        "categories": [{"id": 7, "name": "cross"}],
        "annotations": [
            {"image_id": 1, "category_id": 7, "bbox": [1, 2, 30, 40], **geometry}
            for geometry in (*geometries, {})
        ],
    }
    shapes = {"polygon": [[5, 5], [40, 8], [20, 30]], "circle": [[50, 50], [60, 50]]}
    shapes["rectangle"] = [[1, 2], [30, 40]]
    labelme = {"imagePath": image_name, "imageHeight": height, "imageWidth": width}
    labelme["shapes"] = [
        {"label": "cross", "shape_type": name, "points": points} for name, points in shapes.items()
    ]
    for name, document in (("coco", coco), ("labelme", labelme)):
        yield Target(f"{name}-bytes.json", json.dumps(document).encode(), use_dataset)
        yield Target(f"{name}-values.json", json.dumps(document).encode(), use_dataset, mutate_json)
    voc = (
        f"<annotation><filename>{image_name}</filename>"
        f"<size><height>{height}</height><width>{width}</width></size><object><name>cross</name>"
        "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
        "</object></annotation>"
    )
    yield Target("voc.xml", voc.encode(), use_dataset)


def generate_model_targets(data, directory, is_selected):
    """Yield saved models. Only those whose name passes `is_selected` are trained."""

    def save_to_bytes(model):
        dhdp.save(model, directory / "model")
        return (directory / "model").read_bytes()

    for sampler in (dhdp.HDP(split_merge=2), dhdp.DHDP()):
        name = f"{type(sampler).__name__}-chains"
        if is_selected(f"{name}-values.dhdp") or is_selected(f"{name}-bytes.dhdp"):
            sampler.set_params(n_sweeps=6, n_chains=2, thin=2)
            content = save_to_bytes(sampler.fit(COUNTS, np.arange(12) % 2, WORDS))
            yield Target(f"{name}-values.dhdp", content, use_sampler, mutate_archive)
            yield Target(f"{name}-bytes.dhdp", content, use_sampler)
    use = partial(use_classifier, shapemask.read_image(data.images[0])[::2, ::2])
    variants = {method: (method, {}) for method in METHODS}
    variants["harris-laplace"] = "dhdp", {"features": "harris-laplace"}
    for variant, (method, settings) in variants.items():
        if is_selected(name := f"method-{variant}.dhdp"):
            n_words = {"sspm": (16, 8), "fisher": 4}.get(method, 16)
            classifier = dhdp.make_classifier(method, n_jobs=1, n_words=n_words, **settings)
            classifier.fit(data.images, data.labels, data.masks)
            yield Target(name, save_to_bytes(classifier), use, mutate_archive)


def generate_targets(directory, is_selected):
    """Yield the targets whose names pass `is_selected`. Their other files go in `directory`."""
    data = dhdp.load_dataset(*dhdp.datasets.write_synthetic_sample(directory, n_per_class=3))
    for targets in (
        generate_count_targets(),
        generate_text_targets(directory),
        generate_image_targets(),
        generate_annotation_targets(data),
        generate_model_targets(data, directory, is_selected),
    ):
        yield from (target for target in targets if is_selected(target.name))


def _encode_runs(mask):
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
