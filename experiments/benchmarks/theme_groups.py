"""One default run, cut at several sizes, against tomotopy's LDA fitted anew at each size."""

import os
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

import dhdp
from dhdp.analysis.summaries import compute_coherence

from ..common import parse_options, print_table
from .measuring import import_peer

CORPORA = {
    "bbc": ("bbc/corpus.tsv", {"text_column": 1, "label_column": 3}),
    "kos": ("kos/docword.kos.txt", {}),
    "ap": ("ap/ap.dat", {}),
}


def cut_groups(corpus, sizes, options):
    """Yield the word and document distributions of each cut of one run's tree."""
    model = dhdp.HDP(n_sweeps=options.n_sweeps, n_chains=4, random_state=options.seed, n_jobs=-1)
    tree = dhdp.build_theme_tree(model.fit(corpus))
    for groups in map(tree.cut, sizes):
        yield groups.components, groups.proportions


def fit_lda(corpus, sizes, options):
    """Yield the word and document distributions of one LDA per size, with tomotopy's defaults."""
    counts, tomotopy = corpus.counts, import_peer("tomotopy")
    for size in sizes if tomotopy else ():
        model = tomotopy.LDAModel(k=size, seed=options.seed)
        for start, end in pairwise(counts.indptr):
            words = np.repeat(counts.indices[start:end], counts.data[start:end])
            model.add_doc(list(map(str, words)))
        model.train(options.lda_iterations, workers=options.lda_workers)
        components = np.zeros((size, counts.shape[1]))
        word_ids = list(map(int, model.used_vocabs))
        components[:, word_ids] = [model.get_topic_word_dist(topic) for topic in range(size)]
        yield components, np.array([document.get_topic_dist() for document in model.docs])


def format_scores(corpus, components, proportions):
    """Return the mean NPMI of the top ten words, and the largest group's NMI with the labels."""
    npmi = compute_coherence(sparse.csr_array(components), corpus.counts).mean()
    if corpus.labels is None:
        return f"{npmi:.3f}", "-"
    return (
        f"{npmi:.3f}",
        f"{normalized_mutual_info_score(corpus.labels, proportions.argmax(1)):.3f}",
    )


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        corpora=tuple(CORPORA),
        sizes=[5, 10, 20, 50],
        n_sweeps=500,
        lda_iterations=1000,
        lda_workers=0,  # every core, as tomotopy does by default
        seed=0,
    )
    for name in options.corpora:
        path, columns = CORPORA[name]
        corpus = dhdp.read_corpus(Path(os.environ["DHDP_DATA"], "corpora", path), **columns)
        header, rows = ["Groups"], [[size] for size in options.sizes]
        for method, fit in (("dhdp", cut_groups), ("LDA", fit_lda)):
            wall, cpu = time.perf_counter(), time.process_time()
            if results := list(fit(corpus, options.sizes, options)):
                wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
                print(f"{name}, {method}: {wall:.1f} s, {cpu:.1f} s of CPU time\n")
                header += [f"NPMI, {method}", f"NMI, {method}"]
                for row, result in zip(rows, results, strict=True):
                    row += format_scores(corpus, *result)
        print_table(header, rows)


if __name__ == "__main__":
    main()
