"""Timed sampler runs of this checkout and of an earlier release, and the corpora for them.

`--baseline DIRECTORY` names a checkout of the earlier release, such as one made by
`git worktree add out/baseline 11e3469`. Its dependencies must be installed. Without the option,
the scripts measure this checkout alone.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

import dhdp
from shapemask.runtime.threads import limit_threads

from . import sampler_worker

_CORPORA = {
    "KOS": ("kos/docword.kos.txt", {}),
    "AP": ("ap/ap.dat", {}),
    "BBC": ("bbc/corpus.tsv", {"text_column": 1}),
}
_ARTICLES_PER_LONG_DOCUMENT = 4


def run_sampler(baseline="", estimator="HDP", settings=None, **job):
    """Return `sampler_worker.measure_run`'s rows, from the checkout `baseline` if it is given."""
    job |= {"estimator": estimator, "settings": settings or {}}
    if not baseline:
        with limit_threads():
            return sampler_worker.measure_run(**job)
    environment = os.environ | {"PYTHONPATH": str(Path(baseline).resolve()), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", sampler_worker.__file__]
    process = subprocess.run(
        command, input=pickle.dumps(job), stdout=subprocess.PIPE, env=environment, check=True
    )
    return pickle.loads(process.stdout)


def read_counts(name):
    """Return a corpus under $DHDP_DATA/corpora. "AP-long" joins consecutive articles."""
    path, options = _CORPORA[name.removesuffix("-long")]
    counts = dhdp.read_corpus(Path(os.environ["DHDP_DATA"], "corpora", path), **options).counts
    if name.endswith("-long"):
        rows = np.arange(counts.shape[0])
        joined = np.ones(len(rows), int), (rows // _ARTICLES_PER_LONG_DOCUMENT, rows)
        counts = sparse.csr_array(joined) @ counts
    return counts


def split_counts(counts):
    """Return the training documents, and every tenth document as held out."""
    is_held_out = np.arange(counts.shape[0]) % 10 == 0
    return counts[~is_held_out], counts[is_held_out]


def add_documents(model, counts):
    """Give a tomotopy model the rows of `counts`, with word ids as words."""
    for row in counts:
        model.add_doc(list(map(str, np.repeat(row.indices, row.data))))
    return model


def average_rows(runs):
    """Return each measurement's mean over `runs`, as an array with one value per mark."""
    return {
        name: np.mean([[row[name] for row in rows] for rows in runs], axis=0) for name in runs[0][0]
    }


def format_race(curve, has_reached, baseline_seconds):
    """Return the time at which `curve` first has reached a target, and the ratio of the times."""
    if not has_reached.any():
        return (
            f"over {curve['seconds'][-1]:.1f} s",
            f"under {baseline_seconds / curve['seconds'][-1]:.1f}",
        )
    seconds = curve["seconds"][has_reached.argmax()]
    return f"{seconds:.2f} s", f"{baseline_seconds / seconds:.1f}"


def draw_planted_corpus(n_themes, n_documents, length, n_words, priors, seed):
    """Return counts and their themes. `priors` are Dirichlet parameters: mixtures, then words."""
    rng = np.random.default_rng(seed)
    themes = rng.dirichlet(np.full(n_words, priors[1]), n_themes)
    mixtures = rng.dirichlet(np.full(n_themes, priors[0]), n_documents)
    return sparse.csr_array(rng.multinomial(length, mixtures @ themes)), themes
