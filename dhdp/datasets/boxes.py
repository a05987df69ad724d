"""Tables of bounding boxes."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from shapemask.io.drawing import Box
from shapemask.io.errors import attribute_errors
from shapemask.io.labels import normalise_label

from .tables import Table, format_cells, read_table

# The accepted names of each column, in lower case without punctuation
_BOX_COLUMNS = (("path", "filename", "file", "image"), ("xmin",), ("ymin",), ("xmax",), ("ymax",))
_LABEL_COLUMNS = ("class", "label", "category", "name")


class BoxRow(NamedTuple):
    line_number: int
    reference: str  # the image's path, as written
    box: Box
    label: str  # empty unless it was requested
    image_shape: tuple[int, int] | None  # the height and width that the row declares


def read_box_table(path: Path, with_labels: bool = False) -> list[BoxRow]:
    """Read the rows below the header, which may have title rows above it."""
    table = read_table(path)
    with attribute_errors(path):
        header, body = _find_header(table)
        columns = _find_columns(header, _BOX_COLUMNS + (_LABEL_COLUMNS,) * with_labels)
        rows = []
        for line_number, row in zip(body.line_numbers, body.cells, strict=True):
            cells = row[columns]
            try:
                box = Box(*(float(text.replace(",", ".")) for text in cells[1:5]))
            except ValueError:
                box = None
            if not (box and cells[0] and all(map(math.isfinite, box))):
                raise ValueError(
                    f"line {line_number} must have a path and four numbers; "
                    f"got {format_cells(cells)}"
                )
            label = normalise_label(cells[5]) if with_labels else ""
            shape = _parse_image_shape(dict(zip(header, row, strict=True)), box)
            rows.append(BoxRow(int(line_number), cells[0], box, label, shape))
        _check_decimal_marks(body, columns[1:5])
        values = [value for row in rows for value in row.box]
        if values and max(values) <= 1 and any(value % 1 for value in values):
            raise ValueError("its boxes are fractions of the image; give them in pixels")
    return rows


def _find_header(table: Table) -> tuple[list[str], Table]:
    """Return the normalised column names, and the rows below them."""
    for row_index, cells in enumerate(table.cells):
        header = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
        if all(set(aliases) & set(header) for aliases in _BOX_COLUMNS):
            return header, table.split_header(row_index)[1]
    raise ValueError(f"no header line with the columns path,{','.join(Box._fields)}")


def _find_columns(header: list[str], columns: tuple[tuple[str, ...], ...]) -> list[int]:
    names = [next((name for name in aliases if name in header), "") for aliases in columns]
    if not all(names):
        raise ValueError(f"--object-labels needs a column named {' or '.join(_LABEL_COLUMNS)}")
    if repeated := [name for name in names if header.count(name) > 1]:
        raise ValueError(f"the header has several columns named {repeated[0]}")
    return list(map(header.index, names))


def _parse_image_shape(cells: dict[str, str], box: Box) -> tuple[int, int] | None:
    """Return a row's `height` and `width`, unless they are missing or those of its box."""
    texts = cells.get("height", ""), cells.get("width", "")
    if not all(re.fullmatch(r"[1-9]\d{0,8}", text) for text in texts):
        return None
    height, width = map(int, texts)
    distance = math.dist((height, width), (box.y_max - box.y_min, box.x_max - box.x_min))
    return (height, width) if distance > 2 else None


def _check_decimal_marks(body: Table, columns: list[int]) -> None:
    """Refuse 1,250 unless another value shows that its mark is a decimal one."""
    by_mark = defaultdict(list)
    for line_number, cells in zip(body.line_numbers, body.cells[:, columns], strict=True):
        for text in cells:
            by_mark[text.strip("0123456789")].append((line_number, text))
    for mark in ",." if body.separator == ";" else ",":
        entries = by_mark[mark]
        if entries and all(re.fullmatch(r"[1-9]\d?.\d{3}", text) for _, text in entries):
            line_number, text = entries[0]
            raise ValueError(
                f"line {line_number}: {text} could be thousands or a decimal; use integers"
            )
