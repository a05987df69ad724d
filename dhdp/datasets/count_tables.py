"""Tables of counts: a header of words, and a document per row."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np
from scipy import sparse
lazy import pandas as pd

from ..sampler.corpus import Corpus
from .documents import Columns, convert_name
from .tables import LABEL_HEADERS, TEXT_HEADERS, Table, find_column, format_cells, is_numbering

_INDEX_HEADER = re.compile(r"(?i)|unnamed: \d+(\.\d+)?|\.\.\.\d+")  # of pandas and R
_ID_HEADER = re.compile(
    rf"{_INDEX_HEADER.pattern}|index|(.+[ _.-])?id|\w+(?-i:[a-z]I[Dd])|doc(ument)?(id)?"
)
_WORD_HEADER = re.compile(r"(?i)word|term|token|feature")
_COUNT_HEADERS = {"n", "count", "freq", "frequency"}
_TOTAL_HEADER = re.compile(r"(?i)\ball\b|tot|s[ou]m|gesamt|итог|всего|[計计]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*|,0{1,2})?([eE][-+]?\d+)?")
_DIGITS = re.compile(r"[-+\d\s.,]*")
_MAX_WORDS_PER_ID = 3
_MIN_NUMBERED_ROWS = 5  # Fewer counts may be 1, 2, 3 by chance.
_TEXT_ADVICE = "for a table of text, name its column with --text-column (`text_column`)"


def parse_count_table(table: Table, columns: Columns, transpose: bool) -> Corpus:
    """Return a table's counts. With `transpose`, rows are words and columns are documents."""
    if transpose and columns.label is not None:
        raise ValueError("a transposed table has no label column; pass the labels as a file")
    table = table._replace(cells=table.cells[:, (table.cells != "").any(axis=0)])
    # Title rows are shorter than the header, in which only the corner may be empty.
    header, body = table.split_header(int((table.cells[:, 1:] != "").all(axis=1).argmax()))
    if not len(body.cells):
        raise ValueError(f"it has no rows below the header {format_cells(header)}; {_TEXT_ADVICE}")
    label_index, name_index = (
        None if column is None else find_column(header, len(header), column)
        for column in (columns.label, columns.id)
    )
    if name_index is None:
        name_index = _find_name_column(header, body, label_index, transpose)
    indices = [index for index in range(len(header)) if index not in (label_index, name_index)]
    # Each export and import through pandas or R can add another column of row numbers.
    indices = list(
        dropwhile(lambda index: _holds_ids(header[index], body.cells[:, index]), indices)
    )
    column_names = [header[index] for index in indices]
    counts = _parse_counts(body._replace(cells=body.cells[:, indices]), column_names)
    _check_header(header, column_names, has_row_names=name_index is not None)

    if not transpose:
        _check_metadata(column_names, counts, name_index is None, label_index is None)

    row_names = None
    if name_index is not None:
        rows = _select_non_totals(body.cells[:, name_index], counts)
        body, counts = body.select_rows(rows), counts[rows]
        row_names = _convert_names(body, name_index, "word" if transpose else "id")
    kept = _select_non_totals(column_names, counts.T.tocsr())
    column_names, counts = column_names[kept], counts[:, kept]
    words = row_names if transpose else column_names
    if words and (repeated := Counter(words).most_common(1)[0])[1] > 1:
        raise ValueError(f"words must be distinct; got {repeated[0]!r} {repeated[1]} times")
    if transpose:
        return Corpus(counts.T, words, document_ids=column_names)
    labels = None if label_index is None else _convert_names(body, label_index, "label")
    return Corpus(counts, words, labels, row_names or body.line_numbers)


def _find_name_column(
    header: list[str], body: Table, label_index: int | None, transpose: bool
) -> int | None:
    """Return the index of the column that names the rows, or None if all hold counts."""
    indices = [index for index in range(len(header)) if index != label_index]
    text_indices = (
        index for index in indices if not any(map(_DIGITS.fullmatch, body.cells[:, index]))
    )
    index = next(text_indices, indices[0]) if header[indices[0]] else indices[0]
    name, cells = header[index], body.cells[:, index]
    if all(_NUMBER.fullmatch(cell) for cell in cells if cell):
        is_word = transpose and _WORD_HEADER.fullmatch(name)
        is_distinct = len(set(cells)) == len(cells)
        is_long_form = header[-1].casefold() in _COUNT_HEADERS or (name and not is_distinct)
        if (is_word or _ID_HEADER.fullmatch(name)) and len(header) == 3 and is_long_form:
            raise ValueError(
                f"a table of counts must have a column per word; got {format_cells(header)}. "
                "Pivot it, or save it in the UCI format"
            )
        return index if (is_word and is_distinct) or _holds_ids(name, cells) else None
    # Text beside a numeric label or rating is not a table of counts.
    is_prose = np.mean([len(cell.split()) for cell in cells]) > _MAX_WORDS_PER_ID
    is_text = name.casefold() in TEXT_HEADERS and not _ID_HEADER.fullmatch(name)
    if is_prose or is_text or len(header) == 2:
        raise ValueError(
            f"its columns are {format_cells(header)}; {_TEXT_ADVICE}; for a table of counts, "
            "name the column of ids with --id-column (`id_column`)"
        )
    return index


