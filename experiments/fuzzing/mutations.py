"""Random changes to a file. Each mutation returns the new content and a description of the edit."""

import hashlib
import io
import json
import zipfile
from functools import partial

import numpy as np

TOKENS = [b"", b"0", b"-1", b"1e999", b"nan", b"9" * 9, b"9" * 30, b"0.5", b"\0", b"\xff", b"\n"]
TOKENS += [b" ", b",", b";", b":", b'"', b"%", b"\t", "²٣é".encode(), b"symmetric", b"array"]
TOKENS += [b"\r", b"|", b"<", b"&", b"[", b"null", b"\xef\xbb\xbf", b"\\ud800", b"\x1b"]
VALUES = [None, True, 0, -1, 1, 2, 0.5, 1000, 2**31, 2**70, 1e300, float("nan"), "", "x", [], [0]]
VALUES += [{}, [[]], "\0", "\ud800", 10**400]

_MANIFEST = "model.json"
_CHECKSUM_LENGTH = 64


def mutate_bytes(content, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        start, source = (rng.randrange(len(content) + 1) for _ in range(2))
        inserted, deleted_count = rng.choice(
            [
                (rng.randbytes(1), 1),
                (rng.choice(TOKENS), rng.randrange(3)),
                (content[source : source + 20], 0),
                (b"", rng.choice((1, 8, len(content)))),
            ]
        )
        content = content[:start] + inserted + content[start + deleted_count :]
    return content, ""


def mutate_json(content, rng):
    """Replace or remove one value in one line's JSON document, which stays well formed."""
    lines = content.decode().splitlines()
    root = {"root": json.loads(lines[index := rng.randrange(len(lines))])}
    edit = _mutate_tree(root, "root", {}, rng)
    lines[index] = json.dumps(root.get("root"))
    return "\n".join(lines).encode(), edit


def mutate_archive(content, rng):
    """Change one value or array in a model or an .npz file. The zip and checksum stay valid."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if is_model := _MANIFEST in members:
        manifest = json.loads(members[_MANIFEST])
        edit = _mutate_tree(manifest, "model", members, rng)
        members[_MANIFEST] = json.dumps(manifest)
    else:
        name = rng.choice(list(members))
        members[name], edit = _mutate_array(members[name], rng)
        edit = f"{name} {edit}"
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
        archive.comment = bytes(_CHECKSUM_LENGTH if is_model else 0)
    content = stream.getvalue()
    if is_model:
        content = content[:-_CHECKSUM_LENGTH]
        content += hashlib.sha256(content).hexdigest().encode()
    return content, edit


def _mutate_tree(parent, key, members, rng):
    """Change one value or array below `parent[key]`. Short paths are more likely than long ones."""
    path = [key]
    while True:
        node, keys = parent[path[-1]], []
        if isinstance(node, dict) and node.get("type") == "array" and rng.random() < 0.9:
            members[node["file"]], edit = _mutate_array(members[node["file"]], rng)
            break
        if isinstance(node, dict):
            keys = [key for key in node if key != "type" and node[key] != {}]
        elif isinstance(node, list):
            keys = range(len(node))
        if not keys or (len(path) > 1 and rng.random() < 0.1):
            parent[path[-1]] = rng.choice(VALUES)
            edit = ascii(parent[path[-1]])[:30]
            if rng.random() < 0.1:
                del parent[path[-1]]
                edit = "removed"
            break
        parent = node
        path.append(rng.choice(keys))
    return f"{'.'.join(map(str, path))}: {edit}"


def _mutate_array(content, rng):
    array, stream = np.load(io.BytesIO(content)), io.BytesIO()
    is_selected = np.arange(array.size).reshape(array.shape) == rng.randrange(array.size or 1)

    def replace_element(value):
        return np.where(is_selected, value, array).astype(array.dtype)

    edits = {
        "without its last row": lambda: array[:-1],
        "without its last column": lambda: array[..., :-1],
        "emptied": lambda: array[:0],
        "doubled": lambda: np.concatenate([array, array]),
        "reversed": lambda: array[::-1],
        "transposed": lambda: array.T,
        "in Fortran order": lambda: np.asfortranarray(array),
        "with another axis": lambda: array[None],
        "zeroed": lambda: np.zeros_like(array),
    }
    for dtype in ("i1", "u8", "i8", "f2", "f8", ">i4", "?"):
        edits[f"as {dtype}"] = partial(array.astype, dtype)
    for value in (-1, 0, 1000, 2**31 - 1, np.nan, 1e38):
        edits[f"with {value}"] = partial(replace_element, value)
    name = rng.choice(list(edits))
    try:
        np.save(stream, edits[name]())
    except (
        ValueError,
        IndexError,
        TypeError,
        OverflowError,
    ):  # the edit does not apply to this array
        return _mutate_array(content, rng)
    return stream.getvalue(), name
