import base64
import io
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from crf_reference import draw_bars
from matplotlib.cbook import is_math_text
from PIL import Image

import dhdp
from dhdp.analysis.results import Results, SplitResult
from dhdp.plot.report.figure_sets import draw_classifier_figures
from dhdp.plot.report.page import build_evaluation_context, render_html

MARKUP, NON_ASCII = "<b>$x$&", "café 猫 बिल्ली"


class Page(HTMLParser):
    """A report as a browser parses it: its tags, their attributes and its text."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.texts = path.read_text("utf-8"), [], []
        self.feed(self.source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def get_images(self, alt):
        sources = (attributes["src"] for _, attributes in self.tags if attributes.get("alt") == alt)
        return [base64.b64decode(source.partition(",")[2]) for source in sources]


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    """Two splits of four images. Red is misclassified twice, and blue once with a higher score."""
    directory = tmp_path_factory.mktemp("private directory")
    images = [str(directory / f"{colour}.png") for colour in ("red", "blue", "white", "black")]
    for colour, path in zip(("red", "blue"), images, strict=False):
        Image.new("RGB", (600, 400), colour).save(path)
    labels = [MARKUP, MARKUP, NON_ASCII, NON_ASCII]

    def create_split(predicted, scores, iou):
        control = {"image size alone": [MARKUP] * 4}
        return SplitResult(images, labels, predicted, scores, control, [iou], [0.25], {}, {})

    splits = [
        create_split([NON_ASCII, MARKUP, NON_ASCII, NON_ASCII], [0.6, 1, 1, 1], 0.7),
        create_split([NON_ASCII, NON_ASCII, NON_ASCII, MARKUP], [0.7, 0.9, 1, 0.5], 0.9),
    ]
    settings = {
        "classifier": "DummyClassifier",
        "features": str(directory / "my model"),
        "steps": repr([directory / "cache", r"C:\Users\someone\weights"]),
        "hub": "facebook/dinov2-small",
    }
    Results(MARKUP, [MARKUP, NON_ASCII], settings, {}, 0, {}, splits).write(directory)
    with warnings.catch_warnings(action="error"):
        return Page(dhdp.plot.write_figures(directory, directory)), directory


@pytest.fixture(scope="module")
def sampling(tmp_path_factory):
    model = dhdp.HDP(n_sweeps=40, n_chains=2).fit(draw_bars(40)[0], vocabulary=[MARKUP] * 25)
    directory = tmp_path_factory.mktemp("run")
    return Page(dhdp.plot.write_sampler_figures(model, directory, [MARKUP, NON_ASCII] * 20)), model


@pytest.mark.parametrize("fixture_name", ["evaluation", "sampling"])
def test_a_page_loads_nothing_and_shows_names_as_typed(fixture_name, request):
    page, _ = request.getfixturevalue(fixture_name)
    ids = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    for tag, attributes in page.tags:
        assert tag not in ("script", "iframe", "object", "embed", "base")
        for url in (attributes[name] for name in ("src", "srcset", "href") if name in attributes):
            assert url.startswith("data:") or url in ids
    assert not re.search(r"url\(|@import|https?:", page.source)
    assert MARKUP in page.texts and MARKUP not in page.source


def test_figures_show_names_as_typed():
    (label,) = dhdp.plot.plot_class_themes(np.ones((1, 2)), [MARKUP]).get_yticklabels()
    assert not is_math_text(label.get_text())
    assert label.get_text().replace(r"\$", "$") == MARKUP


@pytest.mark.parametrize(
    "name, expected",
    [
        ("\x1b[2J\x00a\r\nb\x9b", r"\x1b[2J\x00a\r\nb\x9b"),
        ("a\u202egnp.exe", r"a\u202egnp.exe"),
        ("caf\udce9", r"caf\udce9"),
        ("می\u200cروم", "می\u200cروم"),
    ],
)
def test_figures_escape_control_characters(name, expected, tmp_path):
    axes = dhdp.plot.plot_class_themes(np.ones((1, 2)), [name])
    assert axes.get_yticklabels()[0].get_text() == expected
    assert dhdp.plot.plot_top_words([[name]], np.ones(1)).texts[0].get_text() == expected
    dhdp.plot.save_figure(axes, tmp_path / "figure.svg")
    ElementTree.parse(tmp_path / "figure.svg")  # raises on a raw control character


def test_pages_escape_control_characters(tmp_path):
    name, classes = "\x1b[2J\x07", ["\x1b[2J\x07", "b"]
    split = SplitResult([name] * 2, classes, classes[::-1], [1, 1], {name: classes}, [], [], {}, {})
    results = Results(name, classes, {name: name}, {}, 0, {}, [split], method=name)
    model = dhdp.HDP(n_sweeps=1).fit([[2, 1]], vocabulary=classes)
    for html in (
        render_html(build_evaluation_context(results, None), {}),
        dhdp.plot.write_sampler_figures(model, tmp_path).read_text("utf-8"),
    ):
        assert r"<bdi>\x1b[2J\x07</bdi>" in html
        assert "\x1b" not in html and "\x07" not in html


def test_top_words_may_have_rows_of_different_lengths():
    axes = dhdp.plot.plot_top_words([np.array(["a", "b"]), np.array(["c"])], np.array([3, 1]))
    assert [text.get_text() for text in axes.texts] == ["a b", "c"]
    assert [bar.get_width() for bar in axes.patches] == [0.75, 0.25]


def test_tables_give_the_mean_and_standard_deviation(evaluation):
    text = evaluation[0].text
    assert "Mean class accuracy, % 50.00 ± 35.36" in text  # 75 and 25
    assert f"{MARKUP} (2) 25.00 ± 35.36 {NON_ASCII} (2) 75.00 ± 35.36" in text
    assert "height and width 50.00 ± 0.00" in text
    assert "predicted masks 0.800 ± 0.141" in text
    assert f"{MARKUP} {NON_ASCII} 3 75.0% {NON_ASCII} {MARKUP} 1 25.0%" in text


def test_mistakes_are_sorted_by_score_and_have_thumbnails(evaluation):
    page, _ = evaluation
    assert re.findall(r"at (\d+)% (\w+)", page.text) == [
        ("90", "blue"),
        ("70", "red"),
        ("50", "black"),
    ]
    channels = [
        np.mean(Image.open(io.BytesIO(jpeg)), (0, 1)).argmax() for jpeg in page.get_images("")
    ]
    assert channels == [2, 0] and "image unavailable" in page.text


def test_a_page_names_no_directory(evaluation):
    page, directory = evaluation
    assert directory.name not in page.text and "someone" not in page.text
    assert "…/my model" in page.texts and "facebook/dinov2-small" in page.texts


def test_the_page_embeds_the_png_file(evaluation):
    page, directory = evaluation
    (embedded,) = page.get_images("confusion")
    with Image.open(io.BytesIO(embedded)) as shown, Image.open(directory / "confusion.png") as file:
        errors = np.asarray(shown.convert("RGB"), int) - np.asarray(file.convert("RGB"))
    assert np.abs(errors).max() <= 12  # the page's copy has a palette


def test_a_run_shows_its_verdict_and_every_theme_once_in_a_group(sampling):
    page, model = sampling
    convergence = dhdp.diagnose(model)
    assert convergence.verdict in page.text and f"Verdict {convergence.status}" in page.text
    assert next(attributes["id"] for tag, attributes in page.tags if tag == "section") == "groups"
    details = "".join(re.findall(r"<details>.*?</details>", page.source, re.DOTALL))
    themes = re.findall(r'<th class="number">(\d+)</th>', details)
    assert sorted(map(int, themes)) == list(range(len(model.theme_sizes_)))
    assert page.text.count("with shuffled labels: 0.") == 2  # by group and by theme


def test_a_classifiers_figures_and_report_have_the_control(default_classifier, tmp_path):
    _, information, shuffled = dhdp.measure_themes(default_classifier)
    expected = f"Class information: {information:.2f}; with shuffled labels: {shuffled:.2f}"
    figures = dict(draw_classifier_figures(default_classifier))
    for name in ("class-themes", "theme-distributions"):
        assert figures[name].figure.get_supxlabel() == expected
    dhdp.save(default_classifier, tmp_path / "model")
    assert expected in Page(dhdp.plot.write_figures(tmp_path / "model", tmp_path)).text


def test_a_users_figure_or_page_of_the_same_name_is_kept(evaluation, tmp_path):
    dhdp.plot.save_figure(dhdp.plot.plot_theme_sizes(np.ones(3)), tmp_path / "accuracy.png")
    (tmp_path / "report.html").write_text("<h1>My thesis</h1>")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for _ in range(2):
        with pytest.warns(match=r"not replacing accuracy\.png, report\.html,"):
            assert dhdp.plot.write_figures(evaluation[1], tmp_path) is None
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert (tmp_path / "confusion.png").exists()
