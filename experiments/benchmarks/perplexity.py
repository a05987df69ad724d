"""Time to a held-out perplexity on one thread, beside an earlier release and tomotopy's HDP.

The scores are means over the seeds. "last" scores the last sweep alone, and "averaged" scores
`components_`, which averages the kept samples.
"""

import time

import numpy as np

import dhdp
from dhdp.plot.style import create_figure, hide_outer_spines, save_figure

from ..common import cache_results, parse_options, print_table
from .measuring import import_peer
from .sampler_runs import (
    add_documents,
    average_rows,
    format_race,
    read_counts,
    run_sampler,
    split_counts,
)

MARKS = (10, 20, 30, 40, 50, 60, 70, 80, 100, 120, 150, 180, 220, 260, 300, 400, 500)
BASELINE_MARKS = (100, 300, 500)
# Tuned on a split of the training documents; tomotopy's defaults find few themes.
PEER_SETTINGS = {
    "KOS": {"alpha": 1, "gamma": 1, "eta": 0.1},
    "AP": {"alpha": 10, "gamma": 10, "eta": 0.03},
}


def measure_dhdp(corpus, seed, marks, baseline):
    train, test = split_counts(read_counts(corpus))
    settings = {"random_state": seed}
    return run_sampler(baseline, settings=settings, train=train, marks=marks, test=test)


def measure_tomotopy(corpus, marks):
    train, test = split_counts(read_counts(corpus))
    model = import_peer("tomotopy").HDPModel(initial_k=200, seed=0, **PEER_SETTINGS[corpus])
    rows, seconds = [], 0.0
    add_documents(model, train)
    for n_sweeps in np.diff([0, *marks]):
        start = time.process_time()
        model.train(int(n_sweeps), workers=1)
        seconds += time.process_time() - start
        live = list(filter(model.is_live_topic, range(model.k)))
        weights = np.full((len(live), train.shape[1]), model.eta)  # for words that it never saw
        weights[:, list(map(int, model.used_vocabs))] = [
            model.get_topic_word_dist(theme, normalize=False) for theme in live
        ]
        perplexity = dhdp.completion_perplexity(weights / weights.sum(axis=1)[:, None], test)
        rows.append({"seconds": seconds, "last": perplexity, "sweeps": model.global_step})
    return rows


def measure_curves(corpus, options):
    """Return the mean curve of each sampler that can run."""
    ours, peer = (cache_results(one, options.output) for one in (measure_dhdp, measure_tomotopy))
    seeds, curves = range(options.n_seeds), {}
    marks = tuple(mark for mark in MARKS if mark <= options.n_sweeps)
    curves["dhdp"] = average_rows([ours(corpus, seed, marks, "") for seed in seeds])
    if options.baseline:
        targets = tuple(mark for mark in BASELINE_MARKS if mark <= options.baseline_sweeps)
        runs = [ours(corpus, seed, targets, options.baseline) for seed in seeds]
        curves["baseline"] = average_rows(runs)
    if corpus in PEER_SETTINGS and import_peer("tomotopy"):
        curves["tomotopy HDP"] = average_rows([peer(corpus, marks[: MARKS.index(300) + 1 : 2])])
    return curves


def list_races(results):
    for corpus, curves in results.items():
        ours = curves["dhdp"]
        for name, other in curves.items():
            indices = {"dhdp": [], "baseline": range(len(other["sweeps"]))}.get(name, [-1])
            for index in indices:
                for score in ("last", "averaged") if "averaged" in other else ("last",):
                    target, seconds = other[score][index], other["seconds"][index]
                    sampler = f"{name}, {other['sweeps'][index]:.0f} sweeps, {score}"
                    race = format_race(ours, ours[score] <= target, seconds)
                    yield corpus, sampler, f"{target:.0f}", f"{seconds:.1f} s", *race


def draw_curves(results, path):
    figure = create_figure((3.2 * len(results), 3.8))
    for index, (corpus, curves) in enumerate(results.items(), 1):
        axes = hide_outer_spines(figure.add_subplot(1, len(results), index))
        for colour, name in enumerate(("dhdp", "baseline", "tomotopy HDP")):
            if name in curves:
                label = "dhdp 0.2.0" if name == "baseline" else name
                axes.plot(
                    curves[name]["seconds"], curves[name]["last"], f"C{colour}.-", label=label
                )
        axes.set(title=corpus, xlabel="seconds", xscale="log")
    figure.axes[0].set_ylabel("held-out perplexity of the last sweep")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=3, frameon=False)
    save_figure(figure, path)


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        corpora=("KOS", "AP", "BBC", "AP-long"),
        baseline="",
        n_seeds=3,
        n_sweeps=500,
        baseline_sweeps=300,
        figures_only=False,
    )
    results = {corpus: measure_curves(corpus, options) for corpus in options.corpora}
    draw_curves(results, options.figures / "perplexity.png")
    names = "seconds", "last", "averaged", "n_themes"
    print_table(
        ("Corpus", "Seconds", "Last sweep", "Averaged", "Themes"),
        (
            (corpus, *(f"{curves['dhdp'][name][-1]:.1f}" for name in names))
            for corpus, curves in results.items()
        ),
    )
    header = "Corpus", "Target from", "Perplexity", "Its time", "dhdp", "Ratio"
    print_table(header, list_races(results))


if __name__ == "__main__":
    main()
