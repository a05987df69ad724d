"""Deciding whether saved splits belong to the evaluation that is about to run."""

import hashlib
import inspect
import os
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from shapemask.backbones.backbone import Backbone, is_backbone
from shapemask.io.masks import MaskFile

from ..analysis.results import Results, get_settings
from ..classification.protocol import ImageClassifier
from ..datasets import Dataset
from ..datasets.splits import Split

_LIBRARIES = ("dhdp", "numpy", "scipy", "numba", "scikit-learn", "pillow")


def get_versions(classifier: Any) -> dict[str, str]:
    """Return the version of each library on which `classifier`'s results depend."""
    versions = {name: version(name) for name in _LIBRARIES}
    versions["opencv"] = cv2.__version__  # several distributions provide this module
    if _find_backbones(classifier):
        versions |= {name: version(name) for name in ("torch", "transformers")}
    return versions


@dataclass(frozen=True)
class EvaluationInputs:
    """Everything that determines the result of a split."""

    classifier: Any
    data: Dataset
    first_split: Split
    seed: int | None

    def compute_fingerprint(self, recorded: Results) -> str:
        """Hash these inputs, limited to the settings and libraries that `recorded` lists.

        The limit lets an evaluation from an earlier release, which listed fewer, resume. For
        that purpose the hash also takes dhdp's own version from `recorded`.
        """
        current_settings = get_settings(self.classifier)
        settings = {n: current_settings.get(n, ...) for n in recorded.settings if "n_jobs" not in n}
        if backbone := _find_backbones(self.classifier).get("features"):
            settings["weights"] = backbone.checksum, backbone.version
        current_versions = get_versions(self.classifier) | {"dhdp": recorded.versions.get("dhdp")}
        versions = {name: current_versions.get(name) for name in recorded.versions}
        seed = time.time_ns() if self.seed is None else self.seed
        digest = hashlib.sha256(repr((settings, seed, versions)).encode())
        data, labels = self.data, np.array(self.data.labels, str)
        for item in (
            *data.images,
            *(data.masks or ()),
            *data.background,
            labels,
            *self.first_split,
        ):
            if isinstance(item, MaskFile):
                digest.update(repr(item.object_labels).encode())
                item = item.path
            if isinstance(item, str | os.PathLike):
                status = Path(item).stat()
                item = str(Path(item).absolute()), status.st_size, status.st_mtime_ns
            digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
        return digest.hexdigest()

    def match_results(self, saved: Results) -> bool:
        """Return whether `saved` came from these inputs; a setting it lacks must be the default."""
        parameters = self.classifier.get_params()
        for name in get_settings(self.classifier).keys() - saved.settings.keys():
            prefix, _, parameter = name.rpartition("__")
            signature = inspect.signature(type(parameters.get(prefix, self.classifier)))
            declared = signature.parameters.get(parameter)
            if declared is None or repr(parameters[name]) != repr(declared.default):
                return False
        return saved.protocol.get("fingerprint") == self.compute_fingerprint(saved)


def _find_backbones(classifier: Any) -> dict[str, Backbone]:
    """Load the network of each `features` parameter that names one, by parameter name."""
    parameters = classifier.get_params() if isinstance(classifier, ImageClassifier) else {}
    return {
        name: Backbone.find(value)
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "features" and is_backbone(value)
    }
