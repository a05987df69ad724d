"""A small synthetic sample: drawn objects with exact masks, over scikit-image's photographs."""

from pathlib import Path

import numpy as np
lazy import cv2
lazy from PIL import Image
lazy from skimage import data

from shapemask.io.images import as_image, resize_image

SHAPE = (150, 200)
# Only these ship inside scikit-image's wheel; its other images are downloaded.
_CLUTTER = ("astronaut", "chelsea", "coffee", "rocket", "grass", "brick")
_OVERSAMPLING = 2

# Each class: whether the point at radius r and angle a is inside, and its texture at u, v.
_CLASSES = {
    "chequered-cross": (
        lambda r, a: r * np.minimum(abs(np.cos(a)), abs(np.sin(a))) < 0.42,
        lambda u, v: np.sin(11 * u) * np.sin(11 * v) > 0,
    ),
    "ringed-disc": (lambda r, a: r < 0.9, lambda u, v: np.sin(24 * np.hypot(u, v)) > 0),
    "spotted-flower": (
        lambda r, a: r < 0.8 + 0.2 * np.cos(5 * a),
        lambda u, v: np.cos(20 * u) + np.cos(20 * v) > 0.7,
    ),
    "striped-diamond": (
        lambda r, a: r * (abs(np.cos(a)) + abs(np.sin(a))) < 1.05,
        lambda u, v: np.sin(16 * (u + v)) > 0,
    ),
}


def write_synthetic_sample(
    output_directory: Path, n_per_class: int = 30, random_state: int = 0
) -> tuple[Path, Path]:
    """Draw the sample under `output_directory`, and return its image and mask directories."""
    rng = np.random.default_rng(random_state)
    photographs = [as_image(getattr(data, name)()) for name in _CLUTTER]
    images, masks = Path(output_directory, "synthetic"), Path(output_directory, "synthetic-masks")
    for name in _CLASSES:
        for root in (images, masks):
            (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(n_per_class):
            image, mask = _draw_example(name, photographs[rng.integers(len(photographs))], rng)
            Image.fromarray(image).save(images / name / f"{index:03}.jpg", quality=92)
            Image.fromarray(mask).save(masks / name / f"{index:03}.png")
    return images, masks


def _draw_example(
    name: str, photograph: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    size = np.array(SHAPE)
    crop = (size * rng.uniform(0.5, 1) * (photograph.shape[:2] / size).min()).astype(int)
    top, left = rng.integers(0, photograph.shape[:2] - crop + 1)
    clutter = resize_image(photograph[top : top + crop[0], left : left + crop[1]], SHAPE)

    radius = rng.uniform(0.28, 0.45) * size.min()
    centre_y, centre_x = rng.uniform(radius, size - radius)
    y, x = np.indices(_OVERSAMPLING * size, np.float32) / _OVERSAMPLING
    offset = (x - centre_x + 1j * (y - centre_y)) / radius * np.exp(1j * rng.normal(0, 0.1))
    is_inside, texture = _CLASSES[name]
    inside = is_inside(abs(offset), np.angle(offset)) & (abs(offset) < 1)
    mask = resize_image(inside.astype(np.float32), SHAPE) >= 0.5
    intensity = resize_image(texture(offset.real, offset.imag).astype(np.float32), SHAPE)[..., None]

    # Colours are random, so that only shape and texture identify the class.
    dark, light = rng.uniform(10, 110, 3), rng.uniform(140, 245, 3)
    image = np.where(mask[..., None], dark + intensity * (light - dark), clutter)
    image = cv2.GaussianBlur(image, (3, 3), 0.6) + rng.normal(0, 4, image.shape)
    return image.clip(0, 255).astype(np.uint8), mask
