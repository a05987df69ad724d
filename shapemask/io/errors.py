"""Attribution of a reader's errors to the file that it was reading."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..runtime.validation import InputFileError


@contextmanager
def attribute_errors(
    path: object,
    prefix: str = "",
    error_type: type[Exception] | tuple[type[Exception], ...] = ValueError,
) -> Iterator[None]:
    """Convert an `error_type` raised in the block to an InputFileError, if `path` is a path."""
    try:
        yield
    except error_type as error:
        is_final = isinstance(error, InputFileError | MemoryError)
        if is_final or not isinstance(path, str | os.PathLike):
            raise
        raise InputFileError(path, f"{prefix}{error}".strip()) from None
