"""Parameters that accept one value or a sequence of values."""

from typing import Any

import numpy as np

from shapemask.runtime.validation import check_number

_MAX_LENGTH = 100


def as_tuple(name: str, value: Any) -> tuple[Any, ...]:
    """Return the parameter `name` as a non-empty tuple of Python values."""
    values = value if isinstance(value, range | list | tuple) else np.ravel(value).tolist()
    check_number(f"the length of `{name}`", len(values), 1, _MAX_LENGTH, integer=True)
    return tuple(item.item() if isinstance(item, np.generic) else item for item in values)
