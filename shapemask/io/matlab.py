"""Numeric matrices from MATLAB's level 5 files.

SciPy's `loadmat` trusts the type codes in a file, so one damaged byte can crash the interpreter.
"""

import struct
import zlib
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

MAX_BYTES = 2**26  # of the file and its decompressed variables together
MAX_VALUES = 200_000  # of a requested matrix
MAX_VARIABLES = 10_000  # later ones are not read

_MATRIX, _COMPRESSED = 14, 15
_DTYPES = {1: "b", 2: "B", 3: "h", 4: "H", 5: "i", 6: "I", 7: "f", 9: "d", 12: "q", 13: "Q"}
_NUMERIC_CLASSES = range(6, 16)


def read_matrices(content: bytes, names: Collection[str]) -> list[np.ndarray]:
    """Return the named variables as floats, or raise a ValueError."""
    if not (order := {b"IM": "<", b"MI": ">"}.get(content[126:128])):
        raise ValueError("it is not a MATLAB level 5 file")
    matrices, byte_count = {}, len(content)
    try:
        for type_code, body in islice(_iterate_elements(content[128:], order), MAX_VARIABLES):
            if type_code == _COMPRESSED:
                body = zlib.decompressobj().decompress(body, MAX_BYTES)
                if (byte_count := byte_count + len(body)) <= MAX_BYTES:
                    type_code, body = next(_iterate_elements(body, order))
            if byte_count > MAX_BYTES:
                break
            if type_code == _MATRIX:
                elements = islice(_iterate_elements(body, order), 5)
                (_, flags), (_, shape), (_, name), *values = elements
                if name.decode() in names and _is_numeric(flags, order):
                    ((type_code, buffer),) = values
                    matrix = np.frombuffer(buffer, order + _DTYPES[type_code])
                    dimensions = np.frombuffer(shape, f"{order}i4")
                    matrices[name.decode()] = matrix.reshape(dimensions, order="F")
    except ValueError, KeyError, StopIteration, struct.error, zlib.error:
        raise ValueError("it is damaged") from None
    if byte_count > MAX_BYTES:
        raise ValueError(f"it has more than {MAX_BYTES:,} bytes of data")
    if missing := set(names) - set(matrices):
        raise ValueError(f"it has no matrix named {min(missing)}")
    if any(matrix.size > MAX_VALUES for matrix in matrices.values()):
        raise ValueError(f"a matrix has more than {MAX_VALUES:,} values")
    return [matrices[name].astype(float) for name in names]


def _is_numeric(flags: bytes, order: str) -> bool:
    return struct.unpack_from(f"{order}I", flags)[0] % 256 in _NUMERIC_CLASSES


def _iterate_elements(content: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """Yield each data element's type code and bytes."""
    offset = 0
    while offset < len(content):
        type_code, size = struct.unpack_from(f"{order}II", content, offset)
        start = offset + 8
        if type_code >> 16:  # the small element format packs the data into the tag
            type_code, size, start = type_code % 2**16, min(type_code >> 16, 4), offset + 4
        if start + size > len(content):
            raise ValueError("it is truncated")
        yield type_code, content[start : start + size]
        offset = start + size + (0 if type_code == _COMPRESSED else (offset - start - size) % 8)
