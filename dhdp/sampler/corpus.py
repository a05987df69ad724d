"""The records that describe the samplers' input, and their validation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
lazy from sklearn.utils.validation import check_array, validate_data

from shapemask.runtime.validation import check_choice, check_number
from shapemask.runtime.worker_context import emit_warning

from .counts import as_counts

MAX_NGRAM_LENGTH = 32


@dataclass(frozen=True)
class TokenizerSettings:
    """How text becomes words. Fields that are not listed here are those of `CountVectorizer`.

    Attributes
    ----------
    unicode_words : bool
        False selects the splitting of release 0.2.0: NFC, and runs of two or more word characters.
    callable_options : tuple of str
        The options that were given as functions, which a saved model cannot store.
    """

    token_pattern: str | None = None
    lowercase: bool = True
    strip_accents: str | None = None
    stop_words: tuple[str, ...] = ()
    ngram_range: tuple[int, int] = (1, 1)
    analyzer: str = "word"
    binary: bool = False
    unicode_words: bool = True
    callable_options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("lowercase", "binary", "unicode_words"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("strip_accents", self.strip_accents, (None, "ascii", "unicode"))
        check_choice("analyzer", self.analyzer, ("word", "char", "char_wb"))
        shortest, longest = self.ngram_range
        check_number("the start of `ngram_range`", shortest, 1, integer=True)
        check_number("the end of `ngram_range`", longest, shortest, MAX_NGRAM_LENGTH, integer=True)
        pattern = "" if self.token_pattern is None else self.token_pattern
        for text in (pattern, *self.stop_words, *self.callable_options):
            if not isinstance(text, str):
                raise ValueError(f"`token_pattern` and `stop_words` must be strings; got {text!r}")


class Vocabulary(list[str]):
    """A list of words, indexed by word id, with the `tokenizer` settings that produced them."""

    def __init__(self, words: Iterable[Any] = (), tokenizer: TokenizerSettings | None = None):
        if not isinstance(tokenizer, TokenizerSettings | None):
            raise ValueError(f"`tokenizer` must be TokenizerSettings or None; got {tokenizer!r}")
        super().__init__(map(str, words))
        self.tokenizer = tokenizer

    @property
    def words(self) -> list[str]:
        return list(self)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Counts, and what is known of their documents and words.

    ``corpus[indices]`` selects documents, and ``counts, vocabulary = corpus`` unpacks.

    Attributes
    ----------
    counts : (documents, words) CSR array
    vocabulary : list of str or None
    labels : (documents,) array or None
    document_ids : (documents,) array
        Each document's line number, id or file name. By default, its position from 1.
    excerpts : (documents,) array of str or None
        The start of each document's text.
    """

    counts: sparse.csr_array
    vocabulary: Any = None
    labels: Any = None
    document_ids: Any = None
    excerpts: Any = None

    def __post_init__(self) -> None:
        fields = vars(self)  # A frozen dataclass refuses assignment.
        fields["counts"] = as_counts(self.counts, copy=False)
        document_count, word_count = self.shape
        if self.vocabulary is not None:
            fields["vocabulary"] = as_vocabulary(self.vocabulary, word_count)
        if self.document_ids is None:
            fields["document_ids"] = np.arange(1, document_count + 1)
        for name in ("labels", "document_ids", "excerpts"):
            if fields[name] is not None:
                fields[name] = _as_column(name, fields[name], document_count)

    @property
    def shape(self) -> tuple[int, int]:
        return self.counts.shape

    def list_columns(self) -> list[Any]:
        """Return `labels`, `document_ids` and `excerpts`, each as a list or None."""
        columns = self.labels, self.document_ids, self.excerpts
        return [None if column is None else column.tolist() for column in columns]

    def __getitem__(self, key: Any) -> Corpus:
        indices = np.arange(self.shape[0])[key]
        if indices.ndim != 1:
            raise TypeError(f"select documents by a slice, indices or a boolean mask; got {key!r}")
        columns = self.labels, self.document_ids, self.excerpts
        selected = (None if column is None else column[indices] for column in columns)
        return Corpus(self.counts[indices], self.vocabulary, *selected)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.counts, self.vocabulary))

    def __repr__(self) -> str:
        document_count, word_count = self.shape
        return (
            f"<Corpus: {document_count} documents, {word_count} words, {self.counts.sum()} tokens>"
        )


