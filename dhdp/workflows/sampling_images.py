"""Images as the corpus of a sampling run. Several runs share their features and vocabularies."""

import hashlib
import sys
import warnings
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shapemask import as_mask
from shapemask.backbones.backbone import is_backbone, resolve_directories
from shapemask.features.cache import CachedImage, FeatureCache
from shapemask.io.copies import read_thumbnail
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.progress import progress_display, track_items
from shapemask.runtime.validation import InputFileError

from ..datasets.image_collections import ImageCollection, load_image_collection
from ..datasets.lists import read_corpus_labels
from ..datasets.splits import split_documents
from ..methods import make_classifier
from ..recognition.image_record import ImageRecord, locate_entries
from ..recognition.vectorizer import VisualWordVectorizer, count_words
from ..sampler import HDP
from ..sampler.corpus import Corpus

type Options = dict[str, Any]

_WORD_OPTIONS = ("features", "colour", "n_regions", "n_words")
_DEFAULT_SETTINGS = {"burstiness": True, "n_sweeps": 100}
_THESIS_METHOD = "thesis-e1"
_MAX_BACKBONE_WORDS = 2000
_MAX_WORDS_PER_IMAGE = 3  # with more, few images share a word, or a theme
_BATCH_SIZE = 256  # images whose features are in memory at once, besides those in the cache


class _Listing(NamedTuple):
    collection: ImageCollection
    checksum: str


class ImageReader:
    """Converts the images at `source` to counts, once for each distinct set of options."""

    def __init__(self, source: str | Path, n_jobs: int | None) -> None:
        self.source, self.n_jobs = source, n_jobs
        self._listings: dict[str, _Listing] = {}
        self._words: dict[str, tuple[sparse.csr_array, ImageRecord]] = {}

    def get_defaults(
        self, sampler_name: str | None, options: Options
    ) -> tuple[dict[str, Any], Options]:
        """Return the default settings of the sampler, and `options` with their defaults."""
        settings, vectorizer = _DEFAULT_SETTINGS, VisualWordVectorizer()
        options = {name: getattr(vectorizer, name) for name in _WORD_OPTIONS} | options
        options |= resolve_directories(options)
        if "masks" in options:
            options["masks"] = str(Path(options["masks"]).absolute())
        vectorizer = self._make_vectorizer(options)
        vectorizer.prepare([])  # validates the parameters
        max_words = None
        if sampler_name == "dhdp" and vectorizer.features == "kadir-brady":
            thesis = make_classifier(_THESIS_METHOD)
            settings, max_words = thesis.sampler.get_params(), thesis.n_words
        elif is_backbone(vectorizer.features):
            max_words = _MAX_BACKBONE_WORDS
        if max_words and options["n_words"] is None:
            image_count = len(self._split_images(options)[0])
            options["n_words"] = min(max_words, _MAX_WORDS_PER_IMAGE * image_count)
        return settings, options

    def adopt_checkpoint(self, saved: HDP, options: Options, path: Path) -> None:
        """Take the counts for `options` from the checkpoint `saved`, if it has the same images."""
        for name in (*_WORD_OPTIONS, "held_out", "seed"):
            if (expected := (saved.corpus_options_ or {}).get(name)) != options[name]:
                reason = f"it was run with {name}={expected}, not {options[name]}"
                raise InputFileError(path, f"cannot resume, because {reason}")
        if self._list_images(options).checksum != saved.images_.checksum:
            raise InputFileError(path, "cannot resume, because it was run on other images or masks")
        # The images may have moved.
        paths = self._list_sampled_paths(options)
        self._words[_make_key(options)] = saved.counts_, saved.images_._replace(paths=paths)

    def prefetch_counts(self, option_sets: Sequence[Options]) -> None:
        """Compute the missing counts together, so that each image is described once."""
        missing = {_make_key(options): options for options in option_sets}
        missing = {key: options for key, options in missing.items() if key not in self._words}
        # Each extractor has its own cache, which is freed before the next one fills.
        groups: dict[str, dict[str, Options]] = {}
        for key, options in missing.items():
            shared = _make_key(options | dict.fromkeys(["n_words", "held_out", "seed"]))
            groups.setdefault(shared, {})[key] = options
        for group in groups.values():
            self._words |= zip(group, self._count_words(list(group.values())), strict=True)

    def read_corpus(self, options: Options) -> tuple[Corpus, sparse.csr_array | None, ImageRecord]:
        """Return the images to sample, the held-out counts if there are any, and their record."""
        self.prefetch_counts([options])
        counts, record = self._words[_make_key(options)]
        collection, (train, test) = self._list_images(options)[0], self._split_images(options)
        ids, labels = np.array(collection.ids, object), collection.labels
        if "labels" in options:
            labels = read_corpus_labels(Path(options["labels"]), ids, None)
        corpus = Corpus(counts, None, labels and [labels[row] for row in train], ids[train])
        return corpus, record.held_out_counts if len(test) else None, record

    def _make_vectorizer(self, options: Options) -> VisualWordVectorizer:
        parameters = {name: options[name] for name in _WORD_OPTIONS}
        return VisualWordVectorizer(**parameters, random_state=options["seed"], n_jobs=self.n_jobs)

    def _split_images(self, options: Options) -> tuple[np.ndarray, np.ndarray]:
        image_count = len(self._list_images(options).collection.ids)
        return split_documents(image_count, options["held_out"], options["seed"])

    def _list_sampled_paths(self, options: Options) -> list[str]:
        images = self._list_images(options).collection.data.images
        return [str(images[row].absolute()) for row in self._split_images(options)[0]]

    def _list_images(self, options: Options) -> _Listing:
        """List the images and masks, and decode each, so that an invalid one raises at once."""
        masks, object_labels = options.get("masks"), options.get("object_labels")
        if (key := repr((masks, object_labels))) not in self._listings:
            collection = load_image_collection(self.source, masks and Path(masks), object_labels)
            data = collection.data

            def hash_image(row: int) -> bytes:
                path, mask = data.images[row], data.masks[row] if data.masks else None
                read_thumbnail(path)
                digest = hashlib.sha256(collection.ids[row].encode() + path.read_bytes())
                digest.update(b"" if mask is None else as_mask(mask, path).tobytes())
                return digest.digest()

            rows = range(len(data.images))
            digests = b"".join(parallel_map(hash_image, rows, self.n_jobs, "Checking images"))
            self._listings[key] = _Listing(collection, hashlib.sha256(digests).hexdigest())
        return self._listings[key]

    def _count_words(
        self, option_sets: list[Options]
    ) -> list[tuple[sparse.csr_array, ImageRecord]]:
        """Fit a vectorizer for each of `option_sets`, which have the same features and masks."""
        (data, ids, _), checksum = self._list_images(option_sets[0])
        vectorizers = list(map(self._make_vectorizer, option_sets))
        splits = list(map(self._split_images, option_sets))
        images = vectorizers[0].prepare(data.images)
        masks = data.masks or [None] * len(images)
        for vectorizer, (train, _) in zip(vectorizers, splits, strict=True):
            train_masks = [masks[row] for row in train]
            vectorizer.fit([images[row] for row in train], None, train_masks, data.background)

        results = []
        encoded = _encode_images(vectorizers, images, masks)
        for options, vectorizer, (counts, regions), (train, test) in zip(
            option_sets, vectorizers, encoded, splits, strict=True
        ):
            is_sampled = np.repeat(np.isin(range(len(ids)), train), np.diff(counts.indptr))
            paths = self._list_sampled_paths(options)
            record = ImageRecord(vectorizer, paths, checksum, regions[is_sampled], counts[test])
            results.append((counts[train], record))
        if blank_ids := [ids[row] for row in np.flatnonzero(np.diff(counts.indptr) == 0)]:
            warnings.warn(
                f"{len(blank_ids)} of {len(ids)} images have no regions (blank, too small or "
                f"masked), so their groups reflect only the prior: {', '.join(blank_ids[:5])}",
                stacklevel=2,
            )
        return results


