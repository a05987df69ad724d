"""Window searches: the thesis's Tables 6.1 to 6.3 and Figures 6.1, 6.2 and 6.4 to 6.6.

Each search selects on training images and is scored on test images. The thesis's Algorithm 5,
which selects on the test images, is also run, to measure its bias.
"""

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from dhdp.analysis.results import format_mean_sd
from dhdp.classification.linear import Trainer, encode_one_vs_rest
from dhdp.plot.pyramids import plot_arrangement, plot_search
from dhdp.plot.style import create_axes, create_figure, save_figure
from dhdp.spm import pyramid_windows
from dhdp.spm.grams import WindowGrams, compute_inverse_norms, score_leave_one_out
from dhdp.spm.search import (
    ArrangementScorer,
    find_greedy_path,
    find_linear_path,
    search_arrangements,
)

from ..common import print_table
from ..study import Study, format_paired_difference
from .pooled_codes import load_pooled_codes

BASELINE, BIASED = "all windows", "greedy, chosen on test images"
METHODS = {
    "circle": (BASELINE, "greedy", "linear", "swap", "per-class", BIASED),
    "grid": (BASELINE, "greedy"),
}


class SplitSearch:
    """One split's pooled codes, with scorers for its training images and its test images."""

    def __init__(self, study, classifier, train, test):
        pooled, n_jobs = load_pooled_codes(study, classifier, train), study.options.jobs
        train_codes, test_codes = pooled[train], pooled[test]
        targets = encode_one_vs_rest(study.labels, len(study.labels))
        self.train_targets, self.test_targets = targets[train], targets[test]
        self.cost, self.windows = classifier.cost, tuple(range(pooled.shape[1]))
        self.grams = WindowGrams(train_codes, n_jobs)
        self.products = [test_codes[:, index] @ train_codes[:, index].T for index in self.windows]
        self.squared_norms = [np.einsum("iwk,iwk->iw", x, x) for x in (train_codes, test_codes)]
        self.train_scorer = ArrangementScorer(self.score_training, self.train_targets, n_jobs)
        self.test_scorer = ArrangementScorer(self.score_test, self.test_targets, n_jobs)

    def score_training(self, windows):
        """Return the training images' leave-one-out scores, from these windows only."""
        return score_leave_one_out(self.grams.compute_gram(windows), self.train_targets, self.cost)

    def score_test(self, windows, classes=slice(None)):
        """Return the test images' scores from an SVM that is trained on these windows only."""
        targets = np.ascontiguousarray(self.train_targets[:, classes])
        trainer = Trainer(None, self.cost, self.grams.compute_gram(windows))
        duals, biases = trainer.solve_dual(targets, np.arange(len(targets)))
        train_scales, test_scales = (
            compute_inverse_norms(norms[:, windows].sum(axis=1))[:, None]
            for norms in self.squared_norms
        )
        products = self.products[windows[0]].copy()
        for index in windows[1:]:
            products += self.products[index]
        return test_scales * (products @ (train_scales * duals)) + biases

    def run_method(self, method):
        """Return the test accuracy, the arrangement, and the test accuracy along the search."""
        n_classes, path = self.test_targets.shape[1], []
        if method == BASELINE:
            selected = [self.windows] * n_classes
        elif method == BIASED:
            path = find_greedy_path(self.test_scorer.score, self.windows)
            selected = [self.test_scorer.select_best(path)] * n_classes
        else:
            selected = search_arrangements(method, self.train_scorer, self.windows, n_classes)
            if method == "greedy":
                path = find_greedy_path(self.train_scorer.score, self.windows)
            elif method == "linear":
                path = find_linear_path(self.train_scorer, self.windows)
        scores = np.empty(self.test_targets.shape)
        for windows in set(selected):
            classes = [index for index in range(n_classes) if selected[index] == windows]
            scores[:, classes] = self.score_test(windows, classes)
        class_indices = self.test_targets.argmax(axis=1)
        return {
            "accuracy": balanced_accuracy_score(class_indices, scores.argmax(axis=1)),
            "arrangement": np.mean([np.isin(self.windows, row) for row in selected], axis=0),
            "curve": self.test_scorer.score(path),
        }


