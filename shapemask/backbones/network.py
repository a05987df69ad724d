"""The forward pass of a pretrained network. It is imported only when one is loaded."""

import inspect
import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub.utils import logging as hub_logging
from transformers.utils import logging

from .class_responses import ClassResponses, split_tokens
from .model_files import PREPROCESSOR_FILE

_LOAD_OPTIONS: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_gpu_lock = threading.Lock()  # Apple's GPU backend aborts on calls from two threads at once


@contextmanager
def silence_libraries() -> Iterator[None]:
    """Disable the log messages and progress bars of transformers and the hub client."""
    with ExitStack() as stack:
        for library in (logging, hub_logging):
            stack.callback(library.set_verbosity, library.get_verbosity())
            library.set_verbosity(library.CRITICAL)
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


def open_network(directory: Path, head: bool, version: int, input_size: int) -> Network:
    """Load a network for `input_size` pixels or, if it rejects that size, for its training size."""
    try:
        return Network(directory, head, version, input_size)
    except RuntimeError, ValueError:
        config = transformers.AutoConfig.from_pretrained(directory, **_LOAD_OPTIONS)
        if getattr(config, "image_size", input_size) == input_size:
            raise
        # A new instance, because a failed forward pass changes Swin's window sizes.
        return Network(directory, head, version, config.image_size)


class Network:
    """A vision transformer or convolutional network, as a function from images to feature maps.

    `head` and `version` are those of `Backbone`. The constructor runs the network on a random
    image, and raises an exception if it is unusable.
    """

    def __init__(self, directory: Path, head: bool, version: int, input_size: int) -> None:
        model = _load_model(directory, head)
        self.input_size = input_size
        self.processor = _load_processor(directory, model.config, version)
        self.device = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
        )
        self.lock = nullcontext() if self.device == "cpu" else _gpu_lock
        # With native instructions, bfloat16 is about three times as fast as float32.
        self.bfloat16 = self.device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        # CLIP also has a text encoder. DINOv3's `base_model` lacks its embeddings.
        self.body = getattr(model, "vision_model", model.base_model if head else model)
        resizable = "interpolate_pos_encoding" in inspect.signature(self.body.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}
        self.head = ClassResponses(model.classifier) if head else None

        probe = np.random.default_rng(0).integers(256, size=(1, input_size, input_size, 3))
        probe = probe.astype(np.uint8)
        with self.lock:
            model.to(self.device, memory_format=torch.channels_last)
            if self.head and version > 1:
                with torch.inference_mode():
                    pixels = self._normalize_images(probe).to(self.device)
                    logits = model(pixel_values=pixels, **self.options).logits
                    self.head.match_logits(self.body, self._compute_tokens(pixels), logits)
        first, second = self(probe)[0], self(probe)[0]
        if not np.allclose(first, second, atol=0.01 * np.abs(first).max()):
            raise ValueError("its output is random, as a masked autoencoder's is")
        self.cell_count, self.channel_count = first[0].shape

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Run the network on (images, input_size, input_size, 3) uint8 RGB.

        Return (images, cells, channels) float32 maps in row-major order, and the
        (images, 1, channels) class tokens or None.
        """
        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)  # callers run threads, and the order of summation is fixed
            pixels = self._normalize_images(images)
            with (
                self.lock,
                torch.inference_mode(),
                torch.autocast("cpu", torch.bfloat16, enabled=bool(self.bfloat16)),
            ):
                tokens = self._compute_tokens(pixels.to(self.device))
                tokens = self.head.compute_responses(tokens) if self.head else tokens
                output = tokens.float().contiguous().cpu().numpy()
        return split_tokens(output)

    def _normalize_images(self, images: np.ndarray) -> torch.Tensor:
        pixels = self.processor(
            list(images), do_resize=False, do_center_crop=False, return_tensors="pt"
        )["pixel_values"]
        return pixels.to(torch.float32, memory_format=torch.channels_last)

    def _compute_tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        tokens = self.body(pixel_values=pixels, **self.options).last_hidden_state
        return tokens.flatten(2).transpose(1, 2) if tokens.ndim == 4 else tokens


def _load_model(directory: Path, head: bool) -> Any:
    model_class = transformers.AutoModelForImageClassification if head else transformers.AutoModel
    model, report = model_class.from_pretrained(
        directory,
        use_safetensors=True,
        output_loading_info=True,
        dtype=torch.float32,
        **_LOAD_OPTIONS,
    )
    # The library initializes missing weights randomly. Only a classifier reads a pooler's output.
    if missing := sorted(key for key in report["missing_keys"] if head or "pooler" not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return model.eval()


def _load_processor(directory: Path, config: Any, version: int) -> Any:
    path = directory / PREPROCESSOR_FILE
    if version == 1:
        settings = json.loads(path.read_bytes())
        processor = transformers.ViTImageProcessorPil(
            do_rescale=bool(settings.get("do_rescale", True)),
            do_normalize=bool(settings.get("do_normalize", True)),
            image_mean=settings.get("image_mean"),
            image_std=settings.get("image_std"),
            rescale_factor=settings.get("rescale_factor", 1 / 255),
        )
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(
            path if path.is_file() else directory, config=config, backend="pil", **_LOAD_OPTIONS
        )
    if getattr(processor, "rescale_factor", None):
        # The pixels are then exactly those of float32 arithmetic, on which saved models depend.
        processor.rescale_factor = float(np.float32(processor.rescale_factor))
    return processor
