"""The sampler beside an earlier release: on visual words, on planted themes, and with linkage."""

import numpy as np
from scipy import sparse

from ..common import cache_results, parse_options, print_table
from ..recognition.corpus import build_default_corpus, build_thesis_corpus
from .sampler_runs import average_rows, draw_planted_corpus, format_race, read_counts, run_sampler

THESIS_SETTINGS = {
    "alpha": 0.1,
    "gamma": 1,
    "eta": 0.05,
    "start": "words",
    "table_damping": 0,
    "dish_damping": 0.75,
}


def read_visual_words(n_train, word_fraction):
    thesis_counts, labels = build_thesis_corpus("thesis-e1", n_train, word_fraction)
    return {"E1": sparse.csr_array(thesis_counts), "Default": build_default_corpus(n_train)}, labels


def average_seeds(options, baseline, **job):
    runs = [
        run_sampler(baseline, settings={"random_state": seed}, **job)
        for seed in range(options.n_seeds)
    ]
    return average_rows(runs)


def list_joint_rows(corpora, options):
    marks = np.unique(np.geomspace(1, 3 * options.n_sweeps, 20).astype(int)).tolist()
    for name, counts in corpora.items():
        old = average_seeds(options, options.baseline, train=counts, marks=[options.n_sweeps])
        new = average_seeds(options, "", train=counts, marks=marks)
        (target,), (seconds,) = old["log_joint"], old["seconds"]
        race = format_race(new, new["log_joint"] >= target, seconds)
        yield name, f"{target:.0f}", f"{seconds:.2f} s", *race, f"{new['log_joint'][-1]:.0f}"


def list_planted_rows(options):
    counts, themes = draw_planted_corpus(*options.planted_sizes, (0.05, 0.01), seed=0)
    job = {"train": counts, "planted": themes}
    marks = [options.n_sweeps * tenths // 10 for tenths in (1, 2, 3, 5, 10)]
    old = average_seeds(options, options.baseline, marks=marks, **job)
    new = average_seeds(options, "", marks=[*marks, 2 * options.n_sweeps], **job)
    for seconds, recovered in zip(old["seconds"], old["recovered"], strict=True):
        in_time = np.append(0, new["recovered"][new["seconds"] <= seconds])[-1]
        yield f"{seconds:.2f} s", f"{recovered:.1f}", f"{in_time:.1f}"


def list_linkage_rows(corpora, labels, options):
    rng, n_sweeps = np.random.default_rng(0), options.n_sweeps
    default_settings = {"eta": 0.5, "max_acquaintances": 16, "start": 400}
    cases = {
        "KOS": ({}, read_counts("KOS"), None, n_sweeps // 2),
        "Default method's words": (default_settings, corpora["Default"], labels, n_sweeps // 6),
        "E1": (THESIS_SETTINGS, corpora["E1"], labels, n_sweeps),
    }
    for length in options.lengths:
        counts = rng.multinomial(length, rng.dirichlet(np.ones(1000), 5))
        cases[f"5 documents of {length:,} tokens"] = ({}, counts, None, 5)
    for name, (settings, train, classes, mark) in cases.items():
        old, new = (
            run_sampler(baseline, "DHDP", settings, train=train, labels=classes, marks=[mark])[0]
            for baseline in (options.baseline, "")
        )
        times = old["seconds"], new["seconds"]
        yield name, mark, *(f"{seconds:.2f} s" for seconds in times), f"{times[0] / times[1]:.1f}"


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        baseline="",
        n_seeds=2,
        n_sweeps=100,
        n_train=100,
        word_fraction=1.0,
        planted_sizes=[50, 2000, 100, 5000],  # themes, documents, their length, words
        lengths=[2000, 20_000],
    )
    read = cache_results(read_visual_words, options.output)
    corpora, labels = read(options.n_train, options.word_fraction)
    header = "Words", "Baseline's log joint", "Its time", "dhdp", "Ratio", "dhdp's last log joint"
    print_table(header, list_joint_rows(corpora, options))
    print_table(("Time", "Baseline recovers", "dhdp recovers"), list_planted_rows(options))
    header = "DHDP on", "Sweeps", "Baseline", "dhdp", "Ratio"
    print_table(header, list_linkage_rows(corpora, labels, options))


if __name__ == "__main__":
    main()
