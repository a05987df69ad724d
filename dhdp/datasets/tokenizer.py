"""Counting the words of documents, under a vocabulary's tokenizer settings."""

import dataclasses
import functools
import math
import os
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, count
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import regex
from scipy import sparse
lazy from sklearn.feature_extraction import text as sklearn_text

from shapemask.runtime.validation import check_number

from ..sampler.corpus import MAX_NGRAM_LENGTH, TokenizerSettings, Vocabulary
from ..sampler.counts import MAX_TOKENS
from .lists import read_list
from .words import SegmentationCheck, find_words, is_stop_word, match_entries, normalize_unicode

_LEGACY_WORDS = re.compile(r"\b\w\w+\b")
_SETTING_NAMES = {field.name for field in dataclasses.fields(TokenizerSettings)}
_CALLABLE_OPTIONS = ("analyzer", "preprocessor", "strip_accents", "tokenizer")


class WordCounter:
    """Counts the words of documents, with the settings of `vocabulary` as changed by `options`."""

    def __init__(self, vocabulary: Vocabulary | None, options: dict[str, Any]) -> None:
        self.vocabulary = vocabulary
        self.settings = _resolve_settings(vocabulary, options)
        self._options = {
            name: value
            for name, value in options.items()
            if name not in _SETTING_NAMES or callable(value)
        }
        accents = self._options.pop("strip_accents", self.settings.strip_accents)
        self._strip_accents: Callable[[str], str] = str
        if accents:
            vectorizer = sklearn_text.CountVectorizer(lowercase=False, strip_accents=accents)
            self._strip_accents = vectorizer.build_preprocessor()
        self._preprocess = self._options.pop("preprocessor", self._normalize_text)
        self._stop_words = set(map(self._preprocess, self.settings.stop_words))
        self._split_text = self._options.pop("tokenizer", None) or self._compile_pattern()
        self._entries = self._normalize_entries()
        self._irregular_entries: set[str] = set()
        if self._split_text is None:
            words = {word for entry in self._entries or () for word in entry.split()}
            self._irregular_entries = {word for word in words if find_words(word) != [word]}
        self._segmentation = SegmentationCheck()

    def count_words(self, texts: Iterable[str]) -> tuple[Any, Vocabulary]:
        """Return the (documents, words) counts and their vocabulary."""
        settings = self.settings
        counts_single_words = (
            (settings.analyzer, settings.ngram_range, settings.binary) == ("word", (1, 1), False)
            and self._split_text is None
            and self._options.keys() <= {"min_df", "max_df"}
        )
        count_texts = self._count_by_chunk if counts_single_words else self._count_by_vectorizer
        try:
            counts, words = count_texts(texts)
        finally:
            # Unsegmented text is also the cause if `min_df` leaves no word.
            self._segmentation.report_unsegmented_text()
        return counts, Vocabulary(self.vocabulary or words, settings)

    def _count_by_vectorizer(self, texts: Iterable[str]) -> tuple[Any, Iterable[str]]:
        options = {"analyzer": self.settings.analyzer} | self._options
        if not callable(options["analyzer"]):
            options |= {"preprocessor": self._preprocess, "ngram_range": self.settings.ngram_range}
        if options["analyzer"] == "word":
            options |= {"tokenizer": self._build_tokenizer(), "token_pattern": None}
        vectorizer = sklearn_text.CountVectorizer(
            vocabulary=self._entries, lowercase=False, binary=self.settings.binary, **options
        )
        return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()

    def _count_by_chunk(self, texts: Iterable[str]) -> tuple[Any, Iterable[str]]:
        """Return what `_count_by_vectorizer` does, without a Python step per token."""
        documents = map(str.split, map(self._preprocess, texts))
        chunk_counts, chunk_ids = _count_items(documents)
        chunk_words, word_ids = _count_items(map(self._split_chunk, chunk_ids), self._entries or ())
        counts = chunk_counts @ chunk_words
        if self._entries:
            return counts[:, : len(self._entries)], self._entries
        is_kept = _filter_by_document_frequency(counts, **self._options)
        if not (words := sorted(compress(word_ids, is_kept))):
            raise ValueError("no word remains after `stop_words`, `min_df` and `max_df`")
        return counts[:, [word_ids[word] for word in words]], words

    def _normalize_text(self, text: str) -> str:
        lowercase = self.settings.lowercase
        if text.isascii() and "\x1b" not in text:
            return self._strip_accents(text.lower() if lowercase else text)
        if not self.settings.unicode_words:
            text = unicodedata.normalize("NFC", text)
            return self._strip_accents(text.lower() if lowercase else text)
        return self._strip_accents(normalize_unicode(text, lowercase))

    def _normalize_entries(self) -> list[str] | None:
        if self.vocabulary is None or self.settings.callable_options:
            return self.vocabulary
        words_by_entry: dict[str, str] = {}
        for word in self.vocabulary:
            if (entry := self._normalize_text(word)) in words_by_entry:
                raise ValueError(
                    f"the words of `vocabulary` must be distinct; got {words_by_entry[entry]!r} "
                    f"and {word!r}. To distinguish letter case, pass `lowercase=False`"
                )
            words_by_entry[entry] = word
        return list(words_by_entry)

    def _compile_pattern(self) -> Callable[[str], list[str]] | None:
        if (source := self.settings.token_pattern) is None:
            return None if self.settings.unicode_words else _LEGACY_WORDS.findall
        try:
            pattern = regex.compile(source)
        except regex.error as error:
            raise ValueError(
                f"`token_pattern` must be a regular expression; got {source!r}: {error}"
            ) from None
        if pattern.groups > 1:
            raise ValueError(f"`token_pattern` must have at most 1 group; got {pattern.groups}")
        return pattern.findall

    def _build_tokenizer(self) -> Callable[[str], list[str]]:
        if split_text := self._split_text:
            return lambda text: [
                word for word in split_text(text) if word and word not in self._stop_words
            ]
        # Most chunks between spaces recur, so the rules run once per distinct chunk.
        split_chunk = functools.cache(self._split_chunk)
        return lambda text: list(chain.from_iterable(map(split_chunk, text.split())))

    def _split_chunk(self, chunk: str) -> Sequence[str]:
        entries = self._irregular_entries
        words = list(match_entries(chunk, entries)) if entries else find_words(chunk)
        self._segmentation.add_chunk(chunk, words)
        if self._stop_words:
            return tuple(word for word in words if not is_stop_word(word, self._stop_words))
        return tuple(words)


