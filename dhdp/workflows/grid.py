"""A grid of settings: one ordinary run directory for each, inside the comparison's directory."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from shapemask.runtime.parallel import map_concurrently

from ..storage.output_directory import (
    COMPARISON_FILES,
    OutputDirectory,
    open_output_directory,
)

MAX_SETTINGS = 200  # each evaluation holds a lock file open
_MAX_NAME_LENGTH = 120
_BARE_PARAMETERS = ("method", "model")  # their values need no name in a directory's name


class Setting(NamedTuple):
    """One point of a grid."""

    name: str  # of its run directory, such as "dish_damping=0.25" or "thesis-e1,n_words=300"
    values: dict[str, Any]


def expand_grid(grid: Mapping[str, Sequence[Any]]) -> list[Setting]:
    """Return every combination of the values in `grid`; the last parameter varies fastest."""
    for name, values in grid.items():
        if not values:
            raise ValueError(f"the grid must have at least one value of {name}; got none")
    if (count := math.prod(map(len, grid.values()))) > MAX_SETTINGS:
        raise ValueError(f"a grid may have at most {MAX_SETTINGS} settings; got {count}")
    for name, values in grid.items():
        for index, value in enumerate(values):
            # Some file systems ignore letter case.
            if any(
                value == other or str(value).lower() == str(other).lower()
                for other in values[:index]
            ):
                raise ValueError(f"the values of {name} must differ; got {value!r} twice")
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return [Setting(_format_directory_name(values), values) for values in points]


@contextmanager
def open_grid_directory(output_directory: Path) -> Iterator[OutputDirectory]:
    """Lock a grid's directory. Raise at once if its comparison could not be written there."""
    # The diagnostics import pandas on first use. scikit-learn looks for it in `sys.modules`, and
    # would fail on one setting's thread while another's is still importing it.
    import_module("pandas")
    with open_output_directory(output_directory) as directory:
        directory.check_run_type("comparison")
        directory.check_writable(COMPARISON_FILES)
        yield directory


def run_settings(
    function: Callable[[Setting, Path], object],
    settings: Sequence[Setting],
    output_directory: Path,
    n_jobs: int | None = -1,
) -> list[Path]:
    """Call `function` with each setting and its run directory, and return those directories.

    The calls run concurrently on this machine's threads, as in `map_concurrently`.
    """
    runs = [output_directory / setting.name for setting in settings]
    tasks = list(zip(settings, runs, strict=True))
    map_concurrently(lambda task: function(*task), tasks, n_jobs, "Settings")
    return runs


def _format_directory_name(values: dict[str, Any]) -> str:
    components = (
        f"{'' if name in _BARE_PARAMETERS else f'{name}='}{str(value).replace(', ', ',')}"
        for name, value in values.items()
    )
    name = quote(",".join(components), safe="=,+[]()", errors="surrogateescape")
    if len(name) > _MAX_NAME_LENGTH or name.endswith("."):  # Windows drops a final dot
        return f"{name[: _MAX_NAME_LENGTH - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name
