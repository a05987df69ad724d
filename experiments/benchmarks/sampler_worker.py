"""One timed run of a sampler, from the manual's API alone, so that any release can run it.

`sampler_runs.run_sampler` starts this file as a script, and sends it a job on standard input.
"""

import pickle
import sys
import time

import numpy as np

import dhdp


def measure_run(estimator, settings, train, marks, labels=None, test=None, planted=None):
    """Return one row of measurements for each number of sweeps in `marks`.

    The run is extended from mark to mark, so each row is that of a run with this `n_sweeps`.
    """
    estimator_class, tiny = getattr(dhdp, estimator), np.eye(3) * 9
    estimator_class(**settings).set_params(n_sweeps=21).fit(tiny).perplexity(tiny)  # compile
    model, rows, seconds, start = estimator_class(**settings), [], 0.0, time.process_time()
    model.initialise(train, labels)
    for n_sweeps in marks:
        for _ in model.set_params(n_sweeps=n_sweeps).sweeps(every=None):
            pass
        seconds += time.process_time() - start
        row = {name: trace[0, -1] for name, trace in model.trace_.items()}
        row |= {"sweeps": n_sweeps, "seconds": seconds}
        if test is not None:
            row["averaged"] = row["last"] = model.perplexity(test)
            if samples := model.chains_[0].samples:
                last = samples[-1].theme_words.toarray() + row["eta"]
                row["last"] = dhdp.completion_perplexity(last / last.sum(axis=1)[:, None], test)
        if planted is not None:
            row["recovered"] = count_recovered(planted, model.components_)
        rows.append(row)
        start = time.process_time()
    return rows


def count_recovered(planted, components):
    """Return how many planted themes have a component at a cosine of 0.9 or more."""
    first, second = (one / np.linalg.norm(one, axis=1)[:, None] for one in (planted, components))
    return int(np.sum((first @ second.T).max(axis=1) >= 0.9))


if __name__ == "__main__":
    pickle.dump(measure_run(**pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
