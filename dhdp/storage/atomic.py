"""Atomic writes: a killed process or a full disk leaves the previous file intact."""

import csv
import io
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

# A file name need not be valid UTF-8.
_TEXT_OPTIONS = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
_DESCRIPTORS = Path("/proc/self/fd")
_RETRY_DELAYS = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0)  # seconds


@contextmanager
def open_atomic(path: str | os.PathLike[str], mode: str = "w") -> Iterator[IO[Any]]:
    """Open a new file, which replaces `path` and inherits its permissions on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    options: dict[str, Any] = {} if "b" in mode else _TEXT_OPTIONS
    try:
        descriptor = _open_unnamed_file(path.parent)
        opener = temporary.open if descriptor is None else partial(os.fdopen, descriptor)
        with opener(mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if descriptor is not None:  # with src_dir_fd, `link` follows the symbolic link
                os.link(_DESCRIPTORS / str(descriptor), temporary, src_dir_fd=descriptor)
        if path.exists():
            shutil.copymode(path, temporary)
        _replace_with_retries(temporary, path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise  # the error concerns another file
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _open_unnamed_file(directory: Path) -> int | None:
    """Return the descriptor of a file that a killed process cannot leave behind, if supported."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _replace_with_retries(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while another program, such as a scanner, has it open."""
    for delay in _RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


def write_json(path: Path, content: Any) -> None:
    with open_atomic(path) as file:
        json.dump(content, file, indent=1, allow_nan=False, default=lambda value: value.tolist())


def write_csv(path: Path, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    with open_atomic(path) as file:
        write_rows(file, [header])
        write_rows(file, rows)


def write_rows(file: IO[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV rows in which a spreadsheet evaluates no text as a formula."""
    csv.writer(file, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)


def format_row(cells: Sequence[Any]) -> str:
    """Return a row as `write_rows` writes it, without the line's end."""
    write_rows(text := io.StringIO(), [cells])
    return text.getvalue().removesuffix("\n")


def join_entries(entries: Iterable[Any]) -> str:
    """Join a list for one CSV cell: by spaces, with quotes around an entry that contains one."""
    text = io.StringIO()
    csv.writer(text, delimiter=" ", lineterminator="").writerow(entries)
    return text.getvalue()


def _escape_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
