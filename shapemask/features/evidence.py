"""The warning for an image that has no regions."""

import os

from ..runtime.worker_context import emit_warning
from .cache import CachedImage


class NoEvidenceWarning(UserWarning):
    """An image gave no usable regions, so its prediction is the class prior."""


def get_path(source: object) -> str | os.PathLike[str] | None:
    """Return an image's path, or None if it was given in another form."""
    source = source.source if isinstance(source, CachedImage) else source
    return source if isinstance(source, str | os.PathLike) else None


def get_image_name(source: object, index: int) -> str:
    """Return an image's path if it has one, and otherwise its index in the input."""
    return os.fspath(get_path(source) or f"image {index}")


def warn_no_evidence(source: object, index: int) -> None:
    name = get_image_name(source, index)
    message = f"{name}: no regions found (blank or too small), so its score is the class prior"
    emit_warning(NoEvidenceWarning(message), stacklevel=3)
