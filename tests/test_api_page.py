"""docs/api.md lists every public function, and each listed name resolves after a plain import."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/api.md").read_text("utf-8")
DOCUMENTED_NAMES = [
    f"{package}.{name}"
    for package, rows in re.findall(r"\| In `([\w.]+)` .*\n((?:\|.*\n)+)", PAGE)
    for first_cell in re.findall(r"^\| (`[^|]*)", rows, re.MULTILINE)
    for name in re.findall(r"`(.*?)`", first_cell)
]


@pytest.mark.parametrize("package", ["dhdp", "shapemask"])
def test_every_listed_name_resolves_in_a_new_process(package):
    names = [name for name in DOCUMENTED_NAMES if name.startswith(f"{package}.")]
    assert len(names) > 10
    # Resolving one name can import the submodule of another, so the deepest names come first.
    names.sort(key=lambda name: -name.count("."))
    code = "\n".join([f"import {package}", *names])
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("package", ["dhdp", "dhdp.datasets", "dhdp.spm", "dhdp.plot", "shapemask"])
def test_every_exported_function_is_listed(package):
    documented, module = list(map(resolve_name, DOCUMENTED_NAMES)), import_module(package)
    exported = (getattr(module, name) for name in module.__all__)
    functions = [value for value in exported if callable(value) and not isinstance(value, type)]
    assert functions and [value.__name__ for value in functions if value not in documented] == []
