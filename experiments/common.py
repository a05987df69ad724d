"""Options, cached runs and tables for the experiment scripts."""

import argparse
from functools import cache
from pathlib import Path

import joblib
import numpy as np

import dhdp
from dhdp.cli import app
from dhdp.datasets.splits import draw_splits
from shapemask import group_copies

ROOT = Path(__file__).resolve().parents[1]


def parse_options(description, arguments, **defaults):
    """Parse `arguments`, or the command line if it is None, with one option per keyword.

    The keyword's value is the option's default and sets its type. False makes a flag, a list takes
    several values, and a tuple takes several of its own items. The defaults are the published
    sizes. Every script also has `--output`, for cached runs, and `--figures`.
    """
    parser = argparse.ArgumentParser(description=description)
    defaults = {"output": ROOT / "out" / "experiments", "figures": ROOT / "figures"} | defaults
    for name, default in defaults.items():
        match default:
            case False:
                settings = {"action": "store_true"}
            case list():
                settings = {"nargs": "+", "type": type(default[0])}
            case tuple():
                settings = {"nargs": "+", "choices": default}
            case _:
                settings = {"type": type(default)}
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, default=default, help="default: %(default)s", **settings)
    options = parser.parse_args(arguments)
    for directory in (options.output, options.figures):
        directory.mkdir(parents=True, exist_ok=True)
    return options


@cache
def _hash_packages():
    root = Path(dhdp.__file__).parents[1]
    paths = [
        path for name in ("dhdp", "shapemask") for path in sorted(root.glob(f"{name}/**/*.py"))
    ]
    return joblib.hash([path.read_bytes() for path in paths])


def get_cache_directory(output_directory):
    """Return the directory of cached runs. It changes whenever the packages' source changes."""
    return output_directory / "cache" / _hash_packages()[:12]


def cache_results(function, output_directory, ignore=None):
    """Return `function` with its results cached on disk, so that an interrupted script resumes.

    The arguments named in `ignore` are not part of the key. Editing the function's module
    invalidates the cache.
    """
    script = Path(function.__code__.co_filename)
    directory = get_cache_directory(output_directory) / joblib.hash(script.read_bytes())[:12]
    function.__module__ = script.stem  # the same key whether the script is run or imported
    return joblib.Memory(directory, verbose=0).cache(function, ignore=ignore)


def draw_grouped_splits(data, *arguments):
    """Return the splits that `dhdp evaluate` draws: copies are never on both sides."""
    return draw_splits(data.labels, *arguments, groups=group_copies(data.images))


def scale_word_count(classifier, fraction):
    """Multiply the classifier's `n_words` by `fraction`, so that a few images suffice to fit it."""
    n_words = np.ceil(np.multiply(classifier.n_words, fraction)).astype(int)
    return classifier.set_params(n_words=n_words.tolist())


def run_command(*arguments):
    """Run ``dhdp`` with these arguments in this process, and exit if it fails."""
    if status := app(list(map(str, arguments)), standalone_mode=False):
        raise SystemExit(status)


def print_table(header, rows):
    """Print a Markdown table, each row as soon as it is computed."""
    print(f"| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
