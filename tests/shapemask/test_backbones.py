import contextlib
import subprocess
import sys
import threading
from functools import partial
from itertools import chain

import numpy as np
import pytest
from skimage import data
from tiny_models import DEVIATION, MEAN, save_tiny

from shapemask.backbones.backbone import Backbone, describe_images, is_backbone, resolve_directories
from shapemask.features.clustering import fit_projection
from shapemask.runtime.parallel import parallel_map
lazy from shapemask.backbones.network import open_network

SQUARE = data.astronaut()[32:480:2, 32:480:2]


def scale_cells(cells):
    return cells / np.sqrt((cells**2).sum(axis=1).mean())


def compute_distance(first, second):
    return np.linalg.norm(first - second) / len(first) ** 0.5


def assert_close(regions, cells):
    """The tolerance allows for bfloat16."""
    assert regions.descriptors.shape == cells.shape
    assert compute_distance(regions.descriptors, scale_cells(cells)) < 0.03


def run_model(model, pixels=None, **options):
    torch = pytest.importorskip("torch")
    pixels = (SQUARE / 255 - MEAN) / DEVIATION if pixels is None else pixels
    with torch.no_grad():
        return model(torch.tensor(pixels).float().permute(2, 0, 1)[None], **options)


def get_cells(output):
    return output.last_hidden_state[0].flatten(1).T.numpy()


@pytest.mark.parametrize(
    ("architecture", "prefix_length"), [("vit", 1), ("registers", 5), ("dinov3", 5)]
)
def test_transformer_cells_are_patch_tokens_plus_half_the_class_token(
    tmp_path, architecture, prefix_length
):
    model = save_tiny(tmp_path, architecture)
    if architecture == "vit":
        model = partial(model.base_model, interpolate_pos_encoding=True)
    tokens = run_model(model).last_hidden_state[0].numpy()
    assert_close(describe_images([SQUARE], tmp_path)[0], tokens[prefix_length:] + tokens[0] / 2)


@pytest.mark.parametrize("architecture", ["resnet", "convnext"])
def test_convolutional_cells_match_the_positions_of_their_regions(tmp_path, architecture):
    maps = run_model(save_tiny(tmp_path, architecture).base_model).last_hidden_state[0].numpy()
    (regions,) = describe_images([SQUARE], str(tmp_path))
    assert (len(regions), regions.scales[0], *regions.centres[1]) == (14 * 14, 8, 23.5, 7.5)
    assert_close(regions, regions.sample(maps.transpose(1, 2, 0)))


@pytest.mark.parametrize(
    ("architecture", "scale", "normalize"),
    [
        ("mobilevit", 255, lambda rgb: rgb[..., ::-1] / 255),
        ("efficientnet", 127.5, lambda rgb: ((rgb / 127.5 - 1) - MEAN) / DEVIATION / DEVIATION),
    ],
)
def test_the_models_own_processor_normalizes_the_pixels(
    tmp_path, monkeypatch, architecture, scale, normalize
):
    model = save_tiny(tmp_path, architecture).base_model
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)  # these deep networks need float32
    expected = get_cells(run_model(model, normalize(SQUARE)))
    assert_close(describe_images([SQUARE], tmp_path)[0], expected)

    # A model trained by release 0.2.0 must still receive that release's pixels.
    expected_in_version_1 = get_cells(run_model(model, (SQUARE / scale - MEAN) / DEVIATION))
    version_1 = Backbone.find(tmp_path)._replace(version=1)
    assert_close(describe_images([SQUARE], version_1)[0], expected_in_version_1)
    assert compute_distance(scale_cells(expected), scale_cells(expected_in_version_1)) > 0.1


def test_a_network_that_rejects_224_pixels_runs_at_its_training_size(tmp_path):
    model, image = save_tiny(tmp_path, "swin-384").base_model, data.astronaut()[:384, :384]
    expected = run_model(model, (image / 255 - MEAN) / DEVIATION).last_hidden_state[0].numpy()
    (regions,) = describe_images([image], tmp_path)
    assert len(regions) == 12 * 12 and regions.image_shape == (224, 224)
    assert_close(regions, expected)