def _encode_images(
    vectorizers: list[VisualWordVectorizer], images: list[CachedImage], masks: Sequence[Any]
) -> list[tuple[sparse.csr_array, np.ndarray]]:
    """Return each vectorizer's counts and entry regions, from one pass over the images."""
    blocks: list[list[tuple[sparse.csr_array, np.ndarray]]] = [[] for _ in vectorizers]
    batches = list(batched(range(len(images)), _BATCH_SIZE, strict=False))
    for rows in track_items(batches, "Finding words", len(batches)):
        batch = [images[row] for row in rows]
        if len(vectorizers) > 1:
            # The images' own cache may be full, so a new one shares their entries.
            cache = FeatureCache(sys.maxsize)
            batch = [CachedImage(image.source, cache, image.entries.copy()) for image in batch]
        for vectorizer, results in zip(vectorizers, blocks, strict=True):
            with progress_display.set(None):  # hide the per-batch progress bars
                bags = vectorizer.encode_images(batch, [masks[row] for row in rows])
            counts = count_words(bags, vectorizer.vocabulary_.n_words)
            results.append((counts, locate_entries(bags, counts)))
    return [
        (sparse.vstack(counts, format="csr"), np.vstack(regions))
        for counts, regions in (zip(*results, strict=True) for results in blocks)
    ]


def _make_key(options: Options) -> str:
    return repr([(name, options[name]) for name in sorted(options.keys() - {"labels", "groups"})])
