"""Delimited text files as cells: the one reader behind corpora, lists and box files."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from .text import get_suffix, open_text

type Column = str | int

MAX_COLUMNS = 1_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
TEXT_HEADERS = {"text", "texts", "body", "content", "document", "documents", "abstract", "review"}
TEXT_HEADERS |= {"comment", "description", "message", "response", "sentence", "tweet"}
LABEL_HEADERS = {"label", "labels", "class", "classes", "category", "target", "topic"}

_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS = 50
_SAMPLE_CHARACTERS = 2**20
_MAX_CELLS_PER_CHARACTER = 100
_DOUBLED_QUOTES, _ESCAPED_QUOTES = r'(?:[^"]++|"")*+', r'(?:[^"\\]++|\\"|\\)*+'


class Table(NamedTuple):
    """The rows of a file that are not blank."""

    cells: np.ndarray  # (rows, columns) stripped strings, empty past the end of a short row
    line_numbers: np.ndarray  # (rows,) the line on which each row starts
    field_counts: np.ndarray  # (rows,) before padding
    separator: str

    def select_rows(self, rows: Any) -> Table:
        arrays = self.cells[rows], self.line_numbers[rows], self.field_counts[rows]
        return Table(*arrays, self.separator)

    def split_header(self, row_index: int) -> tuple[list[str], Table]:
        """Return the names in a header row, and the rows below it."""
        body = self.select_rows(slice(row_index + 1, None))
        header = self.cells[row_index]
        # Concatenated exports repeat their header.
        is_repeat = (body.cells == header).all(axis=1)
        if is_repeat.any() and header.size > 1 and not "".join(header).isdecimal():
            body = body.select_rows(~is_repeat)
        body.check_width(self.field_counts[row_index])
        return [unicodedata.normalize("NFC", name) for name in header], body

    def check_width(self, column_count: int) -> None:
        """Raise a ValueError if a row has a value past `column_count` columns."""
        if (is_long := (self.cells[:, column_count:] != "").any(axis=1)).any():
            row = is_long.argmax()
            raise ValueError(
                f"line {self.line_numbers[row]} must have {column_count} cells; got "
                f"{self.field_counts[row]}. Put quotes around cells that contain {self.separator!r}"
            )


def read_table(path: Path, prefer_tabs: bool = False) -> Table:
    """Read a delimited file as strings. Title rows and the header stay among the rows.

    With `prefer_tabs`, or in a ``.tsv`` file, the separator is detected only if there is no tab.
    """
    with open_text(path) as file:
        text = file.read().removesuffix("\n")
        if not text or text.isspace():
            raise ValueError("the file is empty")
        if prefer_tabs or get_suffix(path) in (".tsv", ".tab"):
            separator = "\t" if "\t" in text else _detect_separator(text, allow_spaces=False)
        else:
            separator = _detect_separator(text, allow_spaces=get_suffix(path) != ".csv")
        options, outline = _choose_quoting(text, separator)
        field_counts = np.array([_count_fields(row, separator) for row in outline])
        line_counts = np.array([row.count("\r") + 1 for row in outline])
        width = field_counts.max()
        if width > MAX_COLUMNS or width * len(outline) > _MAX_CELLS_PER_CHARACTER * len(text):
            raise ValueError(
                f"a row of {width:,} cells is over the limit of {MAX_COLUMNS:,}, or far longer "
                "than the other rows"
            )
        # pandas takes the table's width from its first row.
        widest_row = separator.join("x" * width)
        frame = pd.read_csv(
            io.BytesIO(f"{widest_row}\n{text}\n".encode()),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **options,
        )
    cells = np.frompyfunc(str.strip, 1, 1)(frame.to_numpy()[1:])
    table = Table(cells, line_counts.cumsum() - line_counts + 1, field_counts, separator)
    table = table.select_rows((cells != "").any(axis=1))
    if _has_row_names(table, text):
        table.cells[0] = np.roll(table.cells[0], 1)
        table.field_counts[0] += 1
    return table


def _detect_separator(text: str, allow_spaces: bool) -> str:
    """Return the separator that gives the first rows of `text` the most consistent width."""
    # The sample may end inside a quoted cell.
    sample = text[:_SAMPLE_CHARACTERS] + '"' * (len(text) > _SAMPLE_CHARACTERS)
    if sample.lstrip().partition("\n")[0].strip('" ').casefold() in TEXT_HEADERS:
        return _NO_SEPARATOR
    scores: dict[str, tuple[float, ...]] = {}
    for separator in _SEPARATORS + " " * allow_spaces:
        outline = _outline_rows(sample, separator, _DOUBLED_QUOTES)
        if '\\"' in sample and any(_find_unmatched_quote(row, separator) for row in outline[:-1]):
            outline = _outline_rows(sample, separator, _ESCAPED_QUOTES)
        rows = list(islice(filter(str.strip, outline), _SAMPLE_ROWS))
        widths = [width for row in rows if (width := _count_fields(row, separator)) > 1]
        if not widths:
            continue
        width, row_count = Counter(widths).most_common(1)[0]
        if separator == " ":
            is_delimited = not scores and row_count >= len(rows) - 1
        else:
            # In prose, a space follows a comma.
            spaced_count = sum(row.count(f"{separator} ") for row in rows)
            is_prose = separator != "\t" and spaced_count > 0.8 * (sum(widths) - len(widths))
            is_delimited = row_count == len(rows) or (2 * len(widths) >= len(rows) and not is_prose)
        if is_delimited:
            # Cutting a quoted cell in two leaves a quote at the edge of a field.
            cuts_quotes = any(_find_unmatched_quote(row, separator) for row in rows[:-1] or rows)
            scores[separator] = row_count / len(rows), not cuts_quotes, separator == "\t", width
    return max(scores, key=scores.__getitem__, default=_NO_SEPARATOR)


def find_column(header: Sequence[str] | None, column_count: int, column: Column) -> int:
    """Return the index of a column, given by its name in `header` or by its number from 1."""
    if header is not None and (indices := match_name(header, column)):
        if len(indices) > 1:
            raise ValueError(f"the header must name column {column!r} once; got {len(indices)}")
        return indices[0]
    if not is_column_number(column):
        raise ValueError(f"there is no column {column!r}; got {format_cells(header or [])}")
    if not 1 <= int(column) <= column_count:
        raise ValueError(f"a column number must be from 1 to {column_count}; got {column}")
    return int(column) - 1


def match_name(names: Sequence[str], column: Column) -> list[int]:
    """Return the indices of `names` that equal `column` or, if none does, differ only in case."""
    if not isinstance(column, str):
        return []
    column = unicodedata.normalize("NFC", column.strip())
    names = [unicodedata.normalize("NFC", name) for name in names]
    return [index for index, name in enumerate(names) if name == column] or [
        index for index, name in enumerate(names) if name.casefold() == column.casefold()
    ]


def is_column_number(column: Column) -> bool:
    return not isinstance(column, str) or column.isdecimal()


def is_numbering(cells: Iterable[str]) -> bool:
    """Return whether the cells count up from 0 or 1, as pandas and R number rows and columns."""
    cells = list(cells)
    return any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))


def format_cells(cells: Iterable[str]) -> str:
    """Return the start of a row, for an error message."""
    return repr(" | ".join(cell[:24] for cell in islice(filter(None, cells), 8)))


def _count_fields(row: str, separator: str) -> int:
    return len(re.findall("[^ \t]+", row)) if separator == " " else row.count(separator) + 1


def _compile_quoted_field(separator: str, content: str) -> re.Pattern[str]:
    """Match a whole quoted field or, in group 1, an opening quote that does not start one."""
    inside, padding = rf"[^{re.escape(separator)}\n]", "" if separator == " " else " *+"
    return re.compile(rf'(?<!{inside}){padding}"(?:{content}"{padding}(?!{inside})|())')


def _outline_rows(text: str, separator: str, content: str) -> list[str]:
    """Return the rows with each quoted field as "q", and a carriage return per line break in it."""
    if '"' in text:
        text = _compile_quoted_field(separator, content).sub(
            lambda field: '"' if field.lastindex else "q" + "\r" * field[0].count("\n"), text
        )
    return text.split("\n")


def _find_unmatched_quote(row: str, separator: str) -> re.Match[str] | None:
    return re.search(rf'(?:^|{re.escape(separator)})"|"(?:$|{re.escape(separator)})', row)


def _choose_quoting(text: str, separator: str) -> tuple[dict[str, Any], list[str]]:
    """Return pandas's quoting options and the outline of the rows.

    pandas would silently merge the rows that follow a quote which is never properly closed.
    """
    lines = text.split("\n")
    if '"' not in text:
        return {}, lines
    for content, options in ((_DOUBLED_QUOTES, {}), (_ESCAPED_QUOTES, {"escapechar": "\\"})):
        fields = _compile_quoted_field(separator, content).finditer(text)
        if not (unclosed := next((field for field in fields if field.lastindex), None)):
            outline = _outline_rows(text, separator, content)
            # If every line has the same number of tabs, no cell spans lines.
            tab_counts = {line.count("\t") for line in lines if line}
            is_rectangular = separator == "\t" and len(tab_counts) == 1 and 0 not in tab_counts
            if len(outline) == len(lines) or not is_rectangular:
                return options, outline
            break
    # Many programs write tab-separated text without any quoting.
    if separator == "\t" or not unclosed:
        return {"quoting": csv.QUOTE_NONE}, lines
    line_number = text.count("\n", 0, unclosed.start()) + 1
    raise ValueError(
        f"line {line_number}: a quote is misplaced or never closed; double the quotes inside a "
        "quoted cell"
    )


def _has_row_names(table: Table, text: str) -> bool:
    """Return whether R's `write.table` wrote a header with no cell above the row names."""
    return bool(
        len(table.cells) > 1
        and (table.separator in "\t " or text.startswith('"'))
        and (table.field_counts[1:] == table.field_counts[0] + 1).all()
        and (table.cells[1:, table.field_counts[0]] != "").any()
        and len(set(table.cells[1:, 0])) == len(table.cells) - 1
    )