def test_a_directory_saved_by_clip_processor_is_read(tmp_path):
    model = save_tiny(tmp_path, "clip")
    (tmp_path / "preprocessor_config.json").unlink()
    transformers = pytest.importorskip("transformers")
    image_processor = transformers.CLIPImageProcessorPil(image_mean=MEAN, image_std=DEVIATION)
    tokenizer = transformers.CLIPTokenizer()
    transformers.CLIPProcessor(image_processor, tokenizer).save_pretrained(tmp_path)
    assert not (tmp_path / "preprocessor_config.json").exists()
    tokens = run_model(model.vision_model).last_hidden_state[0].numpy()
    assert_close(describe_images([SQUARE], tmp_path)[0], tokens[1:] + tokens[0] / 2)


@pytest.mark.parametrize("architecture", ["resnet", "convnext-classifier", "beit", "mobilevit"])
def test_class_responses_average_to_the_models_logits(tmp_path, architecture):
    pixels = SQUARE[..., ::-1] / 255 if architecture == "mobilevit" else None
    logits = run_model(save_tiny(tmp_path, architecture), pixels).logits[0].numpy()
    (regions,) = describe_images([SQUARE], f"object-bank:{tmp_path}")
    actual, expected = regions.descriptors.mean(axis=0), logits - logits.mean()
    assert compute_distance(scale_cells(actual[None]), scale_cells(expected[None])) < 0.03


def test_a_class_tokens_response_is_the_models_logits(tmp_path):
    model = save_tiny(tmp_path, "vit")
    logits = run_model(model, interpolate_pos_encoding=True).logits[0].numpy()
    cells, class_tokens = Backbone.find(f"object-bank:{tmp_path}").load_network()(SQUARE[None])
    assert cells.shape == (1, 14 * 14, 7)
    np.testing.assert_allclose(class_tokens[0, 0], logits - logits.mean(), atol=0.03 * logits.std())


def test_version_1_class_responses_omit_the_norm(tmp_path):
    model = save_tiny(tmp_path, "convnext-classifier").requires_grad_(False)
    weight, bias = (parameter.numpy() for parameter in model.classifier.parameters())
    scores = get_cells(run_model(model.base_model)) @ weight.T + bias
    version_1 = Backbone.find(f"object-bank:{tmp_path}")._replace(version=1)
    assert_close(describe_images([SQUARE], version_1)[0], scores - scores.mean(1, keepdims=True))


@pytest.mark.parametrize("architecture", ["vit", "resnet"])
def test_batch_size_and_n_jobs_do_not_change_descriptors(tmp_path, architecture):
    save_tiny(tmp_path, architecture)
    images = [SQUARE[shift:, : 224 - 9 * shift] for shift in range(11)]
    images[3] = np.zeros((50, 50))
    describe_batch = partial(describe_images, features=Backbone.find(tmp_path))
    sequential, threaded = (
        chain.from_iterable(parallel_map(describe_batch, [images[:6], images[6:]], n_jobs))
        for n_jobs in (1, 2)
    )
    for image, first, second in zip(images, sequential, threaded, strict=True):
        assert np.array_equal(first.descriptors, second.descriptors)
        (single,) = describe_batch([image])
        np.testing.assert_allclose(first.descriptors, single.descriptors, atol=0.01)


def test_forward_passes_overlap_only_on_the_cpu(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    save_tiny(tmp_path, "resnet")

    def have_overlapping_passes(timeout):
        network, barrier = open_network(tmp_path, False, 2, 32), threading.Barrier(2)

        def wait_for_other_thread(*_):
            with contextlib.suppress(threading.BrokenBarrierError):
                barrier.wait(timeout)

        network.body.register_forward_hook(wait_for_other_thread)
        list(parallel_map(network, [SQUARE[None, :32, :32]] * 2, n_jobs=2))
        return not barrier.broken

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    assert have_overlapping_passes(timeout=60)
    # A mock GPU, whose tensors stay on the CPU.
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: tensor)
    assert not have_overlapping_passes(timeout=0.3)


