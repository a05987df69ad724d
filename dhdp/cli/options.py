"""Options that several commands share."""

import ast
import math
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

Output = Annotated[Path, Option("--output", "-o", help="The output directory.", show_default=False)]
Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0)]
Jobs = Annotated[
    int, Option(help="Threads: -1 is all cores, -2 all but one. It does not change the result.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, as in tcp://host:8786.")
]
Groups = Annotated[
    int | None, Option(help="Cut the theme tree into this many groups; by default, it chooses.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any parameter of the estimator. May be repeated."),
]
Grid = Annotated[
    list[str] | None,
    Option(
        "--grid",
        metavar="NAME=A,B,...",
        help="Run each value of a parameter, and compare the runs. May be repeated.",
    ),
]
FigureFormat = Annotated[
    Literal["png", "pdf", "svg"], Option(help="The figures' files; the report embeds its own.")
]

_KEYWORDS = {"true": True, "false": False, "none": None}


def omit_none(**options: Any) -> dict[str, Any]:
    """Return the options that were given."""
    return {name: value for name, value in options.items() if value is not None}


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    """Parse ``name=value`` pairs. A value is a Python literal, or else a string."""
    pairs = (_split_assignment("--set", "name=value", item) for item in assignments or [])
    return {name: _parse_value(f"--set {name}", text) for name, text in pairs}


def parse_grid(assignments: list[str] | None, fixed: Collection[str] = ()) -> dict[str, list[Any]]:
    """Parse ``name=a,b,...`` pairs. No name may be among the `fixed` parameters."""
    grid = {}
    for assignment in assignments or []:
        name, text = _split_assignment("--grid", "name=a,b,...", assignment)
        if name in grid or name in fixed:
            raise ValueError(f"--grid {name} conflicts with another option that sets {name}")
        grid[name] = [_parse_value(f"--grid {name}", item) for item in split_list("--grid", text)]
    return grid


def split_list(option: str, text: str) -> list[str]:
    """Split `text` at the commas that are outside brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    if depth or not all(map(str.strip, items)):
        raise ValueError(f"{option} expects values separated by commas; got {text!r}")
    return [item.strip() for item in items]


def _split_assignment(option: str, expected: str, assignment: str) -> tuple[str, str]:
    name, separator, text = map(str.strip, assignment.partition("="))
    if not (name and separator):
        raise ValueError(f"{option} expects {expected}; got {assignment!r}")
    if name == "method":
        raise ValueError(f"choose a method with --method, not with {option}")
    return name.replace("-", "_"), text


def _parse_value(option: str, text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            value = ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, ArithmeticError, MemoryError, RecursionError:
        value = _KEYWORDS.get(text.lower(), text)
    if not _is_plain_value(value):
        expected = "a finite number, a string, true, false, none or a list of these"
        raise ValueError(f"{option} must be {expected}; got {text}")
    return value


def _is_plain_value(value: Any) -> bool:
    """Return whether a model file and ``results.json`` can store `value`."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain_value, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str | None)
