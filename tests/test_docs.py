"""The manual's Python examples run, and its commands and links are valid."""

import argparse
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import typer

import dhdp
import shapemask
from dhdp.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_python_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", list(filter(find_python_examples, PAGES)), ids=lambda page: page.name
)
def test_examples_run(page, sample_directories, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, name in zip(sample_directories, ("photos", "masks"), strict=True):
        shutil.copytree(source, name, ignore=shutil.ignore_patterns("s*-*", "00[6-9].*"))
    rng = np.random.default_rng(0)
    articles = (" ".join(f"word{word}" for word in rng.poisson(mean, 30)) for mean in range(40))
    Path("articles.txt").write_text("\n".join(articles))
    data = dhdp.load_dataset("photos")
    image = shapemask.read_image(data.images[0])
    namespace = {
        "train_images": data.images,
        "train_labels": data.labels,
        "test_images": data.images[:2],
        "image": image,
        "sample_of_descriptors": shapemask.dense_sift(image, step=4).descriptors,
        "feature_maps": rng.random((len(data.images), 8, 8, 5)),
        "labels": data.labels,
    }
    for code in find_python_examples(page):
        exec(code, namespace)


def test_shell_examples_use_options_that_exist():
    text = "".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^dhdp ([^>\n]*)", blocks, re.MULTILINE)
    assert len(lines) > 10
    commands = typer.main.get_command(app).commands
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        commands[name].make_context(name, arguments)  # raises on a usage error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_experiment_commands_are_valid(page, monkeypatch):
    def parse_and_exit(parser, arguments):
        _, unknown = parser.parse_known_args(arguments)
        assert unknown == []
        raise SystemExit(0)

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_exit)
    text = page.read_text("utf-8")
    assert "python experiments/" not in text, "scripts run as modules"
    for module, arguments in re.findall(r"python -m (experiments\.[a-z\d_.]+)(?: ([^`]*))?`", text):
        with pytest.raises(SystemExit, match="0"):
            import_module(module).main(shlex.split(arguments))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
