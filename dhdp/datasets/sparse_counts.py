"""Counts in the sparse formats: LDA-C, UCI, Matrix Market and SciPy's ``.npz``."""

import io
import re
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.io import mminfo, mmread

from ..sampler.counts import MAX_TOKENS, check_size
from .text import Lines, check_compression, iterate_blocks, iterate_lines, open_text

_NUMBER = r"[-+]?[0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)?"
_BLOCK_LINES = 2**16
_MAX_UNUSED_IDS = 2**21


def read_sparse_counts(path: Path, format: str) -> tuple[Any, list[int] | None]:
    """Return a file's matrix and, if it has one document per line, their line numbers."""
    if format == "npz":
        matrix, line_numbers = _read_npz(path), None
    else:
        with open_text(path) as file:
            lines = _remove_separators(iterate_lines(file))
            if format == "ldac":
                matrix, line_numbers = _read_ldac(lines)
            else:
                matrix, line_numbers = (_read_uci if format == "uci" else _read_mtx)(lines), None
    if matrix.ndim == 2:
        check_size(*matrix.shape)
        # A few bytes can declare a shape that takes gigabytes in later steps.
        entry_count = matrix.data.size if sparse.issparse(matrix) else matrix.size
        if max(matrix.shape) > (limit := _MAX_UNUSED_IDS + 10 * entry_count):
            raise ValueError(
                f"it declares {matrix.shape[0]:,} documents and {matrix.shape[1]:,} words, over "
                f"the limit of {limit:,} for a file with {entry_count:,} entries"
            )
    return matrix, line_numbers


def _remove_separators(lines: Lines) -> Lines:
    """Replace a spreadsheet's commas or semicolons between numbers, and skip its empty rows."""
    for line_number, line in lines:
        if ";" in line or "," in line:
            cells = line.split(";" if ";" in line else ",")
            # Where spaces or tabs separate the numbers, a comma is part of one.
            if line.startswith("%") or all(len(cell.split()) < 2 for cell in cells):
                line = " ".join(cells).strip()
        if line:
            yield line_number, line


def _read_ldac(lines: Lines) -> tuple[sparse.csr_array, list[int]]:
    words, counts, line_numbers = [np.empty(0, np.int32)], [np.empty(0)], []
    for line_number, line in lines:
        if not re.fullmatch(r"\d{1,9}(?:\s+\d{1,9}:[^\s:]+)*+", line):
            raise ValueError(f"line {line_number} is not a number followed by word:count pairs")
        try:
            values = np.array(line.replace(":", " ").split(), float)
        except ValueError as error:
            raise ValueError(f"line {line_number}: {error}") from None
        if values[0] != len(values) // 2:
            raise ValueError(
                f"line {line_number} declares {values[0]:g} words but has {len(values) // 2}"
            )
        words.append(values[1::2].astype(np.int32))
        counts.append(values[2::2].copy())
        line_numbers.append(line_number)
    starts, word_ids = np.cumsum([len(row) for row in words]), np.concatenate(words)
    shape = len(line_numbers), int(word_ids.max(initial=0)) + 1
    return sparse.csr_array((np.concatenate(counts), word_ids, starts), shape=shape), line_numbers


def _read_uci(lines: Lines) -> sparse.coo_array:
    header = [line for _, line in islice(lines, 3)]
    if len(header) < 3 or not all(line.isdecimal() for line in header):
        raise ValueError("a docword file starts with three lines: documents, words and entries")
    document_count, word_count, entry_count = map(int, header)
    check_size(document_count, word_count)
    blocks = [np.empty((0, 3))]
    while block := list(islice(lines, _BLOCK_LINES)):
        blocks.append(_parse_triples(block))
    documents, words, counts = np.concatenate(blocks).T
    if len(counts) != entry_count:
        raise ValueError(f"its header declares {entry_count} entries, but it has {len(counts)}")
    for name, ids, limit in (("document", documents, document_count), ("word", words, word_count)):
        if (is_invalid := (ids != np.floor(ids)) | (ids < 1) | (ids > limit)).any():
            raise ValueError(f"{name} ids run from 1 to {limit}; got {ids[is_invalid][0]:g}")
    coordinates = documents.astype(np.int32) - 1, words.astype(np.int32) - 1
    return sparse.coo_array((counts, coordinates), shape=(document_count, word_count))


def _parse_triples(lines: list[tuple[int, str]]) -> np.ndarray:
    try:
        values = np.loadtxt([line for _, line in lines], ndmin=2, comments=None)
        return values.reshape(len(lines), 3)
    except ValueError:
        if len(lines) == 1:
            line_number, line = lines[0]
            raise ValueError(f"line {line_number} is not three numbers: {line[:60]!r}") from None
        # Bisect to find the invalid line.
        middle = len(lines) // 2
        return np.concatenate([_parse_triples(lines[:middle]), _parse_triples(lines[middle:])])


def _read_mtx(lines: Lines) -> Any:
    text = "".join(f"{line}\n" for _, line in lines)
    # SciPy would read 1,5 or 1x as 1.
    if invalid := re.search(rf"(?m)^(?!%|{_NUMBER}(?:[ \t]+{_NUMBER}){{0,2}}$).+", text):
        raise ValueError(
            f"a line is neither a % comment nor up to three numbers: {invalid[0][:60]!r}"
        )
    # Read as an integer, a count of 1.5 would silently become 1.
    text = re.sub(r"(?i)\A(.*?)(?:unsigned-)?integer", r"\1real", text)
    document_count, word_count, entry_count, *_ = mminfo(io.StringIO(text))
    check_size(document_count, word_count)
    if entry_count > min(MAX_TOKENS, len(text)):
        raise ValueError(f"its header declares {entry_count} entries, more than it can hold")
    return mmread(io.StringIO(text), spmatrix=False)


def _read_npz(path: Path) -> Any:
    content = io.BytesIO(b"".join(iterate_blocks(path)))
    message = "not a sparse matrix saved by scipy.sparse.save_npz"
    try:
        with zipfile.ZipFile(content) as archive:
            expanded_bytes = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        raise ValueError(message) from None
    check_compression(expanded_bytes, path.stat().st_size)
    content.seek(0)
    try:
        return sparse.load_npz(content)
    except Exception:  # zipfile, NumPy and SciPy raise a dozen types on a damaged file
        raise ValueError(message) from None
