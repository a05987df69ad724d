"""Text documents, with their ids and labels, from lines, tables, JSON Lines or a directory."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapemask.io.sequences import is_missing

from .corpus_formats import MARKUP_START
from .file_listing import SPLIT_NAME, decode_file_name, iterate_visible_files
from .lists import parse_json
from .tables import (
    TABLE_SUFFIXES,
    TEXT_HEADERS,
    Column,
    Table,
    find_column,
    format_cells,
    is_column_number,
    is_numbering,
    match_name,
)
from .text import get_suffix, iterate_lines, open_text

type Documents = Iterator[tuple[Any, str, str | None]]  # id, text, label

MAX_NAME_LENGTH = 1000
_EXCERPT_LENGTH = 160
_MAX_TITLE_ROWS = 20
_SYSTEM_FILE = re.compile(r"(?i)thumbs\.db|desktop\.ini|icon\r|~\$.*|.*~")
_DATA_SUFFIXES = {*TABLE_SUFFIXES, ".json", ".jsonl", ".ldac", ".mtx", ".npz", ".dhdp"}
_IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_MISSING_TEXTS = {"NA", "#N/A", "NaN", "NULL", "\\N"}  # as R, spreadsheets and databases write them
_README = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?")


class Columns(NamedTuple):
    """The columns that the caller named."""

    text: Column | None
    label: Column | None
    id: Column | None


def read_line_documents(path: Path) -> Documents:
    with open_text(path) as file:
        for line_number, line in iterate_lines(file):
            yield line_number, line, None


def read_table_documents(table: Table, columns: Columns) -> Documents:
    """Yield a document per row. A table of one column needs no `columns.text`."""
    header = None
    if columns.text is None:
        columns = columns._replace(text=int((table.cells != "").any(axis=0).argmax()) + 1)
        if "".join(table.cells[0]).casefold() in {*TEXT_HEADERS, "0", "x"}:
            header, table = table.split_header(0)
    elif (header_index := _find_header(table, columns)) is not None:
        header, table = table.split_header(header_index)
    else:
        table.check_width(int(np.bincount(table.field_counts).argmax()))
    indices = [
        None if column is None else find_column(header, table.cells.shape[1], column)
        for column in columns
    ]
    if header is None and str(table.cells[0, indices[0]]).casefold() in TEXT_HEADERS:
        raise ValueError(
            f"it has a header, so columns must be given by name; got number {columns.text} for "
            f"{table.cells[0, indices[0]]!r}"
        )
    # Editors strip trailing tabs. Any other short row is a cell's second line.
    if table.separator in ",;|" and (is_short := table.field_counts <= indices[0]).any():
        raise ValueError(
            f"line {table.line_numbers[is_short.argmax()]} ends before column {columns.text!r}; "
            "put quotes around cells that contain a line break"
        )
    for line_number, row in zip(table.line_numbers.tolist(), table.cells, strict=True):
        text, *names = (None if index is None else row[index] for index in indices)
        text = "" if text in _MISSING_TEXTS else text
        yield _make_document(f"line {line_number}", line_number, columns, text, *names)


def read_json_documents(path: Path, columns: Columns) -> Documents:
    with open_text(path) as file:
        for line_number, line in iterate_lines(file):
            try:
                record = parse_json(line)
            except ValueError as error:
                raise ValueError(
                    f"line {line_number} must be one JSON object, as in JSON Lines ({error})"
                ) from None
            yield _parse_record(f"line {line_number}", line_number, columns, record)


def read_memory_documents(source: Iterable[Any], columns: Columns) -> Documents:
    """Yield a document per string or record. The keys of a mapping, Series or DataFrame are ids."""
    items: Iterable[tuple[Any, Any]] = enumerate(source, 1)
    if hasattr(source, "columns"):
        frame: Any = source
        items = zip(frame.index, frame.to_dict("records"), strict=True)
    elif hasattr(source, "items"):
        items = source.items()
    for key, item in items:
        if isinstance(item, Mapping) or any(column is not None for column in columns):
            yield _parse_record(f"document {key!r}", key, columns, item)
        else:
            yield key, _convert_text(f"document {key!r}", item), None


def read_directory_documents(directory: Path) -> Documents:
    """Yield a document per file, with the label that `find_directory_labels` gives it."""
    names = [path.relative_to(directory) for path in _find_documents(directory)]
    if not names:
        raise ValueError("the directory contains no text documents")
    labels = find_directory_labels(directory, names)
    for index, name in enumerate(names):
        with open_text(directory / name) as file:
            if MARKUP_START.match(text := file.read()):
                raise ValueError("it looks like markup; extract the text first")
        yield decode_file_name(name.as_posix()), text, labels[index] if labels else None


def find_directory_labels(directory: Path, names: list[Path]) -> list[str] | None:
    """Return each relative path's first directory that is not a split; None if one has none."""
    parents = [name.parts[:-1] for name in names]
    while parents and all(parents) and _is_above_classes(parents):
        parents = [parent[1:] for parent in parents]
    if all(parents):
        return [decode_file_name(parent[0]) for parent in parents]
    if any(parents):
        warnings.warn(
            f"{directory / names[parents.index(())]} is in no class subdirectory, so the "
            "documents have no labels",
            stacklevel=3,
        )
    return None