def run_split(study, classifier, split, methods):
    search = SplitSearch(study, classifier, *split)
    # "per-class" selects among all scored arrangements, so only "greedy" may run before it.
    order = sorted(methods, key=lambda method: method not in ("greedy", "per-class"))
    return {method: search.run_method(method) for method in order}


def run_splits(study, scheme, n_train, methods):
    """Return {method: {metric: an array with one row per split}}."""
    run_cached, classifier = study.cache_results(run_split), study.make_classifier(windows=scheme)
    runs = [run_cached(classifier, split, methods) for split in study.splits_by_size[n_train]]
    return {
        method: {name: np.array([run[method][name] for run in runs]) for name in runs[0][method]}
        for method in methods
    }


def print_results(results):
    rows = (
        [
            method,
            format_mean_sd(metrics["accuracy"]),
            format_paired_difference(metrics["accuracy"], results[BASELINE]["accuracy"]),
            f"{metrics['arrangement'].sum(axis=1).mean():.1f}",
        ]
        for method, metrics in results.items()
    )
    print_table(["Search", "Accuracy", "Against all windows", "Windows"], rows)
    if BIASED in results:
        bias = format_paired_difference(results[BIASED]["accuracy"], results["greedy"]["accuracy"])
        print(f"Selection bias: {bias or 0}\n")


def draw_curves(results, n_train, path):
    circles, grid_curves = results["circle", n_train], results["grid", n_train]["greedy"]["curve"]
    curves = {f"circles, {name}": circles[name]["curve"] for name in (BIASED, "greedy", "linear")}
    axes = plot_search(curves | {"grid, greedy": grid_curves}, create_axes((7, 4.2)))
    axes.set_ylim(bottom=grid_curves[:, 3].mean())
    axes.set_title(f"Test accuracy along each search, {n_train} training images per class")
    save_figure(axes, path)


def draw_arrangements(results, train_sizes, path):
    figure = create_figure((2 + 3.5 * len(train_sizes), 3.6))
    panels = figure.subplots(2, len(train_sizes), squeeze=False, gridspec_kw={"wspace": 0.12})
    for column, n_train in zip(panels.T, train_sizes, strict=True):
        for axes, method in zip(column, ("greedy", BIASED), strict=True):
            arrangement = results["circle", n_train][method]["arrangement"]
            plot_arrangement(pyramid_windows(), arrangement, axes)
            axes.set_title(f"{n_train} train: {method}", size="medium")
    figure.colorbar(axes.collections[0], ax=panels, label="Fraction of splits that selected it")
    save_figure(figure, path)


def main(arguments=None):
    study = Study(__doc__, arguments, splits=5, figures_only=False)
    options, sizes = study.options, sorted(study.options.train)
    runs = {(scheme, n_train): METHODS[scheme] for scheme in METHODS for n_train in sizes}
    if options.figures_only:
        runs = {("circle", n_train): ("greedy", BIASED) for n_train in sizes}
        runs |= {
            ("circle", sizes[-1]): ("greedy", "linear", BIASED),
            ("grid", sizes[-1]): ("greedy",),
        }
    results = {}
    for (scheme, n_train), methods in runs.items():
        results[scheme, n_train] = run_splits(study, scheme, n_train, methods)
        if not options.figures_only:
            print(f"{scheme}, {n_train} train\n")
            print_results(results[scheme, n_train])
    draw_curves(results, sizes[-1], options.figures / "pyramid-search.png")
    draw_arrangements(results, sizes, options.figures / "pyramid-arrangement.png")


if __name__ == "__main__":
    main()