def as_vocabulary(words: Any, word_count: int | None = None) -> Vocabulary:
    """Return the words in id order, from a sequence or a mapping between words and ids."""
    if isinstance(words, str | bytes | Set) or getattr(words, "ndim", 1) != 1:
        raise ValueError(
            f"`vocabulary` must be a sequence of words or a mapping; got {type(words).__name__}"
        )
    is_series_of_ids = hasattr(words, "iloc") and words.dtype.kind in "iu"
    if isinstance(words, Mapping) or (is_series_of_ids and words.index.dtype.kind == "O"):
        pairs = list(words.items())
        if all(isinstance(value, Integral) for _, value in pairs):
            pairs = [(word_id, word) for word, word_id in pairs]
        words_by_id = dict(pairs)
        if missing_ids := set(range(len(pairs))) - words_by_id.keys():
            raise ValueError(
                f"`vocabulary` must map its words to the ids 0 to {len(pairs) - 1}; "
                f"got no word for id {min(missing_ids)}"
            )
        words = [words_by_id[word_id] for word_id in range(len(pairs))]
    vocabulary = Vocabulary(words, words.tokenizer if isinstance(words, Vocabulary) else None)
    if word_count is not None and len(vocabulary) != word_count:
        raise ValueError(f"`vocabulary` must have {word_count} words; got {len(vocabulary)}")
    return vocabulary


def validate_training_data(model: Any, X: Any, vocabulary: Any = None) -> Corpus:
    """Return a Corpus, DataFrame or matrix as a Corpus, and record its width on `model`."""
    counts = validate_data(model, _get_matrix(X), accept_sparse=["csr", "coo"])
    words = _get_words(X)
    if isinstance(X, Corpus):
        if words and vocabulary is not None:
            _check_same_words(words, as_vocabulary(vocabulary), "the corpus's")
        corpus = Corpus(counts, words or vocabulary, X.labels, X.document_ids, X.excerpts)
    elif words and "Unnamed: 0" in words:
        raise ValueError("column 'Unnamed: 0' is an index, not a word; read it with `index_col=0`")
    else:
        document_ids = X.index.to_flat_index() if hasattr(X, "iloc") else None
        counts = as_counts(counts)  # a copy, since the caller may change the matrix
        corpus = Corpus(counts, words if vocabulary is None else vocabulary, None, document_ids)
    if not corpus.counts.nnz:
        raise ValueError("the corpus has no tokens")
    return corpus


def validate_new_data(model: Any, X: Any) -> sparse.csr_array:
    """Return the counts of `X`, after checking that its word ids are those of a fitted model."""
    words, expected = _get_words(X), model.vocabulary_
    if hasattr(X, "columns") and hasattr(model, "feature_names_in_"):
        expected = model.feature_names_in_.tolist()
    if words is None or expected is None:
        counts = validate_data(model, _get_matrix(X), accept_sparse=["csr", "coo"], reset=False)
        return as_counts(counts)
    _check_same_words(expected, words, "the model's")
    return as_counts(check_array(_get_matrix(X), accept_sparse=["csr", "coo"]))


def warn_of_unknown_documents(model: Any, X: Any, counts: sparse.csr_array) -> None:
    """Warn of the documents in `X` that have no word of the model's training corpus."""
    is_known = np.bincount(model.counts_.indices, minlength=counts.shape[1]) > 0
    if len(rows := np.flatnonzero(counts @ is_known == 0)):
        name, ids = ("id", X.document_ids[rows]) if isinstance(X, Corpus) else ("row", rows)
        emit_warning(
            f"{len(rows)} of {counts.shape[0]} documents have no known word, so their proportions "
            f"reflect only the prior: {name} {', '.join(map(repr, ids[:5].tolist()))}",
            stacklevel=4,
        )


def _as_column(name: str, values: Any, document_count: int) -> np.ndarray:
    # A fixed-width string array would give every value the size of the longest.
    column = np.fromiter(values, object) if np.iterable(values) else np.array(values)
    if isinstance(values, str) or column.shape != (document_count,):
        raise ValueError(f"`{name}` must have shape ({document_count},); got {column.shape}")
    value_types = set(map(type, column))
    if value_types <= {str}:
        return column
    if all(issubclass(value_type, Integral) for value_type in value_types):
        return np.array(column.tolist())
    return np.fromiter(map(str, column), object)


def _get_matrix(X: Any) -> Any:
    return X.counts if isinstance(X, Corpus) else X


def _get_words(X: Any) -> list[str] | None:
    if isinstance(X, Corpus):
        return X.vocabulary
    columns = list(getattr(X, "columns", ()))
    return columns if columns and all(isinstance(name, str) for name in columns) else None


def _check_same_words(expected: Sequence[str], actual: Sequence[str], owner: str) -> None:
    if expected == actual:
        return
    difference = f"{len(actual)} words instead of {len(expected)}"
    for word_id, (expected_word, word) in enumerate(zip(expected, actual, strict=False)):
        if word != expected_word:
            difference = f"{word!r} instead of {expected_word!r} as word {word_id}"
            break
    raise ValueError(
        f"the vocabulary must be {owner}; got {difference}. "
        "`read_corpus(path, model.vocabulary_)` gives new documents a model's word ids"
    )
