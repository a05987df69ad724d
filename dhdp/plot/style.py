"""Figure helpers that need no display and do not modify matplotlib's global state."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from ..storage.atomic import open_atomic
from ..storage.escaping import escape_control_characters

DPI = 200
# Type 42 embeds TrueType fonts; many journals refuse matplotlib's default, Type 3.
_FILE_SETTINGS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.hashsalt": "dhdp"}
_MAX_TICK_LABELS = 300
_TITLE_CHARACTERS_PER_INCH = 10


def create_figure(size: tuple[float, float]) -> Figure:
    """Return an empty figure with `size` as its width and height in inches."""
    return Figure(size, layout="constrained")


def create_axes(size: tuple[float, float] = (7, 4)) -> Axes:
    """Return the only axes of a new figure."""
    return hide_outer_spines(create_figure(size).add_subplot())


def hide_outer_spines(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def set_class_ticks(axis: Axis, classes: Iterable[object], **text_style: Any) -> None:
    """Label each integer position with its class, unless there are too many to read."""
    labels = list(map(format_label, classes))
    if len(labels) <= _MAX_TICK_LABELS:
        axis.set_ticks(range(len(labels)), labels, **text_style)


def estimate_axis_length(class_count: int, spacing: float) -> float:
    """Return the length in inches of an axis for `set_class_ticks`."""
    return spacing * class_count if class_count <= _MAX_TICK_LABELS else 10


def estimate_label_width(classes: Iterable[object]) -> float:
    """Return the approximate width in inches of the longest class name."""
    return 0.075 * max(len(format_label(name)) for name in classes)


def format_label(name: object, max_length: int = 48) -> str:
    """Return `name` shortened in the middle, with control characters and mathtext escaped."""
    text, half = escape_control_characters(str(name)), max_length // 2
    if len(text) > max_length:
        text = f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def save_figure(drawing: Axes | Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure, or the figure of an axes, in the format that the suffix of `path` names."""
    with open_atomic(path, "wb") as file:
        render_figure(drawing, file, format=Path(path).suffix[1:] or "png")


def render_figure(drawing: Axes | Figure, file: IO[bytes], **options: Any) -> None:
    """Write a figure, or the figure of an axes, to an open file."""
    figure: Any = drawing.figure
    with _ignore_missing_glyphs(), rc_context(_FILE_SETTINGS):
        figure.savefig(file, dpi=DPI, **options)


def finish_layout(drawing: Axes | Figure, title: str) -> None:
    """Add a title and freeze the layout. Otherwise each file that is saved draws it twice."""
    figure: Any = drawing.figure
    figure.suptitle(format_label(title, round(_TITLE_CHARACTERS_PER_INCH * figure.get_figwidth())))
    figure.set_dpi(DPI)
    with _ignore_missing_glyphs():
        figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)


@contextmanager
def _ignore_missing_glyphs() -> Iterator[None]:
    """Missing glyphs are drawn as boxes, and matplotlib would warn once for each."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield
