"""Checks of parameters and of loaded arrays. Kernels check no bounds, so their callers must."""

import copy
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

type RandomStateLike = int | np.random.RandomState | np.random.Generator | None

_INT64_MAX = 2**63 - 1


class InputFileError(ValueError):
    """An input file cannot be used. Callers read `path` to continue with the other files."""

    def __init__(self, path: str | os.PathLike[str], reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{os.fspath(self.path)}: {self.reason}"


def check_number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    integer: bool = False,
    optional: bool = False,
) -> None:
    """Raise a ValueError unless `value` is finite and in [low, high], or None and `optional`.

    An integer must fit in int64. A boolean is valid only if `low` is 0, where it means on or off.
    """
    if value is None and optional:
        return
    is_integer = isinstance(value, int | np.integer)
    is_number = is_integer or (not integer and isinstance(value, float | np.floating))
    number = value if is_number and not (isinstance(value, bool) and low != 0) else math.nan
    if not (low <= number <= high and abs(number) != math.inf):
        expected = "an integer" if integer else "a finite number"
        if high != math.inf:
            expected += f" from {low:g} to {high:g}"
        elif low != -math.inf:
            expected += f" of at least {low:g}"
        raise ValueError(f"{_quote_name(name)} must be {expected}; got {value!r}")
    if is_integer and abs(number) > _INT64_MAX:
        raise ValueError(f"{_quote_name(name)} must fit in a 64-bit integer; got {value!r}")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise a ValueError unless `value` is one of `choices`."""
    # With an array or pandas.NA, `==` does not return a boolean.
    comparisons = () if isinstance(value, np.ndarray) else (value == choice for choice in choices)
    if not any(equal is True or equal is np.True_ for equal in comparisons):
        expected = ", ".join(map(str, choices))
        raise ValueError(f"{_quote_name(name)} must be one of {expected}; got {value!r}")


def check_jobs(n_jobs: Any) -> None:
    """Raise a ValueError unless `n_jobs` is a non-zero integer or None."""
    check_number("n_jobs", n_jobs, integer=True, optional=True)
    if n_jobs == 0:
        raise ValueError("`n_jobs` must be a thread count, or -1 for all cores; got 0")


def check_random_state(random_state: Any) -> None:
    """Raise a ValueError unless `resolve_seed` accepts `random_state`."""
    is_seed = isinstance(random_state, int | np.integer) and not isinstance(random_state, bool)
    if not (random_state is None or _is_generator(random_state) or (is_seed and random_state >= 0)):
        raise ValueError(
            "`random_state` must be a non-negative integer, a RandomState, a Generator or None; "
            f"got {random_state!r}"
        )


def resolve_seed(random_state: RandomStateLike) -> int:
    """Return an integer seed: `random_state` itself, or a draw from it or from system entropy.

    As in scikit-learn, each call advances a RandomState or a Generator.
    """
    check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(_INT64_MAX))


def freeze_random_state(value: Any) -> Any:
    """Replace a RandomState or Generator by its next seed, without advancing it.

    Any other `value` is returned unchanged. Saved files and fingerprints hold the result.
    """
    return resolve_seed(copy.deepcopy(value)) if _is_generator(value) else value


def check_array(
    name: str, array: Any, shape: tuple[int | None, ...], *, below: int | None = None
) -> None:
    """Raise a ValueError unless `array` is finite and has `shape`, where None is any length.

    With `below`, it must contain indices from 0 to `below` - 1.
    """
    name = _quote_name(name)
    dtype_codes, expected = ("biuf", "a numeric") if below is None else ("iu", "an integer")
    if not (isinstance(array, np.ndarray) and array.dtype.kind in dtype_codes):
        actual = f"dtype {array.dtype}" if isinstance(array, np.ndarray) else type(array).__name__
        raise ValueError(f"{name} must be {expected} array; got {actual}")
    if array.ndim != len(shape) or any(
        length not in (None, array.shape[axis]) for axis, length in enumerate(shape)
    ):
        expected = str(shape).replace("None", "any")
        raise ValueError(f"{name} must have shape {expected}; got {array.shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; got NaN or infinity")
    if below is not None and array.size and not (array.min() >= 0 and array.max() < below):
        raise ValueError(
            f"{name} must have values from 0 to {below - 1}; got {array.min()} to {array.max()}"
        )


def check_sparse(matrix: Any) -> None:
    """Raise a ValueError if a compressed sparse matrix has out-of-bounds indices."""
    if hasattr(matrix, "indptr"):
        # SciPy's check misses these two cases, and its routines then read out of bounds.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any() or 0 in matrix.data.shape[1:]:
            raise ValueError("a sparse matrix is damaged: `indptr` decreases or a block is empty")
        matrix.check_format()


def as_image_list(images: Any) -> list[Any]:
    """Return a collection of images or masks as a list, with each file name as a `Path`.

    A pandas Series or one-column DataFrame is read by position. A single image is an error.
    """
    shape: Any = getattr(images, "shape", ())
    if hasattr(images, "columns"):
        if shape[1] != 1:
            raise ValueError(f"a table of images must have 1 column; got {shape[1]}")
        images = np.asarray(images)[:, 0]
    elif isinstance(images, str | os.PathLike):
        raise ValueError(f"expected a list of images; got the single path {os.fspath(images)!r}")
    elif len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4)):
        raise ValueError(f"expected a list of images; got a single image of shape {shape}")
    return [Path(image) if isinstance(image, str | os.PathLike) else image for image in images]


def _is_generator(value: Any) -> bool:
    return isinstance(value, np.random.RandomState | np.random.Generator)


def _quote_name(name: str) -> str:
    return f"`{name}`" if name.isidentifier() else name
