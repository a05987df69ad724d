"""`read_corpus`: any source of documents as (documents, words) counts."""

import dataclasses
import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_choice

from ..sampler.corpus import Corpus, Vocabulary, as_vocabulary
from ..sampler.counts import as_counts
from .corpus_formats import FORMATS, SPARSE_FORMATS, TABLE_FORMATS, detect_format
from .count_tables import parse_count_table
from .documents import (
    Columns,
    Documents,
    convert_name,
    make_excerpt,
    read_directory_documents,
    read_json_documents,
    read_line_documents,
    read_memory_documents,
    read_table_documents,
)
from .lists import read_corpus_labels, read_vocabulary, warn_of_similar_labels
from .sparse_counts import read_sparse_counts
from .tables import TABLE_SUFFIXES, Column, is_numbering, read_table
from .text import attribute_text_errors, get_suffix, open_text
lazy from .tokenizer import WordCounter

_MAX_HEADER_ROWS = 3


def read_corpus(
    path: str | os.PathLike[str] | Iterable[Any],
    vocabulary: str | os.PathLike[str] | Iterable[str] | None = None,
    format: str | None = None,
    *,
    labels: str | os.PathLike[str] | Iterable[Any] | None = None,
    text_column: Column | None = None,
    label_column: Column | None = None,
    id_column: Column | None = None,
    transpose: bool = False,
    **text_options: Any,
) -> Corpus:
    """Read text or counts as a `Corpus`. Any file may be gzipped (``.gz``).

    Parameters
    ----------
    path : path, or strings
        A corpus file, a directory with one document per file, or the documents themselves: a list
        or Series of strings, or a DataFrame with `text_column`.
    vocabulary : path, sequence of words, or mapping from words to ids, optional
        It names the columns of a sparse format, and fixes those of text or of a table. Pass a
        model's `vocabulary_` to give new documents its word ids and its tokenizer settings.
    format : {"ldac", "uci", "mtx", "npz", "text", "csv", "tsv", "table", "jsonl"}, optional
        By default, it follows from the file's extension or first lines.
    labels : path of a file with one label per line, or the labels, optional
    text_column, label_column, id_column : str or int, optional
        A column's name or, in a table without a header, its number from 1. A table of several
        columns without `text_column` holds counts.
    transpose : bool
        Whether the counts have one row per word, instead of one per document.
    **text_options
        `stop_words` ("english", a file or the words), `token_pattern`, `min_df`, `max_df`,
        `max_features`, `ngram_range` or any other option of scikit-learn's `CountVectorizer`.

    Returns
    -------
    Corpus
        With `counts`, `vocabulary`, `labels`, `document_ids` and `excerpts`.
    """
    check_choice("format", format, (None, *FORMATS))
    if labels is not None and label_column is not None:
        raise ValueError("pass either `labels` or `label_column`; got both")
    columns = Columns(text_column, label_column, id_column)
    options = {name: value for name, value in text_options.items() if value is not None}
    reader = _CorpusReader(vocabulary, columns, transpose, options)
    with attribute_text_errors(path):
        if isinstance(path, str | os.PathLike):
            corpus, line_count = reader.read_path(Path(path), format, labels is not None)
        else:
            corpus, line_count = reader.read_documents(read_memory_documents(path, columns)), None
        if not corpus.shape[0]:
            raise ValueError("it holds no documents")
        if isinstance(path, str | os.PathLike) or id_column is not None:
            _check_distinct_ids(corpus.document_ids)
    if isinstance(labels, str | os.PathLike):
        labels = read_corpus_labels(Path(labels), corpus.document_ids, line_count)
    elif labels is not None:
        labels = list(labels)
        for index, label in enumerate(labels):
            convert_name(f"`labels[{index}]`", "label", label)
    if labels is not None:
        corpus = dataclasses.replace(corpus, labels=labels)
    if corpus.labels is not None:
        warn_of_similar_labels(corpus.labels)
    return corpus


