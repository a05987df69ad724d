"""Opening text files, gzipped or not, within the limits on decompression and line length."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from shapemask.io.errors import attribute_errors

type Lines = Iterator[tuple[int, str]]

MAX_LINE_BYTES = 2**25
MAX_COMPRESSION_RATIO = 100
_RATIO_EXEMPT_BYTES = 2**25
_BLOCK_BYTES = 2**20
_READING_ERRORS = ValueError, OverflowError, EOFError, gzip.BadGzipFile, zlib.error
# These formats may contain neither a NUL byte nor invalid UTF-8.
_BINARY_SIGNATURES = (b"%PDF-", b"{\\rtf", b"%!PS", b"!<arch>")
_NOT_TEXT = "is a binary file, or text that is not UTF-8; extract it, or save it as UTF-8 text"


@contextmanager
def attribute_text_errors(path: object) -> Iterator[None]:
    """Raise the block's parsing and decompression errors as an `InputFileError` for `path`."""
    with attribute_errors(path, error_type=_READING_ERRORS):
        try:
            yield
        except UnicodeDecodeError:
            raise ValueError(_NOT_TEXT) from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a UTF-8 file after checking its limits. Errors in the block name the file."""
    with attribute_text_errors(path), path.open("rb") as raw_file:
        _check_text(path)
        with io.TextIOWrapper(_wrap_decompressor(path, raw_file), encoding="utf-8-sig") as file:
            yield file


def iterate_lines(file: Iterable[str]) -> Lines:
    """Yield the line number and the stripped text of each line that is not blank."""
    for line_number, line in enumerate(file, 1):
        if line := line.strip():
            yield line_number, line


def iterate_blocks(path: Path) -> Iterator[bytes]:
    """Yield a file's decompressed bytes, and stop as soon as they exceed the compression limit."""
    with path.open("rb") as raw_file, _wrap_decompressor(path, raw_file) as file:
        while block := file.read(_BLOCK_BYTES):
            check_compression(file.tell(), raw_file.tell())
            yield block


def check_compression(expanded_bytes: int, compressed_bytes: int) -> None:
    """Raise a ValueError if data expands by more than `MAX_COMPRESSION_RATIO`."""
    if expanded_bytes > max(_RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise ValueError(
            f"{compressed_bytes:,} bytes expand to {expanded_bytes:,}, over the decompression "
            f"limit of {MAX_COMPRESSION_RATIO} to 1; if that is expected, store it uncompressed"
        )


def get_suffix(path: Path) -> str:
    """Return the suffix in lower case, without any ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _wrap_decompressor(path: Path, raw_file: IO[bytes]) -> Any:
    return gzip.open(raw_file) if path.suffix.lower() == ".gz" else raw_file


def _check_text(path: Path) -> None:
    """Scan the file in constant memory, so that no parser starts on one that must be refused."""
    if not path.is_file():
        raise ValueError("must be a regular file; got a pipe or a device")
    line_bytes = 0
    for index, block in enumerate(iterate_blocks(path)):
        if b"\0" in block or (index == 0 and block.startswith(_BINARY_SIGNATURES)):
            raise ValueError(_NOT_TEXT)
        block = block.replace(b"\r", b"\n")
        first_end, last_end = block.find(b"\n"), block.rfind(b"\n")
        line_bytes += len(block) if first_end < 0 else first_end
        if line_bytes > MAX_LINE_BYTES:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        if last_end >= 0:
            line_bytes = len(block) - last_end - 1
