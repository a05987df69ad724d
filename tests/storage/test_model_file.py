import hashlib
import inspect
import io
import json
import pkgutil
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from crf_reference import draw_bars
from sklearn.dummy import DummyClassifier

import dhdp
from dhdp.storage.model_file import can_save
from dhdp.storage.schema import Node, Schema
from dhdp.storage.schemas import SCHEMAS

COUNTS, _ = draw_bars(60)
LABELS = np.arange(60) % 2


@pytest.fixture
def model_path(tmp_path):
    dhdp.save(dhdp.HDP(n_sweeps=20).fit(COUNTS), tmp_path / "model.dhdp")
    return tmp_path / "model.dhdp"


def edit_member(path, name, edit, update_checksum=True, compression=zipfile.ZIP_STORED):
    """Replace the bytes of one member of a model file by `edit(bytes)`."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        checksum = archive.comment
    members[name] = edit(members[name])
    with zipfile.ZipFile(path, "w", compression) as archive:
        for member_name, content in members.items():
            archive.writestr(member_name, content)
        archive.comment = checksum
    if update_checksum:
        content = path.read_bytes()[:-64]
        path.write_bytes(content + hashlib.sha256(content).hexdigest().encode())


@pytest.mark.parametrize("sampler_class", [dhdp.HDP, dhdp.DHDP])
def test_a_loaded_sampler_continues_bit_for_bit(tmp_path, sampler_class):
    words = list("abcdefghijklmnopqrstuvwxé")
    dhdp.save(sampler_class(n_sweeps=25, n_chains=2).fit(COUNTS, LABELS, words), tmp_path / "m")
    loaded = dhdp.load(tmp_path / "m").set_params(n_sweeps=40)
    assert list(loaded.sweeps(every=10)) == [35, 40]
    uninterrupted = sampler_class(n_sweeps=40, n_chains=2).fit(COUNTS, LABELS)
    assert loaded.vocabulary_ == words
    assert np.array_equal(loaded.components_, uninterrupted.components_)
    assert np.array_equal(loaded.trace_["log_joint"], uninterrupted.trace_["log_joint"])


def test_a_classifier_predicts_the_same_in_a_new_process(
    default_classifier, sample_split, tmp_path
):
    train, test = sample_split
    dhdp.save(default_classifier, tmp_path / "model")
    assert train.images[0].parent.name.encode() + b"/" not in (tmp_path / "model").read_bytes()
    code = "import sys, dhdp; print(dhdp.load(sys.argv[1]).predict_proba(sys.argv[2:]).tolist())"
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model", *test.images])
    assert json.loads(output) == default_classifier.predict_proba(test.images).tolist()


def test_loading_a_sampler_imports_no_image_library(model_path):
    code = (
        "import sys, dhdp; dhdp.save(dhdp.load(sys.argv[1]), sys.argv[1]); "
        "print({'cv2', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, model_path]).strip() == b"set()"


def test_any_changed_or_lost_byte_is_refused(model_path):
    content = model_path.read_bytes()
    for offset in np.linspace(0, len(content) - 1, 200).astype(int):
        flipped = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        for damaged in (content[:offset], flipped):
            model_path.write_bytes(damaged)
            with pytest.raises(ValueError, match="truncated or altered"):
                dhdp.load(model_path)


@pytest.mark.parametrize(
    "old, new, update_checksum, message",
    [
        (b'"format_version": 2', b'"format_version": 3', False, "newer than this release"),
        (b'"n_sweeps": 20', b'"n_sweeps": 21', False, "checksum"),
        (b'"type": "hdp"', b'"type": "pathlib:Path"', True, "unknown type tag 'pathlib:Path'"),
        (b'"n_sweeps": 20, ', b"", True, r"hdp lacks keys \['n_sweeps'\]"),
        (b'"n_features_in"', b'"fit"', True, r"hdp has unknown keys \['fit'\]"),
        (b'"n_features_in": 25', b'"n_features_in": 26', True, "truncated or altered"),
    ],
)
def test_edited_manifests_are_refused(model_path, old, new, update_checksum, message):
    edit_member(model_path, "model.json", lambda text: text.replace(old, new), update_checksum)
    with pytest.raises(ValueError, match=message):
        dhdp.load(model_path)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_refused_cheaply(path, message):
    def load():
        with pytest.raises(ValueError, match=message):
            dhdp.load(path)

    assert measure_peak_bytes(load) < 2**21 + 3 * path.stat().st_size


@pytest.mark.parametrize("name", ["model.json", "0.npy"])
def test_compressed_members_are_refused_unread(model_path, name):
    edit_member(model_path, name, lambda data: data + b" " * 2**24, True, zipfile.ZIP_DEFLATED)
    assert_refused_cheaply(model_path, "members must be uncompressed")


def test_members_larger_than_the_file_are_refused(model_path):
    with zipfile.ZipFile(model_path, "a") as archive:
        archive.getinfo("0.npy").file_size = 10**10
        archive.comment = bytes(64)  # makes it rewrite the directory
    assert_refused_cheaply(model_path, "members declare 10,000,")


@pytest.mark.parametrize("dtype", ["<i4", "|S0"])
def test_an_array_larger_than_its_member_is_refused(model_path, dtype):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(header, fields)
    edit_member(model_path, "0.npy", lambda _: header.getvalue())
    assert_refused_cheaply(model_path, r"'0.npy' declares \d,000,000,000 bytes; it has 128")


@pytest.mark.parametrize(
    "old, new, message",
    [
        (b'"1.npy"', b'"0.npy"', "'0.npy' is missing, or is referenced twice"),
        (b'"n_themes": [', b'"n_themes": [' + b"[]," * 10**6, "lists and objects"),
        (b'"n_themes": [', b'"n_themes": ["\\"",' + b"{}," * 10**6, "lists and objects"),
    ],
    ids=["repeated array", "lists", "objects after an escaped quote"],
)
def test_manifests_that_expand_in_memory_are_refused(model_path, old, new, message):
    edit_member(model_path, "model.json", lambda text: text.replace(old, new))
    assert_refused_cheaply(model_path, message)


@pytest.mark.parametrize(
    "settings, word",
    [
        ({"n_sweeps": 0, "n_chains": 200}, "a"),
        ({"n_sweeps": 200, "thin": 1, "burn_in": 0, "max_samples": 200}, "a"),
        ({"n_sweeps": 1}, '["{\\' * 10_000),
    ],
    ids=["chains", "samples", "brackets in text"],
)
def test_the_limits_accept_the_densest_models(model_path, settings, word):
    dhdp.save(dhdp.HDP(**settings).fit([[1]], vocabulary=[word]), model_path)
    assert dhdp.load(model_path).vocabulary_ == [word]


def test_counts_of_more_tokens_than_the_chains_hold_are_refused(model_path):
    model = dhdp.load(model_path)
    model.counts_.data[0] = 10**7
    dhdp.save(model, model_path)
    assert_refused_cheaply(model_path, "must have shape")


def test_loading_holds_each_array_once(tmp_path):
    model = dhdp.DHDP(n_sweeps=1).fit(COUNTS, LABELS)
    model.classes_ = np.arange(4_000_000)
    dhdp.save(model, tmp_path / "model")
    assert measure_peak_bytes(lambda: dhdp.load(tmp_path / "model")) < 1.2 * model.classes_.nbytes


@pytest.mark.parametrize("stored, loaded", [("f2", "f4"), (">i4", "i4"), ("<i4", "i4")])
def test_arrays_load_with_dtypes_that_kernels_accept(tmp_path, stored, loaded):
    model = dhdp.DHDP(n_sweeps=1).fit(COUNTS, LABELS)
    model.classes_ = model.classes_.astype(stored)
    dhdp.save(model, tmp_path / "model")
    classes = dhdp.load(tmp_path / "model").classes_
    assert (classes.dtype, classes.tolist()) == (np.dtype(loaded), [0, 1])


def test_indices_that_kernels_use_are_validated(model_path):
    model = dhdp.load(model_path)
    model.chains_[0].seating.token_table[0] = 500  # a table in another restaurant
    dhdp.save(model, model_path)
    with pytest.raises(ValueError, match="truncated or altered"):
        dhdp.load(model_path)


def test_a_model_with_a_random_state_refits_identically_after_loading(model_path):
    model = dhdp.HDP(n_sweeps=3, random_state=np.random.RandomState(3)).fit(COUNTS)
    dhdp.save(model, model_path)
    loaded = dhdp.load(model_path)
    assert np.array_equal(loaded.fit(COUNTS).components_, model.fit(COUNTS).components_)


def test_state_that_the_format_lacks_is_an_error(model_path):
    class Subclass(dhdp.HDP):
        pass

    content, model = model_path.read_bytes(), dhdp.load(model_path)
    assert can_save(model)
    model.note_ = "fitted"
    for unsupported, message in [
        (model, "HDP: the model format has no key for note_"),
        (Subclass(n_sweeps=1).fit(COUNTS), "Subclass: the model format has no tag"),
        (DummyClassifier().fit(COUNTS, LABELS), "DummyClassifier: the model format has no tag"),
    ]:
        assert not can_save(unsupported)
        with pytest.raises(TypeError, match=message):
            dhdp.save(unsupported, model_path)
    assert model_path.read_bytes() == content


def test_tags_and_keys_are_those_of_format_2():
    """A search and replace of a Python name must not change a key in a schema."""
    keys = {
        schema.tag: sorted(
            entry.partition("=")[0]
            for entry in (*schema.fields.split(), *map("fitted.{}".format, schema.fitted.split()))
        )
        for schema in SCHEMAS
    }
    assert keys == json.loads(Path(__file__).with_name("format_2_keys.json").read_text())


def test_keys_are_independent_of_python_names():
    schema = Schema("tag", "dhdp.sampler:Concentrations", "a=alpha g=gamma eta")
    node, value = Node("tag", {"a": 1, "g": 2, "eta": 3}), dhdp.sampler.Concentrations(1, 2, 3)
    assert schema.create_node(value) == node
    assert schema.create_object(node) == value


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.tag)
def test_each_schema_lists_the_parameters_of_its_class(schema):
    assert [other.tag for other in SCHEMAS].count(schema.tag) == 1
    parameters = inspect.signature(pkgutil.resolve_name(schema.class_path)).parameters
    assert {entry.rpartition("=")[2] for entry in schema.fields.split()} == set(parameters)


def test_a_long_string_in_a_trace_is_refused(model_path):
    model = dhdp.load(model_path)
    model.chains_[0].trace["n_themes"] = ["x" * 3000] + [1] * 3000
    dhdp.save(model, model_path)
    assert_refused_cheaply(model_path, "truncated or altered")
