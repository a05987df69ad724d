"""Small networks with random weights, saved in the layout of the hub's models."""

import json

import pytest

MEAN, DEVIATION = [0.3, 0.5, 0.7], [0.2, 0.4, 0.3]
_TRANSFORMER = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
_SMALL_MLP = _TRANSFORMER | {"intermediate_size": 32}
_STAGES = {"hidden_sizes": [16, 24, 32], "depths": [1, 1, 1]}
_CLASSES = {"num_labels": 7}
_SWIN = {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}
_MOBILEVIT = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8, 8, 8, 8, 8, 8, 24]}
_EFFICIENTNET = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
ARCHITECTURES = {
    "vit": ("ViTForImageClassification", _TRANSFORMER | _CLASSES | {"image_size": 64}),
    "registers": ("Dinov2WithRegistersModel", _TRANSFORMER | {"patch_size": 28}),
    "dinov2-classifier": ("Dinov2ForImageClassification", _TRANSFORMER | _CLASSES),
    "dinov3": ("DINOv3ViTModel", _SMALL_MLP | {"num_register_tokens": 4}),
    "beit": ("BeitForImageClassification", _SMALL_MLP | _CLASSES),
    "swin-384": (
        "SwinForImageClassification",
        _SWIN | _CLASSES | {"image_size": 384, "window_size": 12},
    ),
    "clip": ("CLIPModel", {"text_config": _SMALL_MLP, "vision_config": _SMALL_MLP}),
    "resnet": ("ResNetForImageClassification", _STAGES | _CLASSES | {"embedding_size": 8}),
    "convnext": ("ConvNextModel", _STAGES | {"num_stages": 3}),
    "convnext-classifier": (
        "ConvNextForImageClassification",
        _STAGES | _CLASSES | {"num_stages": 3},
    ),
    "poolformer": (
        "PoolFormerForImageClassification",
        _STAGES | _CLASSES | {"num_encoder_blocks": 3},
    ),
    "mobilevit": ("MobileViTForImageClassification", _MOBILEVIT | _CLASSES),
    "efficientnet": ("EfficientNetForImageClassification", _EFFICIENTNET | _CLASSES),
    "autoencoder": ("ViTMAEModel", _TRANSFORMER),
    "text": ("BertModel", _TRANSFORMER | {"vocab_size": 10}),
}
_PROCESSOR_SETTINGS = {
    "registers": {"image_processor_type": "BitImageProcessor"},
    "text": {"image_processor_type": "ViTImageProcessor"},
    "efficientnet": {"rescale_offset": True, "rescale_factor": 1 / 127.5},
}


def save_tiny(directory, architecture, seed=0):
    """Write a model to `directory` and return it. Without the `deep` extra, skip the test."""
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    class_name, settings = ARCHITECTURES[architecture]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(seed)
    model = model_class(model_class.config_class(**settings)).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm):  # so that omitting one changes the output
            torch.nn.init.normal_(module.weight, 1, 0.5)
            torch.nn.init.normal_(module.bias, 0, 0.2)
        if architecture in ("efficientnet", "mobilevit"):  # by default, their activations vanish
            if isinstance(module, torch.nn.BatchNorm2d):
                module.reset_parameters()
            if isinstance(module, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(module.weight)
    model.save_pretrained(directory)
    processor = {"image_mean": MEAN, "image_std": DEVIATION}
    processor |= _PROCESSOR_SETTINGS.get(architecture, {})
    (directory / "preprocessor_config.json").write_text(json.dumps(processor))
    return model