def _count_items(
    rows: Iterable[Sequence[str]], known_items: Sequence[str] = ()
) -> tuple[sparse.csr_array, dict[str, int]]:
    """Return (rows, items) counts, and the items' ids in order of first occurrence."""
    item_ids = defaultdict(
        count(len(known_items)).__next__, {item: index for index, item in enumerate(known_items)}
    )
    columns, starts = array("i"), [0]
    for row in rows:
        columns.extend(map(item_ids.__getitem__, row))
        starts.append(len(columns))
    if len(columns) > MAX_TOKENS:
        raise ValueError(f"{len(columns):,} tokens is over the limit of {MAX_TOKENS:,}")
    arrays = np.ones(len(columns), np.int32), np.asarray(columns), np.array(starts, np.int32)
    return sparse.csr_array(arrays, shape=(len(starts) - 1, len(item_ids))), item_ids


def _filter_by_document_frequency(
    counts: sparse.csr_array, min_df: float = 1, max_df: float = 1.0
) -> np.ndarray:
    """Return which words are within the limits: a number of documents, or a float fraction."""
    limits = []
    for name, limit in (("min_df", min_df), ("max_df", max_df)):
        is_integer = isinstance(limit, Integral)
        check_number(name, limit, *((1, math.inf) if is_integer else (0, 1)))
        limits.append(limit if is_integer else limit * counts.shape[0])
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    return (limits[0] <= frequencies) & (frequencies <= limits[1])


def _resolve_settings(vocabulary: Vocabulary | None, options: dict[str, Any]) -> TokenizerSettings:
    settings = vocabulary.tokenizer if vocabulary else None
    if settings is None:
        longest = max((len(entry.split()) for entry in vocabulary or ()), default=1)
        settings = TokenizerSettings(ngram_range=(1, min(max(longest, 1), MAX_NGRAM_LENGTH)))
    callable_options = tuple(name for name in _CALLABLE_OPTIONS if callable(options.get(name)))
    if missing := set(settings.callable_options) - set(callable_options):
        raise ValueError(
            f"`vocabulary` was built with a function as `{min(missing)}`, which cannot be saved; "
            "pass the same function again"
        )
    changes = {
        name: options[name] for name in options.keys() & _SETTING_NAMES - {*callable_options}
    }
    if "stop_words" in changes:
        changes["stop_words"] = _read_stop_words(changes["stop_words"])
    if "ngram_range" in changes:
        changes["ngram_range"] = tuple(changes["ngram_range"])
    return dataclasses.replace(settings, **changes, callable_options=callable_options)


def _read_stop_words(source: Any) -> tuple[str, ...]:
    if isinstance(source, str) and source == "english":
        source = sklearn_text.ENGLISH_STOP_WORDS
    elif isinstance(source, str | os.PathLike):
        source = read_list(Path(source)).values
    return tuple(sorted(set(map(str, source))))
