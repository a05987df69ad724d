import numpy as np
import pytest
from scipy import sparse

import dhdp
from dhdp.analysis.summaries import compute_coherence, find_top_documents, find_top_words


def test_top_words_are_not_padded():
    word_counts = sparse.csr_array([[0, 2, 5, 2, 1], [0, 0, 0, 0.5, 0], [0, 0, 0, 0, 0]])
    assert find_top_words(word_counts, 3).tolist() == [[2, 1, 3], [3], []]
    rows = find_top_words(word_counts, 3, list("abcde"))
    assert rows[0, 1] == "b"
    assert rows[:2, :2].tolist() == [["c", "b"], ["d"]]
    assert rows[np.array([1, 0]), :1].tolist() == [["d"], ["c"]]


def test_top_documents_have_tokens_in_the_theme():
    document_counts = sparse.csr_array([[0, 0], [1, 0], [8, 2], [90, 0]])
    assert find_top_documents(document_counts, 3, np.array([1, 9])).tolist() == [[3, 2, 1], [2]]
    assert find_top_documents(document_counts, 2).tolist() == [[1, 3], [2]]


def test_coherence_uses_only_assigned_words():
    counts = sparse.csr_array([[1, 1, 0, 1], [2, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]])
    word_counts = sparse.csr_array([[3, 2, 0, 0], [1, 0, 1, 0], [0, 0, 2, 3], [0, 0, 0, 1]])
    partial = np.log(0.5 / (0.5 * 0.75)) / -np.log(0.5)
    assert compute_coherence(word_counts, counts) == pytest.approx([1, -1, partial, 0])


def test_summaries_agree_with_the_dense_estimates():
    counts = np.random.default_rng(0).poisson(0.3, (30, 40))
    counts[::3] = 0
    model = dhdp.HDP(gamma=50, n_sweeps=20, thin=2).fit(counts)
    estimate = model.estimate()
    for rows, scores, assigned in (
        (dhdp.top_words(model, 8), model.components_, estimate.word_counts),
        (dhdp.top_documents(model, 8), model.proportions_.T, estimate.document_counts.T),
    ):
        assert min(map(len, rows)) < 8
        for row, score, is_assigned in zip(rows, scores, assigned.toarray() > 0, strict=True):
            assert is_assigned[row].all()
            assert score[row] == pytest.approx(np.sort(score[is_assigned])[::-1][:8])