def _holds_ids(name: str, cells: np.ndarray) -> bool:
    """Return whether a column holds ids or row numbers, by its name or its values."""
    if _ID_HEADER.fullmatch(name):
        return bool(_INDEX_HEADER.fullmatch(name)) or len(set(cells)) == len(cells)
    # R's `read.csv` names an unnamed column X.
    return (name == "X" or len(cells) >= _MIN_NUMBERED_ROWS) and is_numbering(cells)


def _check_metadata(
    names: list[str], counts: sparse.csr_array, lacks_ids: bool, lacks_labels: bool
) -> None:
    """Refuse numeric ids or labels at an edge of the table, which would be counted as a word."""
    for name in (names[0], names[-1]) if lacks_labels else ():
        if name.casefold() in LABEL_HEADERS:
            raise ValueError(
                f"column {name!r} looks like labels; name it with --label-column "
                "(`label_column`) or, if it is a word, move it between two other words"
            )
    if lacks_ids and len(names) > 1 and counts.shape[0] >= _MIN_NUMBERED_ROWS:
        values = counts[:, [0]].toarray().ravel()
        if len(set(values)) == len(values) and values.min() > counts[:, 1:].max():
            raise ValueError(
                f"column {names[0]!r} looks like ids; name it with --id-column (`id_column`) or, "
                "if it is a word, add a column of ids"
            )


def _parse_counts(body: Table, column_names: list[str]) -> sparse.csr_array:
    rows, columns = np.nonzero(body.cells != "0")
    codes, texts = pd.factorize(body.cells[rows, columns])
    values = np.array(
        [float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan for text in texts]
    )
    is_valid = np.isfinite(values) & (values >= 0) & (values == np.floor(values))
    if not all(re.fullmatch(r"\d+\.000", text) for text in texts) or len(codes) < body.cells.size:
        # Beside plain integers, 1.000 could be a thousand.
        is_valid &= np.array([not re.fullmatch(r"\d{1,3}\.000", text) for text in texts], bool)
    if not is_valid.all():
        entry = np.argmin(is_valid[codes])
        raise ValueError(
            f"line {body.line_numbers[rows[entry]]}, column {column_names[columns[entry]][:40]!r}: "
            "counts must be non-negative whole numbers without separators; "
            f"got {texts[codes[entry]][:40]!r}. Otherwise, {_TEXT_ADVICE}"
        )
    return sparse.csr_array((values[codes], (rows, columns)), shape=body.cells.shape)


def _check_header(header: list[str], column_names: list[str], has_row_names: bool) -> None:
    has_corner = has_row_names and any(
        pattern.fullmatch(header[0]) for pattern in (_ID_HEADER, _WORD_HEADER)
    )
    is_numeric = all(map(_NUMBER.fullmatch, column_names))
    if not (column_names and all(column_names)) or (
        is_numeric and not has_corner and not (header[0] == "0" and is_numbering(header))
    ):
        raise ValueError(
            f"a table of counts must have a header that names each column; got "
            f"{format_cells(header)}. Otherwise, {_TEXT_ADVICE}"
        )


def _select_non_totals(names: Sequence[str] | np.ndarray, counts: sparse.csr_array) -> slice:
    """Return the rows other than a first or last one that is the margin of a pivot table."""
    for index, others in ((-1, slice(-1)), (0, slice(1, None))) if len(names) > 2 else ():
        if _TOTAL_HEADER.search(names[index]) and np.array_equal(
            counts[others].sum(axis=0), counts[[index]].sum(axis=0)
        ):
            return others
    return slice(None)


def _convert_names(body: Table, index: int, role: str) -> list[str]:
    rows = zip(body.line_numbers, body.cells[:, index], strict=True)
    return [convert_name(f"line {line_number}", role, cell) for line_number, cell in rows]
