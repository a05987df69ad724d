"""From a command's options, and any checkpoint, to a sampler that is ready to run."""

import stat
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from sklearn.base import clone

from shapemask.runtime.validation import InputFileError, check_choice, check_number

from ..analysis.sampling_output import read_document_labels
from ..datasets import read_corpus
from ..datasets.splits import split_documents
from ..methods import apply_settings
from ..sampler import DHDP, HDP
from ..sampler.corpus import Corpus
from .checkpoints import check_same_settings, have_equal_counts, load_checkpoint, restore_state
lazy from ..datasets.image_collections import count_images_and_documents, is_dataset_name
lazy from .sampling_images import ImageReader

type Options = dict[str, Any]

_SAMPLERS = {"hdp": HDP, "dhdp": DHDP}
_DEFAULT_SETTINGS = {"n_chains": 4}
_ALIASES = {"sweeps": "n_sweeps", "chains": "n_chains"}
_IMAGE_OPTIONS = {"features", "colour", "n_regions", "n_words", "masks", "object_labels"}
_TEXT_OPTIONS = {"stop_words", "min_df", "max_df", "token_pattern"}
_COMMON_OPTIONS = {"held_out", "seed", "labels", "groups"}
_SETTABLE_OPTIONS = {"features", "colour", "n_regions", "n_words", "held_out", "seed", "groups"}
_MAJORITY_RATIO = 4  # of images to documents, or the reverse, that decides a mixed directory


class RunRequest(NamedTuple):
    """The options that were given. The others have their defaults, or the checkpoint's values.

    Attributes
    ----------
    sampler_name : "hdp", "dhdp" or None
    settings : dict
        Parameters of the sampler.
    options : dict
        Options of `read_corpus`, or `features` and the other options for images; the `held_out`
        fraction; the `seed` that draws it and the visual words; and the number of `groups`.
    """

    sampler_name: str | None
    settings: dict[str, Any]
    options: Options

    def set_values(self, values: dict[str, Any]) -> Self:
        """Return the request with the values of ``--set`` or of a grid's setting."""
        settings, options = dict(self.settings), dict(self.options)
        for name, value in values.items():
            if name in _SETTABLE_OPTIONS | _TEXT_OPTIONS:
                options[name] = value
            elif name != "model":
                settings[_ALIASES.get(name, name)] = value
        if "seed" in values:
            settings["random_state"] = values["seed"]
        sampler_name = values.get("model", self.sampler_name)
        return self._replace(sampler_name=sampler_name, settings=settings, options=options)

    def list_names(self) -> set[str]:
        """Return every name under which `set_values` would replace a given value."""
        names = {*self.settings, *self.options, *(["model"] if self.sampler_name else [])}
        return names | {alias for alias, name in _ALIASES.items() if name in names}


class RunPlan(NamedTuple):
    """A validated request: the unfitted sampler, and all the options of its corpus."""

    model: HDP
    options: Options
    saved: HDP | None = None  # the checkpoint to resume, which is at `path`
    path: Path = Path()
    changed_options: tuple[str, ...] = ()

    @property
    def has_images(self) -> bool:
        return "features" in self.options


