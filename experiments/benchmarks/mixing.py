"""Whether the default sampler finds planted themes, converges, and forgets its start."""

import numpy as np

import dhdp

from ..common import parse_options, print_table
from .sampler_runs import draw_planted_corpus, read_counts, split_counts
from .sampler_worker import count_recovered


def list_planted_rows(options):
    for priors in ((0.05, 0.01), (0.1, 0.02)):
        counts, themes = draw_planted_corpus(*options.planted_sizes, priors, options.seed)
        for start in options.starts:
            model = dhdp.HDP(
                n_sweeps=options.n_sweeps, n_chains=4, n_jobs=options.jobs, start=start
            )
            diagnosis = dhdp.diagnose(model.fit(counts))
            recovered = [count_recovered(themes, model.estimate(i).components) for i in range(4)]
            r_hat, ess = (
                max(diagnosis.r_hat.values(), default=0),
                min(diagnosis.ess.values(), default=0),
            )
            yield priors, start, min(recovered), f"{r_hat:.3f}", f"{ess:.0f}", diagnosis.converged


def list_long_rows(options):
    for priors in ((1.0, 0.1), (0.3, 1.0)):
        large_counts = []
        for seed in range(options.seed, options.seed + options.n_seeds):
            counts, _ = draw_planted_corpus(3, 30, options.length, 96, priors, seed)
            sizes = dhdp.HDP(n_sweeps=options.n_sweeps).fit(counts).theme_sizes_
            large_counts.append(int(np.sum(sizes > 0.01 * sizes.sum())))
        yield priors, large_counts.count(3), " ".join(map(str, large_counts))


def list_start_rows(options):
    counts = read_counts(options.corpus)
    for settings in ({"eta": 0.3}, {"eta": 0.3, "burn_in": 0}, {}):
        models = (
            dhdp.HDP(n_sweeps=options.n_sweeps, start=start, **settings) for start in options.starts
        )
        yield settings or "defaults", *(len(model.fit(counts).theme_sizes_) for model in models)


def list_burstiness_rows(options):
    train, test = split_counts(read_counts(options.corpus))
    for burstiness in (False, True):
        model = dhdp.HDP(n_sweeps=options.n_sweeps, burstiness=burstiness).fit(train)
        yield burstiness, len(model.theme_sizes_), f"{model.perplexity(test):.0f}"


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        starts=[1, 400, 800],
        n_sweeps=500,
        seed=100,  # lower seeds were used in development
        n_seeds=10,
        planted_sizes=[50, 2000, 100, 5000],  # themes, documents, their length, words
        length=3000,
        corpus="BBC",
        jobs=1,
    )
    header = "Priors", "Start", "Fewest recovered", "Highest R-hat", "Lowest ESS", "Converged"
    print_table(header, list_planted_rows(options))
    print_table(("Priors", "Seeds with three themes", "Themes over 1%"), list_long_rows(options))
    header = "Settings", *(f"Themes from {start}" for start in options.starts)
    print_table(header, list_start_rows(options))
    print_table(("Burstiness", "Themes", "Perplexity"), list_burstiness_rows(options))


if __name__ == "__main__":
    main()
