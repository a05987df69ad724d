"""The CSV and JSON files of a sampling run."""

import hashlib
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..analysis.sampling_output import PROPORTIONS_FILE, SUMMARY_FILE, Summary, get_word_settings
from ..analysis.summaries import top_documents
from ..sampler import HDP
from ..storage.atomic import (
    format_row,
    join_entries,
    open_atomic,
    write_csv,
    write_json,
    write_rows,
)

TABLE_FILES = ("traces.csv", "themes.csv", "theme-words.csv", PROPORTIONS_FILE, SUMMARY_FILE)

_BLOCK_CELLS = 2**18


def write_tables(directory: Path, model: HDP, summary: Summary) -> None:
    """Write `TABLE_FILES`."""
    ids, labels = model.corpus_.document_ids, summary.labels
    trace, theme_count = model.trace_, len(summary.sizes)
    write_csv(
        directory / "traces.csv",
        ["chain", "sweep", *trace],
        (
            [index, sweep + 1, *(values[index, sweep] for values in trace.values())]
            for index, sweep in np.ndindex(trace["n_themes"].shape)
        ),
    )

    stability = summary.stability
    columns: dict[str, Any] = {
        "theme": range(theme_count),
        "tokens": summary.sizes.round(1),
        "npmi": summary.npmi.round(4),
        "stability": [""] * theme_count if stability is None else stability.round(4),
        "top_words": map(join_entries, summary.words),
        "top_documents": [join_entries(ids[rows]) for rows in top_documents(model)],
    }
    write_csv(directory / "themes.csv", list(columns), zip(*columns.values(), strict=True))

    _write_theme_words(directory / "theme-words.csv", model)
    keys = {"document": ids.tolist()} | ({} if labels is None else {"label": labels.tolist()})
    _write_proportions(directory / PROPORTIONS_FILE, model, keys)

    r_hats = summary.convergence.r_hat
    content = {
        "model": type(model).__name__,
        "settings": model.get_params(),
        "corpus": _hash_counts(model.counts_),
        **({"words": get_word_settings(model)} if model.images_ else {}),
        "n_themes": theme_count,
        "n_stable_themes": summary.n_stable,
        "perplexity": summary.perplexity,
        **summary.convergence._asdict(),
        "r_hat": {name: value if np.isfinite(value) else None for name, value in r_hats.items()},
    }
    write_json(directory / SUMMARY_FILE, content)


def _hash_counts(counts: sparse.csr_array) -> str:
    digest = hashlib.sha256()
    for array in (counts.indptr, counts.indices, counts.data):
        digest.update(array.astype("<i8"))
    return digest.hexdigest()


def _write_theme_words(path: Path, model: HDP) -> None:
    estimate = model.estimate()
    counts, normalisers = estimate.word_counts, estimate.normalisers
    words = [format_row([word]) for word in model.vocabulary_ or range(counts.shape[1])]
    with open_atomic(path) as file:
        file.write("theme,word,tokens,probability\n")
        for theme, (start, end) in enumerate(pairwise(counts.indptr)):
            # Most counts recur, so each distinct one is formatted once.
            tokens, positions = np.unique(counts.data[start:end], return_inverse=True)
            probabilities = (tokens + estimate.eta) / normalisers[theme]
            numbers = list(
                map("{},{}\n".format, tokens.round(2), probabilities.round(9), strict=True)
            )
            entries = zip(counts.indices[start:end].tolist(), positions.tolist(), strict=True)
            file.write(
                "".join(f"{theme},{words[word]},{numbers[index]}" for word, index in entries)
            )


def _write_proportions(path: Path, model: HDP, keys: dict[str, list[Any]]) -> None:
    """Write each document's `keys` and its proportions to seven decimals, a block at a time."""
    estimate, theme_count = model.estimate(), len(model.theme_sizes_)
    # Two table look-ups per cell are many times faster than formatting each float.
    heads = np.array([f",{value / 1000:.3f}" for value in range(1001)], "S6")
    tails = np.array([f"{value:04}" for value in range(10_000)], "S4")
    key_rows, block_size = list(zip(*keys.values(), strict=True)), _BLOCK_CELLS // theme_count + 1
    with open_atomic(path) as file:
        write_rows(file, [[*keys, *(f"theme_{theme}" for theme in range(theme_count))]])
        for start in range(0, len(key_rows), block_size):
            block = slice(start, start + block_size)
            high, low = np.divmod(np.rint(estimate.proportions(block) * 1e7).astype(int), 10_000)
            cells = np.rec.fromarrays([heads[high], tails[low]]).view(np.uint8, np.ndarray)
            for key, row in zip(key_rows[block], cells, strict=True):
                file.write(f"{format_row(key)}{row.tobytes().decode()}\n")
