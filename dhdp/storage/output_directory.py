"""Output directories: one lock, one manifest of the files that dhdp wrote, and staged commits."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from shapemask.runtime.validation import InputFileError

from .atomic import write_json

MANIFEST_FILE, _LOCK_FILE = ".dhdp-manifest.json", ".dhdp-lock"
#: Where a run saves its progress while the directory holds an earlier, complete run.
UNFINISHED_PREFIX = "unfinished/"
COMPARISON_FILES = COMPARISON_FILE, COMPARISON_TABLE_FILE = "comparison.json", "comparison.csv"
FIGURE_FORMATS = "png", "pdf", "svg"
_RUN_FILES = {
    "evaluation": "results.json",
    "sampling run": "model.dhdp",
    "comparison": COMPARISON_FILE,
}
_STAGING_DIRECTORY, _JOURNAL_FILE = ".dhdp-staging", ".journal.json"

# Release 0.2.0 wrote no manifest: each glob pattern, and a marker in such a file's first bytes.
_LEGACY_MARKERS = {
    "results.json": b'"mean_class_accuracy"',
    "predictions.csv": b"split,path,label,predicted,score",
    "first-split.dhdp": b'{"format": "dhdp"',
    "model.dhdp": b'"model": {"type": "dhdp.sampler.',
    "traces.csv": b"chain,sweep,n_themes",
    "themes.csv": b"theme,tokens,npmi",
    "theme-words.csv": b"theme,word,tokens,probability",
    "proportions.csv": b",theme_0",
    "summary.json": b'HDP",\n "settings": {',
    "report.html": b'<meta name="generator" content="dhdp',
    "*.png": b"Software\0dhdp",
    "synthetic/*-*/0??.jpg": b"JFIF",
    "synthetic-masks/*-*/0??.png": b"PNG",
}


class OutputDirectory:
    """A directory's manifest, from relative file name to SHA-256.

    To write, get an instance from `open_output_directory`, create files under `staging`, and
    call `commit_files`.
    """

    def __init__(self, path: Path, *, nested_masks: bool = False) -> None:
        self.path, self.staging = path, path / _STAGING_DIRECTORY
        self.checksums: dict[str, str | None]
        try:
            self.checksums = dict(json.loads((path / MANIFEST_FILE).read_bytes())["files"])
        except FileNotFoundError:
            self.checksums = _adopt_legacy_files(path, nested_masks)
        except (ValueError, LookupError, TypeError) as error:
            raise InputFileError(path / MANIFEST_FILE, f"invalid manifest ({error!r})") from None

    def is_generated(self, name: str) -> bool:
        """Return whether dhdp wrote the file `name`, and nothing has modified it since."""
        if name not in self.checksums or not (self.path / name).is_file():
            return False
        checksum = self.checksums[name]
        return checksum is None or checksum == _compute_checksum(self.path / name)

    def can_write(self, name: str) -> bool:
        """Return whether writing `name` would preserve every file of the user's."""
        return not (self.path / name).exists() or self.is_generated(name)

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise an InputFileError for the first of `names` that is a file of the user's."""
        for name in names:
            if not self.can_write(name):
                raise InputFileError(
                    self.path / name,
                    "would be overwritten, and dhdp did not write this version of it; "
                    "move it or choose another output directory",
                )

    def find_runs(self) -> dict[str, str]:
        """Return the main file's name for each type of run here. Only 0.2.0 allowed two."""
        return {
            run_type: name
            for run_type, name in _RUN_FILES.items()
            if name in self.checksums and (self.path / name).exists()
        }

    def check_run_type(self, run_type: Literal["evaluation", "sampling run", "comparison"]) -> None:
        """Raise an InputFileError if the directory holds only a run of another type."""
        if (runs := self.find_runs()) and run_type not in runs:
            reason = f"holds an earlier {min(runs)}; choose another output directory"
            raise InputFileError(self.path, reason)

    def register_file(self, name: str) -> None:
        """List a file that is rewritten in place, such as a checkpoint, without a checksum."""
        self._write_manifest(self.checksums | {name: None})

    def commit_files(self, obsolete: Collection[str] = ()) -> None:
        """Delete dhdp's `obsolete` files, and move the staged files into the directory.

        A journal is written first, so that the next run completes a commit that was killed.
        """
        paths = sorted(path for path in self.staging.rglob("*") if path.is_file())
        staged = {p.relative_to(self.staging).as_posix(): _compute_checksum(p) for p in paths}
        self.check_writable(staged)
        for name in staged:
            with suppress(FileNotFoundError):
                shutil.copymode(self.path / name, self.staging / name)
        deleted = list(filter(self.is_generated, obsolete))
        write_json(self.staging / _JOURNAL_FILE, {"staged": staged, "deleted": deleted})
        self.flush_staging()

    def flush_staging(self) -> None:
        """Complete the commit in the journal, if any, and discard every other staged file."""
        if (self.staging / _JOURNAL_FILE).exists():
            journal = json.loads((self.staging / _JOURNAL_FILE).read_bytes())
            staged, deleted = journal["staged"], journal["deleted"]
            if any(Path(name).anchor or ".." in Path(name).parts for name in (*staged, *deleted)):
                raise InputFileError(self.staging, "invalid journal: a path leaves the directory")
            unmoved = dict.fromkeys(name for name in staged if (self.staging / name).exists())
            for name in deleted:
                if name in unmoved or name not in staged:
                    (self.path / name).unlink(missing_ok=True)
            # An obsolete report is replaced last, so that it never precedes its results.
            for name in sorted(unmoved, key=deleted.__contains__):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.staging / name).move(self.path / name)
            kept = {name: value for name, value in self.checksums.items() if name not in deleted}
            self._write_manifest(kept | staged)
            if any(name.startswith(UNFINISHED_PREFIX) for name in deleted):
                with suppress(OSError):  # unless other files remain
                    (self.path / UNFINISHED_PREFIX).rmdir()
        if self.staging.exists():
            shutil.rmtree(self.staging)

    def _write_manifest(self, checksums: dict[str, str | None]) -> None:
        self.checksums = dict(sorted(checksums.items()))
        write_json(self.path / MANIFEST_FILE, {"format_version": 1, "files": self.checksums})


