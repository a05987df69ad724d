"""Caltech-4, Caltech-101 and Caltech-256, found on disk or downloaded."""

import errno
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
lazy import tarfile

lazy import pooch

from shapemask.runtime.validation import InputFileError

from .dataset import Dataset, Protocol
from .directories import find_images, read_image_directory


class Archive(NamedTuple):
    directory: str
    url: str
    checksum: str
    images: str
    background: str
    has_outlines: bool = False


class Subset(NamedTuple):
    archive: Archive
    protocol: Protocol
    classes: tuple[str, ...] | None = None


_CALTECH_101 = Archive(
    "caltech-101",
    "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip?download=1",
    "sha256:331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91",
    "101_ObjectCategories",
    "BACKGROUND_Google",
    has_outlines=True,
)
_CALTECH_256 = Archive(
    "caltech-256",
    "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar?download=1",
    "md5:67b4f42ca05d46448c6bb8ecd2220f6d",
    "256_ObjectCategories",
    "257.clutter",
)
SETS = {
    "caltech4": Subset(
        _CALTECH_101, Protocol(100, 100, 1), ("airplanes", "Faces", "Leopards", "Motorbikes")
    ),
    "caltech101": Subset(_CALTECH_101, Protocol(30, 50, 5)),
    "caltech256": Subset(_CALTECH_256, Protocol(30, 50, 5)),
}


def load_caltech(name: str) -> tuple[Dataset, Path | None]:
    """Return a named data set, and the directory of its outlines if it has one."""
    archive, protocol, classes = SETS[name]
    directory = _locate_archive(archive)
    root = directory / archive.images
    clutter = root / archive.background
    data = read_image_directory(root, classes, exclude=clutter)
    background = find_images(clutter, warn=False) if clutter.exists() else []
    outlines = directory / "Annotations"
    data = replace(data, name=name, protocol=protocol, background=background)
    return data, outlines if archive.has_outlines and outlines.is_dir() else None


def _locate_archive(archive: Archive) -> Path:
    if local := os.environ.get("DHDP_DATA"):
        if not Path(local).is_dir():
            raise FileNotFoundError(errno.ENOENT, "no such directory (from DHDP_DATA)", local)
        for directory in (Path(local, archive.directory), Path(local)):
            if (directory / archive.images).is_dir():
                return directory
    directory = Path(pooch.os_cache("dhdp"), archive.directory)
    if not directory.is_dir():
        _download_archive(archive, directory)
    return directory


def _download_archive(archive: Archive, directory: Path) -> None:
    print(f"Downloading {archive.directory} to {directory}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    download = directory.with_suffix(".download")
    try:
        pooch.retrieve(archive.url, archive.checksum, download.name, download.parent)
    except (OSError, ValueError) as error:
        reason = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise OSError(
            f"cannot download {archive.url} ({reason}); set DHDP_DATA to a directory that contains "
            f"{archive.directory}/{archive.images}"
        ) from error
    # Extract beside the destination and rename, so that a partial data set is never visible.
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary:
        tars, extracted = [download], Path(temporary, "extracted")
        if not tarfile.is_tarfile(download):
            shutil.unpack_archive(download, temporary, "zip")
            tars = list(Path(temporary).rglob("[!.]*.tar*"))
        for tar in tars:
            shutil.unpack_archive(tar, extracted, "tar", filter="data")
        if not (extracted / archive.images).is_dir():
            raise InputFileError(download, f"it does not contain {archive.images}")
        extracted.rename(directory)
    download.unlink()
