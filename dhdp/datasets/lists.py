"""Files with one entry per line: vocabularies, labels and stop words."""

import json
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import InputFileError

from ..sampler.corpus import Vocabulary, as_vocabulary
from .tables import LABEL_HEADERS, TABLE_SUFFIXES, format_cells, is_numbering, read_table
from .text import get_suffix, iterate_lines, open_text

_WORD_HEADERS = {"word", "words", "term", "terms", "token", "tokens", "vocab", "vocabulary"}
_DEFAULT_HEADERS = {"0", "x"}  # of pandas and R
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_GENSIM_ROW = re.compile(r"(\d+)\t([^\t]*)\t\d+")
_NUMBERED_WORD = re.compile(r"\d+\s+\S+|\S+\s+[\d.]+")


class Entries(NamedTuple):
    """The entries of a list file."""

    values: list[str]
    line_numbers: list[int]
    line_count: int  # with the blank lines

    def remove_header(self) -> Entries:
        start = self.line_numbers[0]
        line_numbers = [line_number - start for line_number in self.line_numbers[1:]]
        return Entries(self.values[1:], line_numbers, self.line_count - start)

    def has_header(self, names: set[str]) -> bool:
        return self.values[0].casefold() in names and self.values[0] not in self.values[1:]


def read_list(path: Path) -> Entries:
    """Read one entry per line, or one column as a spreadsheet, pandas or R saves it."""
    with open_text(path) as file:
        lines = file.readlines()
        numbered = dict(iterate_lines(lines))
        has_header = False
        if numbered and (get_suffix(path) in TABLE_SUFFIXES or _is_delimited(numbered.values())):
            table = read_table(path)
            cells = table.cells[:, (table.cells != "").any(axis=0)]
            has_header = cells.shape[1] == 2 and not cells[0, 0] and is_numbering(cells[1:, 0])
            cells = cells[:, 1:] if has_header else cells
            if (is_wide := (cells != "").sum(axis=1) > 1).any():
                raise ValueError(
                    f"it has several columns, as in {format_cells(cells[is_wide.argmax()])}; keep "
                    f"one, and put quotes around entries that contain {table.separator!r}"
                )
            numbered = dict(zip(table.line_numbers.tolist(), map("".join, cells), strict=True))
        values = [unicodedata.normalize("NFC", value) for value in numbered.values()]
        if not any(values):
            raise ValueError("the file is empty")
        entries = Entries(values, list(numbered), len(lines))
        if has_header and "" in values[1:]:
            raise ValueError(f"line {entries.line_numbers[values.index('', 1)]} has no value")
    return entries.remove_header() if has_header else entries


def read_labels(path: str | os.PathLike[str], n_documents: int) -> np.ndarray:
    """Read each document's label, one per line, skipping blank lines.

    `read_corpus(path, labels=...)` is safer: it also compares the two files' blank lines.
    """
    entries = _read_label_entries(Path(path), n_documents)
    if entries.line_numbers[-1] != n_documents:
        warnings.warn(
            f"{path} has blank lines, which were skipped; `read_corpus(path, labels=...)` "
            "checks them against the corpus",
            stacklevel=2,
        )
    warn_of_similar_labels(entries.values)
    return np.array(entries.values)


def read_corpus_labels(path: Path, document_ids: np.ndarray, line_count: int | None) -> list[str]:
    """Read the labels of a corpus, whose `line_count` is known if it has a document per line."""
    entries = _read_label_entries(path, len(document_ids))
    if document_ids.dtype == object:
        return entries.values
    label_lines, label_line_count = np.array(entries.line_numbers), entries.line_count
    if line_count is None:
        # A table's rows start below its header, so only the gaps between rows are comparable.
        document_ids = document_ids - document_ids[0] + label_lines[0]
        line_count, label_line_count = np.ptp(document_ids) + 1, np.ptp(label_lines) + 1
    # If only one file has blank lines, and the totals agree, they cannot stand for entries.
    is_shifted = document_ids != label_lines
    if min(line_count, label_line_count) > len(document_ids) and is_shifted.any():
        raise InputFileError(
            path,
            "its blank lines differ from those of the corpus, from line "
            f"{np.minimum(document_ids, label_lines)[is_shifted][0]}, so labels would shift to "
            "other documents",
        )
    return entries.values


