"""Applying a saved sampler to new documents or images: the groups of its theme tree."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapemask.runtime.validation import InputFileError, check_jobs

from ..analysis.sampling_output import cut_theme_tree, read_group_count
from ..analysis.theme_groups import ThemeGroups
from ..datasets import read_corpus
from ..datasets.corpus_formats import SPARSE_FORMATS, get_suffix_format
from ..sampler import HDP
from ..sampler.corpus import Corpus, Vocabulary
from .prediction import FileError, list_images, map_files
lazy from ..datasets.image_collections import is_dataset_name, load_image_collection

type Row = tuple[Any, int, float]  # a document's id, its largest group, and that proportion

_BLOCK_SIZE = 4096  # documents whose proportions are in memory at once


def predict_groups(
    model: HDP,
    model_path: Path,
    inputs: Sequence[str],
    n_groups: int | None = None,
    corpus_options: dict[str, Any] | None = None,
    n_jobs: int = -1,
) -> Iterator[Row | FileError]:
    """Return an iterator of each document's or image's row, or of an unreadable image's error.

    The groups are those of the tables beside `model_path`, unless `n_groups` is given.
    `corpus_options` are those of `read_corpus`, and replace the run's.
    """
    check_jobs(n_jobs)
    n_groups = read_group_count(model, model_path) if n_groups is None else n_groups
    if model.images_ is None:
        corpora = [_read_documents(model, Path(source), corpus_options or {}) for source in inputs]
        prefixes = [f"{source}:" * (len(inputs) > 1) for source in inputs]
        return _predict_documents(cut_theme_tree(model, n_groups), corpora, prefixes)
    if corpus_options:
        raise ValueError(f"`{min(corpus_options)}` applies only to documents; got an image model")
    paths = [path for source in inputs for path in _list_source_images(source)]
    vectorizer = model.images_.vectorizer.set_params(n_jobs=n_jobs)
    return _predict_images(cut_theme_tree(model, n_groups), vectorizer, paths)


def _list_source_images(source: str) -> Sequence[Path]:
    if is_dataset_name(source):
        return load_image_collection(source).data.images
    return list_images(Path(source))


def _predict_images(
    groups: ThemeGroups, vectorizer: Any, paths: list[Path]
) -> Iterator[Row | FileError]:
    def count_words(batch: Sequence[Path]) -> list[Any]:
        counts = vectorizer.transform(batch)
        return [counts[[row]] for row in range(len(batch))]

    for path, result in zip(paths, map_files(count_words, paths), strict=True):
        if isinstance(result, InputFileError | OSError):
            yield result
        else:
            yield from _find_largest_groups(groups, Corpus(result, document_ids=[str(path)]), "")


def _predict_documents(
    groups: ThemeGroups, corpora: list[Corpus], prefixes: list[str]
) -> Iterator[Row]:
    for corpus, prefix in zip(corpora, prefixes, strict=True):
        for start in range(0, corpus.shape[0], _BLOCK_SIZE):
            yield from _find_largest_groups(groups, corpus[start : start + _BLOCK_SIZE], prefix)


def _find_largest_groups(groups: ThemeGroups, corpus: Corpus, prefix: str) -> Iterator[Row]:
    for document_id, proportions in zip(corpus.document_ids, groups.transform(corpus), strict=True):
        group = int(proportions.argmax())
        yield f"{prefix}{document_id}", group, float(proportions[group].round(4))


def _read_documents(model: HDP, path: Path, given: dict[str, Any]) -> Corpus:
    """Read new documents with the model's word ids."""
    *attempts, last = _list_option_sets(path, model.corpus_options_ or {})
    for options in attempts:
        with suppress(ValueError):
            return _read_counts(model, path, options | given)
    return _read_counts(model, path, last | given)


def _list_option_sets(path: Path, saved: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the run's options for `path`, and fallbacks for a file that lacks their columns."""
    if path.is_dir():
        return [{}]
    suffix_format = get_suffix_format(path)
    options = {"transpose": saved.get("transpose", False)}
    if not suffix_format:
        options["format"] = saved.get("format")
    names = [name for name in ("text_column", "id_column", "label_column") if name in saved]
    if not names or suffix_format in SPARSE_FORMATS:
        return [options]
    if "text_column" in saved and "label_column" in saved:
        names.pop()
    option_sets = [
        options | {name: saved[name] for name in names[:count]}
        for count in range(len(names), int("text_column" in saved) - 1, -1)
    ]
    # Plain text has no columns. `read_corpus` refuses to read a table as prose.
    return option_sets if suffix_format else [{}, *option_sets]


def _read_counts(model: HDP, path: Path, options: dict[str, Any]) -> Corpus:
    if model.vocabulary_ is not None:
        return read_corpus(path, model.vocabulary_, **options)
    # Only a vocabulary gives LDA-C its width.
    corpus = read_corpus(path, Vocabulary(range(model.n_features_in_)), **options)
    return replace(corpus, vocabulary=None)
