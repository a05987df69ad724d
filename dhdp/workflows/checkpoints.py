"""Long sampling runs that survive Ctrl-C, a kill or a power failure."""

import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from scipy import sparse

from shapemask.runtime.parallel import current_interrupt
from shapemask.runtime.validation import InputFileError, check_number, freeze_random_state

from ..analysis.sampling_output import read_document_labels
from ..sampler import DHDP, HDP
from ..storage.model_file import load, save

_CHANGEABLE_PARAMETERS = {"n_sweeps", "n_jobs"}
# Their defaults differ between releases, so a default does not contradict a checkpoint.
_INHERITED_PARAMETERS = ("start", "split_merge", "min_eta")


def fit_with_checkpoints(
    model: HDP,
    X: Any,
    y: Any = None,
    vocabulary: Sequence[str] | None = None,
    *,
    path: str | os.PathLike[str],
    resume: bool = False,
    every_seconds: float = 30,
) -> HDP:
    """Fit an `HDP` or `DHDP`, saving it to `path` periodically, on Ctrl-C and at the end.

    With `resume`, the run at `path` continues to `model.n_sweeps`, bit for bit as an
    uninterrupted run would. Its counts and its other parameters must be the same, and so must its
    labels and vocabulary if they are given. A `random_state` that is a generator is replaced by a
    seed drawn from it.
    """
    check_number("every_seconds", every_seconds, 0)
    model.random_state = freeze_random_state(model.random_state)
    model.initialise(X, y, vocabulary)
    if resume and Path(path).exists():
        saved = load_checkpoint(Path(path))
        defaults = type(model)()
        for name in _INHERITED_PARAMETERS:
            if getattr(model, name) == getattr(defaults, name):
                setattr(model, name, getattr(saved, name))
        check_same_settings(model, saved, Path(path))
        restore_state(model, saved, Path(path))
    run_with_checkpoints(model, Path(path), every_seconds)
    return model


def run_with_checkpoints(model: HDP, path: Path, every_seconds: float) -> None:
    """Advance an initialised model to `n_sweeps`. A file at `path` survives a failed start."""
    if is_new_file := not path.exists():
        save(model, path)
    # The first step may compile for seconds. Ctrl-C need not wait for it: nothing is sampled yet.
    steps = model.sweeps(every=None)
    try:
        next(steps, None)
    except Exception:
        if is_new_file:
            path.unlink()
        raise
    last_saved = time.monotonic() if is_new_file else -math.inf
    with _defer_interrupt() as interrupted:
        try:
            for _ in steps:
                if interrupted.is_set():
                    break
                if time.monotonic() - last_saved >= every_seconds:
                    _save_or_warn(model, path)
                    last_saved = time.monotonic()
        except ConnectionError, ChildProcessError:  # a cluster failed; the local chains are valid
            save(model, path)
            raise
        save(model, path)


def load_checkpoint(path: Path) -> HDP:
    """Load a saved sampler; raise an InputFileError for any other file."""
    if not isinstance(saved := load(path), HDP):
        raise InputFileError(path, f"expected a sampler; got a {type(saved).__name__}")
    return saved


def read_model_class(path: Path) -> type | None:
    """Return the class of the model at `path`, or None if there is no valid model."""
    try:
        return type(load(path))
    except InputFileError, OSError:
        return None


def check_same_settings(model: HDP, saved: HDP, path: Path) -> None:
    """Raise unless `model`'s parameters can continue the run `saved`, which is from `path`."""
    if type(saved) is not type(model):
        _refuse_resume(path, f"it holds a {type(saved).__name__}, not a {type(model).__name__}")
    for name, value in saved.get_params().items():
        if name not in _CHANGEABLE_PARAMETERS and getattr(model, name) != value:
            _refuse_resume(path, f"it was run with {name}={value}, not {getattr(model, name)}")


def restore_state(model: HDP, saved: HDP, path: Path) -> None:
    """Give an initialised `model` the chains and corpus metadata of `saved`, if the data agree."""
    if not have_equal_counts(saved.counts_, model.counts_):
        _refuse_resume(path, "it was run on another corpus")
    labels, saved_labels = read_document_labels(model), read_document_labels(saved)
    if isinstance(model, DHDP) and saved_labels is None and labels is not None:
        _refuse_resume(path, "it was run without labels")
    for name, values, saved_values in (
        ("vocabulary", model.vocabulary_, saved.vocabulary_),
        ("labels", labels, saved_labels),
    ):
        if values is not None and saved_values is not None:
            for value, saved_value in zip(map(str, values), map(str, saved_values), strict=True):
                if value != saved_value:
                    _refuse_resume(path, f"it has {saved_value!r}, not {value!r}, in its {name}")
    if (sweep_count := max(chain.n_sweeps for chain in saved.chains_)) > model.n_sweeps:
        _refuse_resume(path, f"it has already run {sweep_count} sweeps; got {model.n_sweeps}")
    for name, value in vars(saved).items():
        if name.endswith("_") and value is not None:
            setattr(model, name, value)


def have_equal_counts(first: sparse.csr_array, second: sparse.csr_array) -> bool:
    return first.shape == second.shape and not (first != second).nnz


def _refuse_resume(path: Path, reason: str) -> NoReturn:
    raise InputFileError(path, f"cannot resume, because {reason}")


def _save_or_warn(model: HDP, path: Path) -> None:
    try:
        save(model, path)
    except OSError as error:
        message = f"{path}: checkpoint not saved ({error.strerror}); retrying at the next interval"
        warnings.warn(message, stacklevel=3)


@contextmanager
def _defer_interrupt() -> Iterator[threading.Event]:
    """Delay the first KeyboardInterrupt until the block ends; raise a second one immediately."""
    interrupted = current_interrupt.get() or threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        if interrupted.is_set():
            raise KeyboardInterrupt
        return

    def handle_interrupt(*_: Any) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
