"""Choosing a corpus file's format, and refusing to read as prose what is plainly not."""

import re
from collections import Counter
from itertools import islice, product
from pathlib import Path

from .text import get_suffix, iterate_lines, open_text

SPARSE_FORMATS = ("ldac", "uci", "mtx", "npz")
TABLE_FORMATS = ("csv", "tsv", "table")
FORMATS = (*SPARSE_FORMATS, "text", *TABLE_FORMATS, "jsonl")

_FORMATS_BY_SUFFIX = {
    ".ldac": "ldac",
    ".lda-c": "ldac",
    ".mtx": "mtx",
    ".mm": "mtx",
    ".npz": "npz",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_SAMPLE_LINES = 20
_SAMPLE_LINE_LENGTH = 2**16
_LDAC_LINE = re.compile(r"\d+(\s+-?\d+:\S+)++")
_NUMERIC_LINE = re.compile(r"[-\d\s.,;]+")
_NUMERIC_FIELD = re.compile(r"[-+]?\d[\d.:eE+-]*")
_JSON_START = re.compile(r'\{\s*"[^"]*"\s*:|\[[\s\[]*+(\{|"(\\.|[^"])*+"\s*[,\]]|\d+\s*,)|[\[{]$')
# In prose, a space follows punctuation, except between digits.
_SEPARATORS = (r";(?! |$)", r"(?<!\d),(?! |$)|,(?! |$|\d)", r"\|(?! |$)")
_SINGLE_TOKEN = re.compile(r"\w[\w.,:/-]*")
MARKUP_START = re.compile(r"(?i)\s*(<\?xml|<!doctype|<html|<doc>|@relation\s)")


def get_suffix_format(path: Path) -> str | None:
    """Return the format that the suffix of `path` names, if any."""
    return _FORMATS_BY_SUFFIX.get(get_suffix(path))


def detect_format(path: Path, expects_table: bool) -> str:
    """Return the format that the suffix names or, for LDA-C, UCI and Matrix Market, the lines."""
    format = get_suffix_format(path)
    if format not in (None, "csv", "tsv"):
        return format
    with open_text(path) as file:
        lines = [
            line[:_SAMPLE_LINE_LENGTH] for _, line in islice(iterate_lines(file), _SAMPLE_LINES)
        ]
    if not lines:
        raise ValueError("the file is empty")
    if lines[0].lower().startswith("%%matrixmarket"):
        return "mtx"
    pair_count = sum(bool(_LDAC_LINE.match(line)) for line in lines)
    number_count = sum(bool(_NUMERIC_LINE.fullmatch(line)) for line in lines)
    # A majority decides, so that an invalid line is reported instead of making the file prose.
    if pair_count and 2 * (pair_count + number_count) >= len(lines) and not _has_words(lines):
        return "ldac"
    has_uci_header = sum(line.strip(",;\t").isdecimal() for line in lines[:3]) == 3
    is_uci = has_uci_header and 2 * number_count > len(lines)
    if is_uci or path.name.lower().startswith("docword"):
        return "uci"
    if format:
        return format
    if expects_table:
        return "jsonl" if _JSON_START.match(lines[0]) else "table"
    _check_prose(lines)
    return "text"


def _has_words(lines: list[str]) -> bool:
    """Tell prose that starts with a date and a time, such as "2024 10:30 the...", from LDA-C."""
    return 2 * sum(bool(re.search(r"\s[^\W\d]+(\s|$)", line)) for line in lines) > len(lines)


def _check_prose(lines: list[str]) -> None:
    fields = [field for line in lines[1:] or lines for field in re.findall(r'[^\s,;|"]+', line)]
    if _JSON_START.match(lines[0]):
        problem = "JSON; pass --format jsonl and --text-column"
    elif MARKUP_START.match(lines[0]):
        problem = "markup; extract the text first"
    elif 2 * sum(bool(_NUMERIC_FIELD.fullmatch(field)) for field in fields) > len(fields):
        problem = "numbers; for counts under a header, pass --format table"
    elif _has_columns(lines):
        problem = "a table; pass --text-column for its text, or --format table for counts"
    else:
        return
    raise ValueError(
        f"it looks like {problem}. To read it as prose, pass --format text. "
        f"Its first line is {lines[0][:60]!r}"
    )


def _has_columns(lines: list[str]) -> bool:
    """Return whether most lines have equally many tabs, or a column of ids, labels or numbers."""
    rows = [re.sub(r'"[^"]*"', "q", line) for line in lines]
    signatures: list[tuple[object, ...]] = [(row.count("\t"),) for row in rows if "\t" in row]
    for separator, row in product(_SEPARATORS * (len(rows) > 1), rows):
        if len(cells := re.split(separator, row)) > 1:
            indices = (index for index, cell in enumerate(cells) if _SINGLE_TOKEN.fullmatch(cell))
            signatures += [(separator, len(cells), index) for index in indices]
    return 3 * max(Counter(signatures).values(), default=0) >= 2 * len(rows)
