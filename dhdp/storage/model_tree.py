"""Conversion between a model and its JSON tree, and the migration of older trees.

JSON scalars and lists represent themselves. Every JSON object has a ``type``: a container, an
array, a random generator, or the tag of a schema.
"""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_sparse, freeze_random_state

from .schema import Node
from .schemas import SCHEMAS

_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
_SCHEMAS_BY_TAG = {schema.tag: schema for schema in SCHEMAS}
_SCHEMAS_BY_VERSION_1_TAG = {schema.version_1_tag: schema for schema in SCHEMAS}


def encode_tree(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return the JSON tree of `value`, and add its arrays to `arrays` by file name."""

    def encode_items(items: dict[str, Any]) -> dict[str, Any]:
        return {key: encode_tree(item, arrays) for key, item in items.items()}

    match value:
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case os.PathLike():
            return os.fspath(value)
        case _ if type(value) is list:
            return [encode_tree(item, arrays) for item in value]
        case dict() if all(isinstance(key, str) for key in value):
            return {"type": "dict", "items": encode_items(value)}
        case _ if type(value) in (tuple, range):
            return {"type": "tuple", "items": encode_tree(list(value), arrays)}
        case np.ndarray():
            file_name = f"{len(arrays)}.npy"
            arrays[file_name] = np.array(value.tolist()) if value.dtype == object else value
            return {"type": "array", "file": file_name}
        case sparse.csr_array():
            components = encode_tree([value.data, value.indices, value.indptr], arrays)
            return {"type": "csr", "shape": list(map(int, value.shape)), "parts": components}
        case np.random.Generator(bit_generator=np.random.PCG64()):
            return {"type": "pcg64", "state": value.bit_generator.state}
    for schema in SCHEMAS:
        if schema.matches_class(type(value)):
            node = schema.create_node(value)
            if "random_state" in node.fields:
                node.fields["random_state"] = freeze_random_state(node.fields["random_state"])
            fields, fitted = encode_items(node.fields), encode_items(node.fitted)
            return {"type": node.tag, "fields": fields, "fitted": fitted}
    raise TypeError(f"cannot save {type(value).__name__}: the model format has no tag for it")


def decode_tree(tree: Any, format_version: int, read_array: Callable[[str], np.ndarray]) -> Any:
    """Return the model that a JSON tree of `format_version` describes."""
    nodes = _parse_tree(tree, read_array)
    if format_version == 1:
        nodes = _map_nodes(_upgrade_version_1, nodes)
    return _map_nodes(_create_object, nodes)


def _parse_tree(tree: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    def parse_items(items: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(items, _parse_tree(list(items.values()), read_array), strict=True))

    match tree:
        case list():
            return _map_containers(lambda item: _parse_tree(item, read_array), tree)
        case {"type": "dict", "items": items}:
            return parse_items(items)
        case {"type": "tuple", "items": items}:
            return tuple(_parse_tree(items, read_array))
        case {"type": "array", "file": file_name}:
            return read_array(file_name)
        case {"type": "csr", "parts": components, "shape": shape}:
            matrix = sparse.csr_array(tuple(_parse_tree(components, read_array)), tuple(shape))
            check_sparse(matrix)
            return matrix
        case {"type": "pcg64", "state": state}:
            generator = np.random.Generator(np.random.PCG64())
            generator.bit_generator.state = state
            return generator
        case dict():
            return Node(tree["type"], parse_items(tree["fields"]), parse_items(tree["fitted"]))
    return tree


def _map_nodes(function: Callable[[Node], Any], value: Any) -> Any:
    """Replace each node in `value` by `function(node)`, children first."""
    match value:
        case list() | tuple():
            return type(value)(_map_containers(lambda item: _map_nodes(function, item), value))
        case dict():
            return dict(zip(value, _map_nodes(function, list(value.values())), strict=True))
        case Node(tag, fields, fitted):
            return function(Node(tag, _map_nodes(function, fields), _map_nodes(function, fitted)))
    return value


def _map_containers(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Apply `function` to the items that are not scalars. A vocabulary has millions of scalars."""
    return [item if type(item) in _SCALAR_TYPES else function(item) for item in items]


def _upgrade_version_1(node: Node) -> Node:
    # A node whose class no longer exists keeps its tag, for its parent's upgrade to replace.
    if schema := _SCHEMAS_BY_VERSION_1_TAG.get(node.tag):
        node.tag = schema.tag
        if schema.upgrade:
            schema.upgrade(node)
    return node


def _create_object(node: Node) -> Any:
    if node.tag not in _SCHEMAS_BY_TAG:
        raise ValueError(f"unknown type tag {node.tag!r}")
    return _SCHEMAS_BY_TAG[node.tag].create_object(node)
