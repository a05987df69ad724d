"""How a Python class maps to the literal tag and keys that a model file holds."""

import inspect
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Node:
    """A saved object as plain data. Its values are JSON values, arrays, containers and nodes."""

    tag: str
    fields: dict[str, Any]
    fitted: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Schema:
    """The saved form of one class. Renaming a Python name must never change `tag` or a key.

    Attributes
    ----------
    tag : str
    class_path : str
        "module:Class". The module is imported only when a model needs the class.
    fields : str
        The constructor's parameters, separated by spaces, as "key" or "key=parameter".
    fitted : str
        An estimator's fitted attributes, as "key" (for `key_`) or "key=attribute_".
    version_1_tag : str, optional
    upgrade : callable, optional
        Rewrites a node of format version 1 in place. Its child nodes are already upgraded.
    """

    tag: str
    class_path: str
    fields: str
    fitted: str = ""
    version_1_tag: str | None = None
    upgrade: Callable[[Node], None] | None = None

    def matches_class(self, candidate: type) -> bool:
        has_same_name = self.class_path.endswith(f":{candidate.__name__}")
        return has_same_name and pkgutil.resolve_name(self.class_path) is candidate

    def create_node(self, value: Any) -> Node:
        """Return the state of `value`. Raise a TypeError if any of it has no key."""
        parameters, attributes = _parse_keys(self.fields), _parse_keys(self.fitted, "_")
        fitted_names = [name for name in getattr(value, "__dict__", ()) if _is_fitted_name(name)]
        names = {*inspect.signature(type(value)).parameters, *fitted_names}
        if unknown := names - {*parameters.values(), *attributes.values()}:
            raise TypeError(
                f"cannot save {type(value).__name__}: the model format has no key for "
                f"{', '.join(sorted(unknown))}"
            )
        return Node(
            self.tag,
            {key: getattr(value, name) for key, name in parameters.items()},
            {key: getattr(value, name) for key, name in attributes.items() if name in fitted_names},
        )

    def create_object(self, node: Node) -> Any:
        """Return the object that `node` describes. Its child nodes must already be objects."""
        parameters, attributes = _parse_keys(self.fields), _parse_keys(self.fitted, "_")
        self._check_keys("lacks", parameters.keys() - node.fields)
        self._check_keys("has unknown", node.fields.keys() - parameters)
        self._check_keys("has unknown", node.fitted.keys() - attributes)
        arguments = {parameters[key]: item for key, item in node.fields.items()}
        value = pkgutil.resolve_name(self.class_path)(**arguments)
        for key, item in node.fitted.items():
            setattr(value, attributes[key], item)
        return value

    def _check_keys(self, problem: str, keys: Collection[str]) -> None:
        if keys:
            raise ValueError(f"{self.tag} {problem} keys {sorted(keys)}")


def rename_keys(items: dict[str, Any], **new_keys: str) -> None:
    """Rename the keys of `items` in place, from each keyword to its value."""
    items.update({new: items.pop(old) for old, new in new_keys.items()})


def upgrade_fitted_keys(node: Node, **defaults: Any) -> None:
    """Drop the trailing underscore of version 1's fitted keys, and add the absent `defaults`."""
    if node.fitted:
        node.fitted = defaults | {key.removesuffix("_"): item for key, item in node.fitted.items()}


def _parse_keys(declaration: str, suffix: str = "") -> dict[str, str]:
    entries = (entry.partition("=") for entry in declaration.split())
    return {key: name or key + suffix for key, _, name in entries}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