def warn_of_similar_labels(labels: Iterable[object]) -> None:
    """Warn of labels that differ only in letter case, width, spacing or a final period."""
    spellings: dict[str, str] = {}
    for label in sorted(set(map(str, labels))):
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if (other := spellings.setdefault(key, label)) != label:
            warnings.warn(f"labels {other!r} and {label!r} count as two classes", stacklevel=3)


def read_vocabulary(
    path: Path, counts: sparse.csr_array | None = None, *, has_exact_width: bool = True
) -> Vocabulary:
    """Read a list of words, a JSON list or mapping, or a dictionary that gensim saved as text.

    If the words name the columns of `counts`, a header or a blank line must not shift their ids.
    """
    with open_text(path) as file:
        if get_suffix(path) == ".json":
            if not isinstance(words := parse_json(file.read()), list | dict):
                raise ValueError(f"must contain a list or a mapping; got {type(words).__name__}")
            return as_vocabulary(words)
        lines = [line for _, line in iterate_lines(file)]
        rows = lines[1:] if lines and lines[0].isdecimal() else lines
        matches = [match for row in rows if (match := _GENSIM_ROW.fullmatch(row))]
        if matches and len(matches) == len(rows):
            return as_vocabulary({int(match[1]): match[2] for match in matches})
        entries = read_list(path)
        if len(lines) > 1 and all(map(_NUMBERED_WORD.fullmatch, entries.values)):
            raise ValueError(
                f"its layout must be one word per line; got a word and a number: {lines[0][:60]!r}"
            )
        if counts is not None:
            entries = _align_words(entries, counts, has_exact_width)
    return Vocabulary(entries.values)


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _is_delimited(lines: Iterable[str]) -> bool:
    """Punctuation can be an entry, so a separator or quotes count only if every line has them."""
    rows = [_QUOTED.sub('"', line) for line in lines]
    patterns = ("\t", ";(?! )", ",(?! )", '^"( ")?$')
    return any(all(re.search(pattern, row) for row in rows) for pattern in patterns)


def _read_label_entries(path: Path, document_count: int) -> Entries:
    entries = read_list(path)
    is_one_longer = len(entries.values) == document_count + 1
    if entries.has_header(LABEL_HEADERS | _DEFAULT_HEADERS if is_one_longer else LABEL_HEADERS):
        entries = entries.remove_header()
    if len(entries.values) != document_count:
        raise InputFileError(
            path,
            f"{len(entries.values)} labels for {document_count} documents; it needs one label per "
            "line and no header, and blank lines count in neither file",
        )
    return entries


def _align_words(entries: Entries, counts: sparse.csr_array, has_exact_width: bool) -> Entries:
    word_count = counts.shape[1]
    surplus = len(entries.values) - word_count
    if surplus == 1 and entries.has_header({*_WORD_HEADERS, *_DEFAULT_HEADERS, str(word_count)}):
        entries, surplus = entries.remove_header(), 0
    if surplus > 0 and entries.has_header(_WORD_HEADERS) and not has_exact_width:
        raise ValueError(
            f"its first line, {entries.values[0]!r}, could be a header or word 0; remove it, or "
            "pass the words as a list"
        )
    is_complete = surplus == 0 and (has_exact_width or len(np.unique(counts.indices)) == word_count)
    for expected, line_number in enumerate(entries.line_numbers[:word_count], 1):
        if line_number != expected and not is_complete:
            raise ValueError(
                f"line {expected} is blank, so the ids of the later words are ambiguous; remove "
                "the line, or write a word on it"
            )
    return entries