class RunBuilder:
    """Creates the samplers of one source, which it reads once for each distinct set of options."""

    def __init__(self, source: str | Path, n_jobs: int | None) -> None:
        self.source, self.n_jobs = source, n_jobs
        self._corpora: dict[str, Corpus] = {}

    @cached_property
    def _images(self) -> ImageReader:
        return ImageReader(self.source, self.n_jobs)

    def plan_run(self, request: RunRequest, checkpoint: Path | None) -> RunPlan:
        """Validate `request`, against `checkpoint` if it resumes one. No features are computed."""
        check_choice("model", request.sampler_name, (None, *_SAMPLERS))
        check_number("--groups", request.options.get("groups"), 1, integer=True, optional=True)
        plan = self._plan_resume(request, checkpoint) if checkpoint else self._plan_start(request)
        plan.model._check_parameters()
        return plan

    def prefetch_corpora(self, option_sets: list[Options]) -> None:
        """Read the source under the options of several plans, before their runs start."""
        if image_options := [options for options in option_sets if "features" in options]:
            self._images.prefetch_counts(image_options)
        for options in option_sets:
            if "features" not in options:
                self._read_documents(options)

    def build_model(self, plan: RunPlan) -> tuple[HDP, Any]:
        """Return the initialised or restored sampler, and the held-out documents or None."""
        model, options, record = plan.model, dict(plan.options), None
        if plan.has_images:
            train, test, record = self._images.read_corpus(options)
        else:
            train, test = self._split_documents(plan)
        model.initialise(train)
        if plan.saved:
            _restore_checkpoint(plan, train)
        else:
            model.corpus_options_ = _make_saved_options(options, train)
        if "groups" in options and model.corpus_options_:
            model.corpus_options_["groups"] = options["groups"]
        model.images_ = record
        return model, test

    def _plan_start(self, request: RunRequest) -> RunPlan:
        options, defaults = {"held_out": 0, "seed": 0} | request.options, dict[str, Any]()
        if self._has_images(request.options):
            _check_option_names(options, has_images=True)
            defaults, options = self._images.get_defaults(request.sampler_name, options)
        else:
            _check_option_names(options, has_images=False)
        model = _SAMPLERS[request.sampler_name or "hdp"](**_DEFAULT_SETTINGS | defaults)
        return RunPlan(apply_settings(model, request.settings), options)

    def _plan_resume(self, request: RunRequest, path: Path) -> RunPlan:
        saved, given = load_checkpoint(path), request.options
        sampler_class = _SAMPLERS[request.sampler_name] if request.sampler_name else type(saved)
        model = clone(saved) if sampler_class is type(saved) else sampler_class()
        check_same_settings(apply_settings(model, request.settings), saved, path)
        options = dict(saved.corpus_options_ or _infer_options(saved, given))
        _check_option_names(given, has_images=saved.images_ is not None)
        if saved.images_ is not None:
            _, options = self._images.get_defaults(None, options | given)
            self._images.adopt_checkpoint(saved, options, path)
            return RunPlan(model, options, saved, path)
        options["vocabulary"] = saved.vocabulary_ if options.get("vocabulary") else None
        changed = tuple(
            name
            for name, value in given.items()
            if options.get(name) != value and name not in ("labels", "groups")
        )
        return RunPlan(model, options | given, saved, path, changed)

    def _has_images(self, given: Options) -> bool:
        if isinstance(self.source, str) and is_dataset_name(self.source):
            return True
        if not stat.S_ISDIR(Path(self.source).stat().st_mode):  # a missing source raises here
            return False
        image_count, document_count = self._file_counts
        if not (image_count and document_count) or given.keys() & _IMAGE_OPTIONS:
            return bool(image_count)
        if given.keys() - _COMMON_OPTIONS:
            return False
        if image_count >= _MAJORITY_RATIO * document_count:
            message = f"{document_count} files in {self.source} are not images, and are skipped"
            warnings.warn(message, stacklevel=2)
            return True
        if document_count >= _MAJORITY_RATIO * image_count:
            return False
        raise InputFileError(
            self.source,
            f"it has {image_count} images and {document_count} text documents; pass "
            "--features dense to sample the images, or --format text to sample the documents",
        )

    @cached_property
    def _file_counts(self) -> tuple[int, int]:
        return count_images_and_documents(Path(self.source))

    def _read_documents(self, options: Options) -> Corpus:
        names = sorted(options.keys() - {"held_out", "seed", "groups"})
        arguments = {name: options[name] for name in names}
        if (key := repr(arguments)) not in self._corpora:
            self._corpora[key] = read_corpus(Path(self.source), **arguments)
        return self._corpora[key]

    def _split_documents(self, plan: RunPlan) -> tuple[Corpus, Corpus | None]:
        corpus, fraction = self._read_documents(plan.options), plan.options.get("held_out")
        if fraction is None and plan.saved:
            # The fraction that `split_documents` rounds up to the number of documents not sampled.
            missing_count = corpus.shape[0] - plan.saved.counts_.shape[0]
            fraction = max(0, missing_count - 0.5) / corpus.shape[0]
        train, test = split_documents(corpus.shape[0], fraction or 0, plan.options["seed"])
        return (corpus[train], corpus[test]) if len(test) else (corpus, None)


def _check_option_names(options: Options, *, has_images: bool) -> None:
    names = options.keys() - _COMMON_OPTIONS
    if invalid := sorted(names - _IMAGE_OPTIONS if has_images else names & _IMAGE_OPTIONS):
        expected, actual = ("documents", "images") if has_images else ("images", "documents")
        raise ValueError(f"`{invalid[0]}` applies only to {expected}; got a corpus of {actual}")


def _make_saved_options(options: Options, train: Corpus) -> Options:
    """Return what the checkpoint keeps. It has the option files' content, so it needs none."""
    options = {name: value for name, value in options.items() if name != "labels"}
    if "features" not in options:
        options["vocabulary"] = "vocabulary" in options
    if "stop_words" in options:
        options["stop_words"] = list(train.vocabulary.tokenizer.stop_words)
    return dict(sorted(options.items()))


def _restore_checkpoint(plan: RunPlan, train: Corpus) -> None:
    model, _, saved, path, changed = plan
    assert saved is not None
    has_same_ids = saved.document_ids_ in (None, train.document_ids.tolist())
    if not (have_equal_counts(train.counts, saved.counts_) and has_same_ids):
        flags = [f"--{name.replace('_', '-')}" for name in changed]
        cause = f"another corpus, or another {' or '.join(flags)}" if flags else "another corpus"
        raise InputFileError(path, f"cannot resume, because it was run on {cause}")
    if saved.document_labels_ is None and (labels := read_document_labels(saved, path)) is not None:
        saved.document_labels_ = labels.tolist()
    restore_state(model, saved, path)


def _infer_options(saved: HDP, given: Options) -> Options:
    """Return corpus options for a checkpoint that records none, such as one from 0.2.0."""
    options = {"seed": saved.random_state, "vocabulary": True}
    tokenizer = saved.vocabulary_ and saved.vocabulary_.tokenizer
    if tokenizer and given.keys() & _TEXT_OPTIONS:
        # Build the vocabulary again, since that is the only check of these options.
        options |= {"vocabulary": False, "unicode_words": tokenizer.unicode_words}
    return options
