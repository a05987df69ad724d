import os
from pathlib import Path

import pytest

import dhdp
from dhdp.datasets.splits import draw_splits


def pytest_addoption(parser):
    parser.addoption(
        "--write-skipped",
        type=Path,
        metavar="FILE",
        help="write the ids of the skipped tests to FILE, so that `pytest @FILE` runs only those",
    )


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--write-skipped"):
        node_ids = {report.nodeid for report in terminalreporter.stats.get("skipped", [])}
        path.write_text("".join(f"{node_id}\n" for node_id in sorted(node_ids)))


@pytest.fixture(scope="session")
def real_data():
    """The directory of real data sets. Tests that use it are skipped without DHDP_DATA."""
    if not os.environ.get("DHDP_DATA"):
        pytest.skip("DHDP_DATA is not set")
    return Path(os.environ["DHDP_DATA"]).resolve()


@pytest.fixture(scope="session")
def sample_directories(tmp_path_factory):
    """The synthetic sample's image directory and mask directory. Tests must not modify them."""
    return dhdp.datasets.write_synthetic_sample(tmp_path_factory.mktemp("sample"), n_per_class=10)


@pytest.fixture(scope="session")
def sample_split(sample_directories):
    """Seven training images and three test images of each synthetic class."""
    data = dhdp.load_dataset(*sample_directories)
    return tuple(map(data.subset, draw_splits(data.labels)[0]))


@pytest.fixture(scope="session")
def default_classifier(sample_split):
    """The default method, fitted with masks. Tests must not modify it."""
    train, _ = sample_split
    return dhdp.make_classifier(n_words=800).fit(train.images, train.labels, train.masks)