def test_size_and_aspect_are_not_features_and_empty_images_have_no_regions(tmp_path):
    save_tiny(tmp_path, "vit")
    noise = np.random.default_rng(0).random((3, 500))
    stretched = SQUARE.repeat(2, axis=0).repeat(5, axis=1)
    images = [np.full((80, 60, 3), [200, 10, 30], np.uint8), SQUARE, noise, stretched]
    blank, square, thin, wide = describe_images(images, tmp_path)
    assert blank.descriptors.shape == thin.descriptors.shape == (0, 24)
    assert np.array_equal(square.centres, wide.centres)
    assert square.image_shape == wide.image_shape
    assert (square.descriptors * wide.descriptors).sum(axis=1).mean() > 0.98


@pytest.mark.parametrize(
    ("features", "hint"),
    [("dinov", "mean dinov2"), ("Dense", "mean dense"), ("./a", "existing directory")],
)
def test_a_misspelt_name_is_rejected_with_a_hint(features, hint):
    assert is_backbone(features)
    assert not any(map(is_backbone, ("dense", "kadir-brady", "harris-laplace", None)))
    with pytest.raises(ValueError, match=hint):
        describe_images([SQUARE], features)


@pytest.mark.parametrize(
    ("architecture", "prefix", "cause"),
    [
        ("text", "", "as a backbone for images"),
        ("autoencoder", "", "output is random"),
        ("convnext", "object-bank:", "as an image classifier: it has no weights for classifier"),
        ("poolformer", "object-bank:", "as an image classifier: its logits depend on more"),
        ("dinov2-classifier", "object-bank:", "as an image classifier"),
    ],
)
def test_an_unsuitable_model_is_rejected(tmp_path, architecture, prefix, cause):
    save_tiny(tmp_path, architecture)
    with pytest.raises(ValueError, match=cause):
        Backbone.find(f"{prefix}{tmp_path}")


def test_a_directory_needs_complete_safetensors_and_a_processor(tmp_path):
    save_tiny(tmp_path, "resnet")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cannot use"):
        Backbone.find(tmp_path)
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"has no model\.safetensors"):
        Backbone.find(tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(ValueError, match="has no preprocessor_config"):
        Backbone.find(tmp_path)


def test_code_in_a_model_directory_is_never_run(tmp_path):
    save_tiny(tmp_path, "resnet")
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        '{"model_type": "custom", '
        '"auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}}'
    )
    with pytest.raises(ValueError, match="custom code"):
        Backbone.find(tmp_path)
    assert not (tmp_path / "executed").exists()


def test_relative_directories_among_parameters_are_resolved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net").mkdir()
    directories = {"features": "net", "voter__features": "object-bank:net"}
    others = {"a__features": "dinov2", "b__features": "dense", "c__features": "all", "name": "net"}
    assert resolve_directories(directories | others) == {
        "features": f"{tmp_path / 'net'}",
        "voter__features": f"object-bank:{tmp_path / 'net'}",
    }


def run_in_new_process(code):
    imports = "import sys; from shapemask.backbones import Backbone; "
    return subprocess.run([sys.executable, "-c", imports + code], capture_output=True, text=True)


def test_without_the_extra_the_error_names_the_install_command():
    process = run_in_new_process("sys.modules['torch'] = None; Backbone.find('dinov2')")
    assert process.stderr.splitlines()[-1] == (
        'ValueError: pretrained features need torch: run pip install ".[deep]" in a clone of dhdp'
    )


def test_loading_prints_nothing(tmp_path):
    save_tiny(tmp_path, "resnet")  # its unused head would be reported
    process = run_in_new_process(f"Backbone.find({str(tmp_path)!r})")
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_wide_descriptors_keep_their_principal_components():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(700, 600)) / np.arange(1, 601)).astype(np.float32)
    expected_variance = np.linalg.eigvalsh(np.cov(points.T, bias=True))[-16:].sum()
    assert fit_projection(points, 16)(points).var(axis=0).sum() == pytest.approx(
        expected_variance, rel=1e-3
    )