@contextmanager
def open_output_directory(
    path: str | os.PathLike[str], *, nested_masks: bool = False
) -> Iterator[OutputDirectory]:
    """Create and lock an output directory. Files that the block does not commit are discarded.

    With `nested_masks`, the predicted masks in a 0.2.0 directory's subdirectories are adopted too.
    """
    path = Path(path)
    if path.exists() and not path.is_dir():
        raise InputFileError(path, "the output must be a directory; got a file")
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise InputFileError(path, "another dhdp run is writing to this directory") from None
    with lock:
        try:
            directory = OutputDirectory(path, nested_masks=nested_masks)
            directory.flush_staging()
            try:
                yield directory
            finally:
                directory.flush_staging()
        finally:
            with suppress(OSError):  # on Windows, filelock deletes the file itself
                (path / _LOCK_FILE).unlink()
                if is_new:
                    path.rmdir()  # succeeds only if the run wrote nothing


def check_outside_inputs(output_directory: Path, inputs: dict[str, Path | None]) -> None:
    """Raise if `output_directory` is inside one of `inputs`, a mapping from role to directory."""
    for role, path in inputs.items():
        if path and path.is_dir() and output_directory.resolve().is_relative_to(path.resolve()):
            reason = f"is inside the {role}, where later runs would read its files as input"
            raise InputFileError(output_directory, reason)


def _adopt_legacy_files(directory: Path, nested_masks: bool) -> dict[str, str | None]:
    """Build the manifest of a directory that has none."""
    markers = _LEGACY_MARKERS | ({"**/*.png": b"Software\0dhdp mask"} if nested_masks else {})
    checksums: dict[str, str | None] = {}
    for pattern, marker in markers.items():
        for path in filter(Path.is_file, directory.glob(pattern)):
            with suppress(PermissionError), path.open("rb") as file:
                if marker in file.read(512):
                    checksums[path.relative_to(directory).as_posix()] = _compute_checksum(path)
    return checksums


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
