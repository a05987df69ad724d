"""Listing the files of a data directory, whether they are images or documents."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

SPLIT_NAME = re.compile(
    r"(?:[\w-]+[_-])?(?:(?P<train>train(?:ing)?)|(?P<validation>val(?:id(?:ation)?)?|dev|eval)"
    r"|(?P<test>test(?:ing)?))(?:[ _-]?(?:set|data|images|\d+))?",
    re.IGNORECASE,
)

_SYSTEM_DIRECTORIES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_SYSTEM_DIRECTORIES |= {"__pycache__", "lost+found"}


def iterate_visible_files(directory: Path) -> Iterator[Path]:
    """Yield the files at any depth under `directory`, following links and skipping hidden ones."""

    def raise_error(error: OSError) -> None:
        raise error

    real_paths = set()
    for parent, children, files in directory.walk(on_error=raise_error, follow_symlinks=True):
        if (real_path := parent.resolve()) in real_paths:  # a symbolic link cycle
            children.clear()
            continue
        real_paths.add(real_path)
        children[:] = sorted(filter(is_visible, children))
        yield from map(parent.joinpath, filter(is_visible, files))


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_DIRECTORIES


def decode_file_name(name: str) -> str:
    # Old archives extract to names that are not UTF-8, which could be neither drawn nor printed.
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
