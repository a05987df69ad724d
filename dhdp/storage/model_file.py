"""The model file: a zip of ``.npy`` arrays and one JSON manifest. Loading it runs no code."""

import hashlib
import json
import math
import os
import re
import zipfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any
lazy from importlib.metadata import version

import numpy as np
lazy from sklearn.utils.validation import check_is_fitted

from shapemask.runtime.validation import InputFileError

from .atomic import open_atomic
lazy from .model_tree import decode_tree, encode_tree

FORMAT_VERSION = 2
_MANIFEST = "model.json"
_CHECKSUM_LENGTH = 64
_MAX_REASON_LENGTH = 300
# A list or object takes far more memory than its JSON text. Models have 75 or more bytes for each.
_MIN_BYTES_PER_CONTAINER = 48
_NEXT_CONTAINER = re.compile(r"""(?:[^"[{]++|"(?:[^"\\]++|\\.)*+"?)*+(?:[\[{]|\Z)""", re.DOTALL)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Save a fitted sampler, classifier or voter, replacing `path` atomically."""
    check_is_fitted(model)
    arrays: dict[str, np.ndarray] = {}
    manifest = {
        "format": "dhdp",
        "format_version": FORMAT_VERSION,
        "saved_by": version("dhdp"),
        "model": encode_tree(model, arrays),
    }
    with open_atomic(path, "w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
            for file_name, array in arrays.items():
                with archive.open(file_name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
            archive.comment = bytes(_CHECKSUM_LENGTH)
        file.write(_compute_checksum(file))


def can_save(model: Any) -> bool:
    """Return whether the format has a tag and keys for all of `model`, fitted or not."""
    try:
        encode_tree(model, {})
    except TypeError:
        return False
    return True


def check_destination(path: Path) -> None:
    """Raise an error if `path` is not writable, or holds a file that is not a model."""
    if path.exists() and not (zipfile.is_zipfile(path) and zipfile.Path(path, _MANIFEST).exists()):
        raise ValueError(f"{path} exists and is not a dhdp model; choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path.parent}: the directory is not writable")


def load(path: str | os.PathLike[str]) -> Any:
    """Load what `save` wrote. A truncated, altered or newer file raises a ValueError."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                file_size = file.seek(0, os.SEEK_END)
                _check_members(archive, file_size)
                manifest = _read_manifest(archive, file_size)
                if (file_version := manifest["format_version"]) <= FORMAT_VERSION:
                    if _compute_checksum(file) != archive.comment:
                        raise ValueError("its checksum does not match")
                    read_array = partial(_read_array, archive, set(archive.namelist()))
                    model = decode_tree(manifest["model"], file_version, read_array)
                    model.check_fitted_state()
                    return model
        except Exception as error:  # a damaged file can raise any type of exception
            detail = str(error)[:_MAX_REASON_LENGTH]
            reason = f"not a dhdp model, or one that is truncated or altered ({detail})"
            raise InputFileError(path, reason) from error
    raise InputFileError(
        path,
        f"its format version, {file_version}, is newer than this release's, {FORMAT_VERSION}; "
        "upgrade dhdp",
    )


def _check_members(archive: zipfile.ZipFile, file_size: int) -> None:
    """Raise a ValueError unless reading every member yields at most `file_size` bytes."""
    for member in archive.infolist():
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"members must be uncompressed; {member.filename!r} is compressed")
    if (total_size := sum(member.file_size for member in archive.infolist())) > file_size:
        raise ValueError(f"its members declare {total_size:,} bytes; the file has {file_size:,}")


def _read_manifest(archive: zipfile.ZipFile, file_size: int) -> Any:
    text, limit = archive.read(_MANIFEST).decode(), file_size // _MIN_BYTES_PER_CONTAINER
    if next(islice(_NEXT_CONTAINER.finditer(text), limit, None), None):
        raise ValueError(
            f"{_MANIFEST} must have under {limit:,} lists and objects at this file size"
        )
    return json.loads(text)


def _read_array(archive: zipfile.ZipFile, unread_names: set[str], file_name: str) -> np.ndarray:
    if file_name not in unread_names:
        raise ValueError(f"array {file_name!r} is missing, or is referenced twice")
    unread_names.remove(file_name)
    with archive.open(file_name) as member:
        np.lib.format.read_magic(member)
        shape, _, stored_dtype = np.lib.format.read_array_header_1_0(member)
        size = math.prod(shape) * max(stored_dtype.itemsize, 1)
        if size > (stored_size := archive.getinfo(file_name).file_size):
            raise ValueError(f"{file_name!r} declares {size:,} bytes; it has {stored_size:,}")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    # Kernels accept neither half precision nor a non-native byte order.
    dtype = np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("=")
    return array.astype(dtype, copy=False)


def _compute_checksum(file: IO[bytes]) -> bytes:
    """Return the SHA-256 of the bytes before the zip comment, and leave `file` at the comment."""
    remaining, digest = file.seek(-_CHECKSUM_LENGTH, os.SEEK_END), hashlib.sha256()
    file.seek(0)
    while remaining:
        block = file.read(min(remaining, 2**20))
        digest.update(block)
        remaining -= len(block)
    return digest.hexdigest().encode()
