"""Reading images as a viewer shows them, and resizing them."""

import io
import math
import os
from collections.abc import Callable
from functools import lru_cache

import numpy as np
lazy import cv2
lazy from PIL import Image, ImageCms

from .decoding import MAX_PIXELS, read_file_shape, read_raster
from .errors import attribute_errors

MAX_WORKING_SIDE = 2048
MIN_SIDE = 8  # a smaller image has no regions and is never enlarged
_OVERSHOOT = 0.1  # the fraction of its range by which a filtered image may leave that range

type ImageSource = str | os.PathLike[str] | np.ndarray
type Zoom = Callable[[int, int], float]
"""The factor by which to scale an image of a given height and width."""


def zoom_to_longest_side(limit: int) -> Zoom:
    """Shrink an image whose longest side exceeds `limit`; never enlarge one."""
    return lambda height, width: min(1.0, limit / max(height, width))


def zoom_to_height(pixels: int) -> Zoom:
    """Scale every image to one height."""
    return lambda height, width: pixels / height


def zoom_to_area(side: int) -> Zoom:
    """Scale every image to the area of a square of this side."""
    return lambda height, width: side / math.sqrt(height * width)


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Read an image file as upright (height, width, 3) uint8 RGB.

    A colour profile is converted to sRGB, and transparent pixels are composited on white. A
    damaged file, or one of more than `MAX_PIXELS`, raises an InputFileError.
    """
    return as_image(path)


def as_image(source: ImageSource, zoom: Zoom | None = None) -> np.ndarray:
    """Return a file or an array as uint8 RGB, scaled by `zoom` if one is given."""
    if not isinstance(source, str | os.PathLike):
        pixels = _convert_to_rgb(np.asarray(source))
        return resize_image(pixels, _scale_shape(pixels.shape, zoom))
    raster = read_raster(source, lambda shape: 2 * max(_scale_shape(shape, zoom)))
    shape = _scale_shape(raster.shape, zoom)
    transform = _build_srgb_transform(raster.icc_profile, raster.mode)
    with attribute_errors(source, "cannot read the image: "):
        pixels = scale_to_8_bits(raster.samples, raster.bit_depth)
    if raster.is_inverted:
        pixels = np.dstack([255 - pixels[..., :3], pixels[..., 3:]])
    if raster.mode != "CMYK":
        pixels = _convert_to_rgb(pixels)
    elif not transform:
        pixels = np.array(Image.fromarray(pixels, "CMYK").convert("RGB"))
    pixels = resize_image(pixels, shape)  # first, so the transform runs on fewer pixels
    if not transform:
        return pixels
    stored = Image.fromarray(pixels, "CMYK" if raster.mode == "CMYK" else "RGB")
    return np.array(transform.apply(stored.convert(raster.mode)))


def read_image_shape(source: ImageSource) -> tuple[int, int]:
    """Return the upright height and width."""
    if isinstance(source, str | os.PathLike):
        return read_file_shape(source)
    return _scale_shape(np.shape(source), None)


def as_grey(image: np.ndarray) -> np.ndarray:
    """Return a grey or colour array as (height, width) uint8."""
    image = np.asarray(image)
    if image.ndim == 2 and image.dtype == np.uint8:
        return np.ascontiguousarray(image)
    return cv2.cvtColor(_convert_to_rgb(image), cv2.COLOR_RGB2GRAY)


def resize_image(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample to `shape`, without aliasing."""
    if image.shape[:2] == tuple(shape[:2]):
        return image
    method = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method)


def scale_to_8_bits(samples: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """Return grey, RGB or RGBA samples as (height, width, channels) uint8.

    Unless `bit_depth` is given and holds the samples, it is the smallest even one that does.
    """
    samples = np.atleast_3d(samples)
    if samples.dtype == np.uint8:
        return samples
    colour = _scale_samples(samples[..., :3], bit_depth)
    if samples.shape[2] < 4:
        return colour
    # Alpha may fill the container when the colour does not.
    return np.dstack([colour, _scale_samples(samples, bit_depth)[..., 3]])


def _scale_samples(samples: np.ndarray, bit_depth: int | None) -> np.ndarray:
    low, high = float(samples.min()), float(samples.max())
    if not math.isfinite(high - low):
        raise ValueError(f"pixel values must be finite; got {low} to {high}")
    if low < -_OVERSHOOT * high:  # signed data has no fixed black level
        return np.rint((samples.astype(float) - low) / (high - low or 1) * 255).astype(np.uint8)
    is_integer = samples.dtype.kind in "iu"
    if not is_integer and high < 2:  # an image on the 0 to 255 scale has a higher maximum
        return np.rint(samples.clip(0, 1) * 255.0).astype(np.uint8)
    used_bits = int(high if is_integer else high / (1 + _OVERSHOOT)).bit_length()
    if not bit_depth or bit_depth < used_bits:
        bit_depth = max(8, used_bits + used_bits % 2)
    if is_integer:
        return (np.maximum(samples, 0) >> max(0, bit_depth - 8)).astype(np.uint8)
    return np.rint(samples.astype(float) * (255 / (2**bit_depth - 1))).clip(0, 255).astype(np.uint8)


@lru_cache(16)
def _build_srgb_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return an ICC profile's transform to sRGB, or None if it is the identity."""
    if not isinstance(profile, bytes):
        return None
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:  # viewers also ignore a damaged or mismatched profile
        return None
    # Variants of the sRGB profile differ only by rounding.
    probe = Image.fromarray(np.indices((6, 6, 6), np.uint8).T.reshape(-1, 6, 3) * 51).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


def _scale_shape(shape: tuple[int, ...], zoom: Zoom | None) -> tuple[int, int]:
    height, width = shape[:2]
    if zoom is None:
        return height, width
    # The cap keeps a very thin image from being stretched without bound.
    max_factor = MAX_WORKING_SIDE / max(height, width) if min(height, width) >= MIN_SIDE else 1
    factor = min(zoom(height, width), max(1.0, max_factor))
    return max(1, round(height * factor)), max(1, round(width * factor))


def _convert_to_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise ValueError(f"image must be a grey, RGB or RGBA array; got shape {pixels.shape}")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise ValueError(f"image must have at most {MAX_PIXELS:,} pixels; got shape {pixels.shape}")
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"pixel values must be numbers; got dtype {pixels.dtype}")
    if pixels.dtype.kind == "f" and pixels.min() < -_OVERSHOOT * pixels.max():
        raise ValueError(
            f"pixel values must not be negative; got {pixels.min()} to {pixels.max()}, "
            "as if the image were normalised for a network"
        )
    pixels = scale_to_8_bits(pixels)
    if pixels.shape[2] == 4:
        opacity = cv2.cvtColor(np.ascontiguousarray(pixels[..., 3]), cv2.COLOR_GRAY2RGB)
        inverted = 255 - cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGBA2RGB)
        pixels = 255 - cv2.multiply(inverted, opacity, scale=1 / 255)  # composite on white
    if pixels.shape[2] == 1:
        return cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_GRAY2RGB)
    return np.require(pixels, requirements=["C", "W"])
