"""One command draws every figure, and the manual shows them all."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from experiments.figures import SCRIPTS

ROOT = Path(__file__).parents[1]
FIGURES = {path.name for path in (ROOT / "figures").glob("[!.]*")}


def test_every_figure_has_a_script():
    assert {f"{name}.png" for name in SCRIPTS} == FIGURES


@pytest.mark.parametrize("script", sorted(set(SCRIPTS.values())))
def test_figure_script_accepts_figures_only(script):
    assert "figures_only=False" in Path(find_spec(f"experiments.{script}").origin).read_text(
        "utf-8"
    )


def test_every_figure_is_shown():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "".join(page.read_text("utf-8") for page in pages)
    assert set(re.findall(r"figures/([^)\s]+)\)", text)) == FIGURES
