"""The synthetic data set of ``dhdp demo``."""

from pathlib import Path

from shapemask.runtime.validation import InputFileError

from ..datasets import find_images, write_synthetic_sample
from ..storage.output_directory import open_output_directory


def write_demo_data(output_directory: Path, seed: int) -> list[Path]:
    """Draw the synthetic sample, and return its directories of images and of masks."""
    with open_output_directory(output_directory) as directory:
        directory.check_run_type("evaluation")
        staged = write_synthetic_sample(directory.staging, random_state=seed)
        roots = [output_directory / root.name for root in staged]
        for image in (path for root in roots if root.exists() for path in find_images(root)):
            if not (directory.staging / image.relative_to(output_directory)).exists():
                raise InputFileError(image, "not a demo image; choose another output directory")
        directory.commit_files()
    return roots