@dataclasses.dataclass
class _CorpusReader:
    vocabulary: Any
    columns: Columns
    transpose: bool
    text_options: dict[str, Any]

    def read_path(
        self, path: Path, format: str | None, needs_line_count: bool
    ) -> tuple[Corpus, int | None]:
        """Return the corpus and, on request, its line count if a line is a document."""
        if path.is_dir():
            self._refuse_columns("a directory")
            return self.read_documents(read_directory_documents(path)), None
        if not path.stat().st_size and path.is_file():
            raise ValueError("the file is empty")
        has_columns = any(column is not None for column in self.columns)
        format = format or detect_format(path, has_columns or self.transpose)
        if format in TABLE_FORMATS or (format == "text" and get_suffix(path) in TABLE_SUFFIXES):
            return self._read_table(path, format), None
        if format == "jsonl":
            corpus = self.read_documents(read_json_documents(path, self.columns))
        elif format in SPARSE_FORMATS:
            corpus = self._read_sparse(path, format)
        else:
            self._refuse_columns("plain text")
            corpus = self.read_documents(read_line_documents(path))
        is_line_based = format in ("text", "ldac", "jsonl") and not self.transpose
        if not (needs_line_count and is_line_based):
            return corpus, None
        with open_text(path) as file:
            return corpus, sum(1 for _ in file)

    def read_documents(self, documents: Documents) -> Corpus:
        if self.transpose:
            raise ValueError("`transpose` applies only to counts; got text")
        document_ids, labels, excerpts = [], [], []

        def iterate_texts() -> Iterator[str]:
            for document_id, text, label in documents:
                document_ids.append(document_id)
                labels.append(label)
                excerpts.append(make_excerpt(text))
                yield text
            if not document_ids:
                raise ValueError("it holds no documents")

        counter = WordCounter(self._get_named_vocabulary(), self.text_options)
        counts, vocabulary = counter.count_words(iterate_texts())
        has_labels = labels[0] is not None
        return Corpus(counts, vocabulary, labels if has_labels else None, document_ids, excerpts)

    def _read_table(self, path: Path, format: str) -> Corpus:
        table = read_table(path, prefer_tabs=format == "tsv")
        is_filled = table.cells != ""
        if not is_filled.any():
            raise ValueError("the file is empty")
        if self.columns.text is not None or is_filled.any(axis=0).sum() == 1:
            return self.read_documents(read_table_documents(table, self.columns))
        if format == "text":
            raise ValueError("it has several columns; name one with --text-column (`text_column`)")
        corpus = parse_count_table(table, self.columns, self.transpose)
        self._refuse_text_options("a table of counts")
        if (vocabulary := self._get_named_vocabulary()) is None:
            return corpus
        counts = corpus.counts
        if corpus.vocabulary is not None and not is_numbering(corpus.vocabulary):
            counts = _reorder_columns(corpus, vocabulary)
        return dataclasses.replace(corpus, counts=counts, vocabulary=vocabulary)

    def _read_sparse(self, path: Path, format: str) -> Corpus:
        self._refuse_columns(format)
        self._refuse_text_options(format)
        matrix, line_numbers = read_sparse_counts(path, format)
        counts = as_counts(matrix)
        if self.transpose:
            counts, line_numbers = counts.T.tocsr(), None
        if self.vocabulary is None:
            return Corpus(counts, document_ids=line_numbers)
        has_exact_width = line_numbers is None  # LDA-C does not declare its number of words.
        if isinstance(self.vocabulary, str | os.PathLike):
            words = read_vocabulary(Path(self.vocabulary), counts, has_exact_width=has_exact_width)
        else:
            words = as_vocabulary(self.vocabulary)
        surplus = len(words) - counts.shape[1]
        if surplus < 0 or (surplus and has_exact_width):
            advice = "; if its rows are words, pass --transpose" * (len(words) == counts.shape[0])
            raise ValueError(
                f"it has {counts.shape[1]} words, but the vocabulary {len(words)}{advice}"
            )
        if 0 < surplus <= _MAX_HEADER_ROWS and not isinstance(self.vocabulary, Vocabulary):
            warnings.warn(
                f"{path} uses {counts.shape[1]} words of the vocabulary's {len(words)}; "
                f"if {words[0]!r} is a title and not word 0, remove it",
                stacklevel=4,
            )
        counts.resize(counts.shape[0], len(words))
        return Corpus(counts, words, document_ids=line_numbers)

    def _get_named_vocabulary(self) -> Vocabulary | None:
        """Return the vocabulary for a source that names its words, so that any order is valid."""
        words = self.vocabulary
        if isinstance(words, str | os.PathLike):
            return read_vocabulary(Path(words))
        if words is None:
            return None
        return as_vocabulary(sorted(words) if isinstance(words, Set) else words)

    def _refuse_columns(self, description: str) -> None:
        for name, column in self.columns._asdict().items():
            if column is not None:
                raise ValueError(f"`{name}_column` applies only to tables; got {description}")

    def _refuse_text_options(self, description: str) -> None:
        if self.text_options:
            names = ", ".join(self.text_options)
            raise ValueError(f"{names} applies only to text; got {description}")


def _reorder_columns(corpus: Corpus, vocabulary: Vocabulary) -> sparse.csr_array:
    """Return the counts under the ids of `vocabulary`, without the words that it lacks."""
    ids_by_word = {unicodedata.normalize("NFC", word): i for i, word in enumerate(vocabulary)}
    new_ids = np.array([ids_by_word.get(word, -1) for word in corpus.vocabulary])
    if not len(old_ids := np.flatnonzero(new_ids >= 0)):
        raise ValueError(f"none of its words, such as {corpus.vocabulary[0]!r}, is in `vocabulary`")
    shape = corpus.shape[1], len(vocabulary)
    ones = np.ones(len(old_ids), np.int32)
    return corpus.counts @ sparse.csr_array((ones, (old_ids, new_ids[old_ids])), shape=shape)


def _check_distinct_ids(document_ids: np.ndarray) -> None:
    if document_ids.dtype == object:
        document_id, count = Counter(document_ids).most_common(1)[0]
        if count > 1:
            raise ValueError(
                f"document ids must be distinct; got {document_id!r} {count} times. If these are "
                "labels, name their column with --label-column (`label_column`)"
            )
