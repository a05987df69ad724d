"""Saved forms of the samplers and their chains."""

from typing import Any

import numpy as np
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from shapemask.runtime.validation import check_array

from ..schema import Node, Schema, rename_keys, upgrade_fitted_keys
lazy from ...sampler.counts import as_counts
lazy from ...sampler.franchise import build_seating
lazy from ...sampler.samples import PackedCounts

_SHARED_FIELDS = """alpha gamma eta n_sweeps n_chains random_state n_jobs start min_eta burn_in thin
    max_samples burstiness"""
_SHARED_FITTED = """n_features_in feature_names_in counts vocabulary document_ids document_labels
    excerpts corpus_options images chains"""


def _upgrade_sampler(node: Node) -> None:
    new_keys = "document_ids", "document_labels", "excerpts", "corpus_options", "images"
    upgrade_fitted_keys(node, **dict.fromkeys(new_keys))
    node.fields["burstiness"] = False
    for chain in node.fitted.get("chains", ()):
        _upgrade_chain(chain.fields, node.fitted["counts"])
    if words := node.fitted.get("vocabulary"):
        node.fitted["vocabulary"] = Node(
            "vocabulary", {"words": words, "tokenizer": _infer_version_1_tokenizer(words)}
        )


def _infer_version_1_tokenizer(entries: list[str]) -> Node:
    """Version 1 saved no tokenizer settings, so the vocabulary is the only evidence of them."""
    longest = min(max(1, *(len(entry.split()) for entry in entries)), 8)
    # Stop words are removed before n-grams are formed, so they change only the n-gram counts.
    words = {word for entry in entries for word in entry.split()}
    removes_stop_words = longest > 1 and ENGLISH_STOP_WORDS.isdisjoint(words)
    fields = {
        "token_pattern": None,
        "lowercase": True,
        "strip_accents": None,
        "stop_words": tuple(sorted(ENGLISH_STOP_WORDS)) if removes_stop_words else (),
        "ngram_range": (1, longest),
        "analyzer": "word",
        "binary": False,
        "unicode_words": False,
        "callable_options": (),
    }
    return Node("tokenizer", fields)


def _upgrade_chain(fields: dict[str, Any], counts: Any) -> None:
    """Version 1 ordered the tokens by document, and gave each token one table slot."""
    counts = as_counts(counts)
    table_of, table_dish, dish_ids = map(fields.pop, ("table_of", "table_dish", "dish_id"))
    check_array("table_of", table_of, (int(counts.sum()),), below=int(counts.sum()))
    check_array("table_dish", table_dish, table_of.shape, below=len(dish_ids))
    by_word = np.argsort(np.repeat(counts.indices, counts.data), kind="stable")
    documents = np.repeat(np.arange(counts.shape[0]), counts.sum(axis=1))
    token_table = table_of[by_word].astype(np.uint32)
    seating = build_seating(token_table, documents, table_dish, dish_ids, counts.shape[0])
    keys = "token_table", "table_starts", "table_dish", "dish_ids"
    rename_keys(fields, hyper="concentrations")
    fields["seating"] = Node("seating", dict(zip(keys, seating, strict=True)))
    # A sweep that was under way stays unfinished, and continues from the second word.
    fields["next_word"] = int(fields.pop("cursor").any() and counts.shape[1] > 1)
    fields.update(bursts=None, optimised_sweeps=0)


def _upgrade_sample(node: Node) -> None:
    word_rows, document_rows = node.fields.pop("theme_words").T, node.fields.pop("document_themes")
    for key, matrix in (("word_rows", word_rows), ("document_rows", document_rows)):
        rows = as_counts(matrix)
        arrays = PackedCounts.from_rows(rows.indptr, rows.indices, rows.data)
        node.fields[key] = Node(
            "packed_counts", dict(zip(("starts", "themes", "counts"), arrays, strict=True))
        )


SCHEMAS = [
    Schema(
        "hdp",
        "dhdp.sampler:HDP",
        f"{_SHARED_FIELDS} split_merge",
        fitted=_SHARED_FITTED,
        version_1_tag="dhdp.sampler.HDP",
        upgrade=_upgrade_sampler,
    ),
    Schema(
        "dhdp",
        "dhdp.sampler:DHDP",
        f"""{_SHARED_FIELDS} tau cardinality table_damping dish_damping variance_floor
        max_acquaintances""",
        fitted=f"{_SHARED_FITTED} classes document_classes",
        version_1_tag="dhdp.sampler.DHDP",
        upgrade=_upgrade_sampler,
    ),
    Schema(
        "visual_word_vectorizer",
        "dhdp.recognition:VisualWordVectorizer",
        "features colour n_regions n_words voter random_state n_jobs",
        fitted="backbone voter vocabulary",
    ),
    Schema(
        "image_record",
        "dhdp.recognition.image_record:ImageRecord",
        "vectorizer paths checksum entry_regions held_out_counts",
    ),
    Schema("vocabulary", "dhdp.sampler.corpus:Vocabulary", "words tokenizer"),
    Schema(
        "tokenizer",
        "dhdp.sampler.corpus:TokenizerSettings",
        """token_pattern lowercase strip_accents stop_words ngram_range analyzer binary
        unicode_words callable_options""",
    ),
    Schema(
        "chain",
        "dhdp.sampler:Chain",
        """seating bursts next_dish_id concentrations=hyper rng trace next_word optimised_sweeps
        samples""",
        version_1_tag="dhdp.sampler.Chain",
    ),
    Schema(
        "seating", "dhdp.sampler.franchise:Seating", "token_table table_starts table_dish dish_ids"
    ),
    Schema("bursts", "dhdp.sampler.burst_step:Bursts", "discount strength sizes document_counts"),
    Schema("packed_counts", "dhdp.sampler.samples:PackedCounts", "starts themes counts"),
    Schema(
        "concentrations",
        "dhdp.sampler:Concentrations",
        "alpha gamma eta",
        version_1_tag="dhdp.sampler.Concentrations",
    ),
    Schema(
        "sample",
        "dhdp.sampler:Sample",
        "sweep theme_ids theme_tables word_rows document_rows",
        version_1_tag="dhdp.sampler.Sample",
        upgrade=_upgrade_sample,
    ),
    Schema(
        "cardinality",
        "dhdp.sampler:Cardinality",
        "means variances",
        version_1_tag="dhdp.sampler.Cardinality",
    ),
]