def is_document_name(path: Path) -> bool:
    """Return whether a file in a directory of documents would be read as one."""
    is_data = get_suffix(path) in _DATA_SUFFIXES | _IMAGE_SUFFIXES
    return not (is_data or _README.fullmatch(path.name) or _SYSTEM_FILE.fullmatch(path.name))


def make_excerpt(text: str) -> str:
    """Return the start of `text` as one line without control codes."""
    if len(text) > _EXCERPT_LENGTH:
        text = text[:_EXCERPT_LENGTH]
        text = f"{text.rpartition(' ')[0] or text}…"
    if text.isprintable():
        return text
    return " ".join(re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())


def convert_name(location: str, role: str, value: Any) -> str:
    """Return a label or an id as a string. A missing one is an error."""
    if isinstance(value, list | dict):
        raise ValueError(f"{location}: the {role} must be a string or a number; got {value!r:.60}")
    if is_missing(value):
        raise ValueError(f"{location} has no {role}")
    if len(name := str(value).strip()) > MAX_NAME_LENGTH:
        raise ValueError(
            f"{location}: the {role} is over the limit of {MAX_NAME_LENGTH} characters: {len(name)}"
        )
    return unicodedata.normalize("NFC", name)


def _find_header(table: Table, columns: Columns) -> int | None:
    """Return the index of the row that names the columns, or None if they are all numbers."""
    names = [column for column in columns if column is not None and not is_column_number(column)]
    if not names:
        # pandas names unnamed columns 0, 1, 2, after an empty cell above the index.
        row: Any = table.cells[0]
        has_index = not row[0] and columns.text not in (1, "1")
        return 0 if "0" in row and is_numbering(row[int(has_index) :]) else None
    rows = table.cells[:_MAX_TITLE_ROWS]
    match_counts = [sum(bool(match_name(row, name)) for name in names) for row in rows]
    return int(np.argmax(match_counts))


def _parse_record(location: str, default_id: Any, columns: Columns, record: Any) -> Any:
    if not isinstance(record, Mapping):
        raise ValueError(f"{location} must be an object with named fields; got {record!r:.60}")
    if columns.text is None:
        raise ValueError(
            "name the field that holds the text with --text-column (`text_column`); "
            f"got fields {format_cells(map(str, record))}"
        )
    for column in columns:
        if column is not None and column not in record:
            raise ValueError(
                f"{location} has no field {column!r}; got {format_cells(map(str, record))}"
            )
    return _make_document(location, default_id, columns, *map(record.get, columns))


def _make_document(
    location: str, default_id: Any, columns: Columns, text: Any, label: Any, document_id: Any
) -> Any:
    if columns.id is not None:
        default_id = convert_name(location, "id", document_id)
        location = f"{location} (id {default_id!r})"
    label = None if columns.label is None else convert_name(location, "label", label)
    return default_id, _convert_text(location, text), label


def _convert_text(location: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and all(isinstance(token, str) for token in value):
        return " ".join(value)
    if is_missing(value):
        return ""
    raise ValueError(f"{location}: the text must be a string or a list of them; got {value!r:.60}")


def _is_above_classes(parents: list[tuple[str, ...]]) -> bool:
    """Return whether the first directories are splits, or one that an archive wraps the rest in."""
    names = {parent[0] for parent in parents}
    if len(names) == 1 and any(len(parent) > 1 for parent in parents):
        return True
    splits = {match.lastgroup for name in names if (match := SPLIT_NAME.fullmatch(name))}
    return len(splits) == len(names)


def _find_documents(directory: Path) -> list[Path]:
    paths: list[Path] = []
    skipped: list[Path] = []
    for path in iterate_visible_files(directory):
        if not _SYSTEM_FILE.fullmatch(path.name):
            (paths if is_document_name(path) else skipped).append(path)
    if skipped and paths:
        warnings.warn(
            f"{len(skipped)} files are not text documents and are skipped, such as {min(skipped)}",
            stacklevel=2,
        )
    return sorted(paths, key=_make_sort_key)


def _make_sort_key(path: Path) -> list[tuple[str, int]]:
    """Sort 2.txt before 10.txt, as a file manager does."""
    pairs = re.findall(r"(\D*)(\d*)", path.as_posix())
    return [*((text, int(digits or -1)) for text, digits in pairs), (path.as_posix(), 0)]
