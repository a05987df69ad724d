import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_score

import dhdp
from dhdp.sampler.corpus import Corpus

DOCUMENTS = {"d1": "zebra cat", "d2": "cat dog", "d3": "dog ant", "d4": "ant zebra"}
WORDS = ["ant", "cat", "dog", "zebra"]


@pytest.fixture
def corpus():
    return dhdp.read_corpus(DOCUMENTS, labels=["b", "a", "a", "b"])


def test_selecting_documents(corpus):
    for key in ([1, 3], slice(1, None, 2), np.array([False, True, False, True])):
        subset = corpus[key]
        assert subset.counts.toarray().tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]
        assert subset.list_columns() == [["a", "b"], ["d2", "d4"], ["cat dog", "ant zebra"]]
        assert subset.vocabulary.tokenizer == corpus.vocabulary.tokenizer
    with pytest.raises(TypeError, match="got 0"):
        corpus[0]
    with pytest.raises(ValueError, match=r"`labels` must have shape \(4,\); got \(1,\)"):
        Corpus(corpus.counts, labels=["a"])


def test_a_saved_model_keeps_its_corpus(tmp_path, corpus):
    model = dhdp.DHDP(n_sweeps=3).fit(corpus)
    counts, vocabulary = corpus
    expected = dhdp.DHDP(n_sweeps=3).fit(counts, ["b", "a", "a", "b"])
    assert model.class_themes_.tolist() == expected.class_themes_.tolist()
    dhdp.save(model, tmp_path / "model.dhdp")
    loaded = dhdp.load(tmp_path / "model.dhdp")
    assert loaded.classes_.tolist() == ["a", "b"]
    assert loaded.corpus_.list_columns() == corpus.list_columns()
    assert loaded.vocabulary_ == vocabulary == WORDS


def test_cross_validation_splits_a_corpus(corpus):
    scores = [cross_val_score(dhdp.HDP(n_sweeps=2), X, cv=2) for X in (corpus, corpus.counts)]
    assert scores[0].tolist() == scores[1].tolist()


def test_vocabulary_forms():
    vectorizer = CountVectorizer()
    counts = vectorizer.fit_transform(DOCUMENTS.values())
    assert list(vectorizer.vocabulary_) != WORDS
    for vocabulary in (
        vectorizer.vocabulary_,
        {word_id: word for word, word_id in vectorizer.vocabulary_.items()},
        pd.Series(vectorizer.vocabulary_),
        pd.Series(WORDS, index=[3, 2, 1, 0]),
        vectorizer.get_feature_names_out(),
    ):
        assert dhdp.HDP(n_sweeps=0).fit(counts, vocabulary=vocabulary).vocabulary_ == WORDS
    for vocabulary in (set(WORDS), "abcd", WORDS[:3], dict.fromkeys(WORDS, 0)):
        with pytest.raises(ValueError, match="`vocabulary` must"):
            dhdp.HDP(n_sweeps=0).fit(counts, vocabulary=vocabulary)


@pytest.mark.filterwarnings("error")
def test_new_data_must_have_the_training_vocabulary(corpus):
    frame = pd.DataFrame(corpus.counts.toarray(), list(DOCUMENTS), WORDS)
    other = dhdp.read_corpus(["ant cat dog zoo"])
    for training_data in (corpus, frame):
        model = dhdp.HDP(n_sweeps=2).fit(training_data)
        assert (model.vocabulary_, model.document_ids_) == (WORDS, list(DOCUMENTS))
        assert model.transform(frame).tolist() == model.transform(corpus).tolist()
        for method in (model.transform, model.perplexity):
            with pytest.raises(ValueError, match="'zoo' instead of 'zebra' as word 3"):
                method(other)
            with pytest.raises(ValueError, match="'zebra' instead of 'ant' as word 0"):
                method(frame[WORDS[::-1]])
    with pytest.raises(ValueError, match="index_col"):
        dhdp.HDP().fit(frame.rename(columns={"ant": "Unnamed: 0"}))


def test_documents_without_a_known_word_are_named(corpus):
    model = dhdp.HDP(n_sweeps=2).fit(corpus[:2])
    new = dhdp.read_corpus({"n1": "cat", "n2": "whale", "n3": "ant"}, model.vocabulary_)
    with pytest.warns(UserWarning, match="2 of 3 documents have no known word.*id 'n2', 'n3'"):
        model.transform(new)


def test_a_column_of_the_wrong_length_is_refused_in_little_memory():
    document_ids = ["x" * 100_000, *["y"] * 1000]  # 400 MB as a fixed-width array
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"`document_ids` must have shape \(2,\)"):
            dhdp.Corpus(np.eye(2), document_ids=document_ids)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()
