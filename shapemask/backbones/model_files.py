"""The files of a pretrained model, in a directory or on the Hugging Face hub."""

import hashlib
import os
import re
from pathlib import Path
lazy from difflib import get_close_matches

lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache

HAND_CRAFTED = ("dense", "kadir-brady", "harris-laplace")
OBJECT_BANK = "object-bank"
PREPROCESSOR_FILE = "preprocessor_config.json"

_HUB_NAMES = {"dinov2": "facebook/dinov2-small", "resnet": "microsoft/resnet-50"}
_HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# For each required file, its possible names. `CLIPProcessor` writes processor_config.json.
_REQUIRED_FILES = (
    ("config.json",),
    (PREPROCESSOR_FILE, "processor_config.json"),
    ("model.safetensors",),
)


def parse_features(features: str | os.PathLike[str]) -> tuple[str, bool]:
    """Return the absolute directory or hub name in `features`, and whether its head is used."""
    name = os.fspath(features)
    name = f"{OBJECT_BANK}:resnet" if name == OBJECT_BANK else name
    head, name = name.startswith(f"{OBJECT_BANK}:"), name.removeprefix(f"{OBJECT_BANK}:")
    if name in _HUB_NAMES:
        return _HUB_NAMES[name], head
    if name and (directory := Path(name).expanduser()).is_dir():
        return str(directory.resolve()), head
    if _HUB_NAME_PATTERN.fullmatch(name):
        return name, head
    choices = [*HAND_CRAFTED, *_HUB_NAMES, OBJECT_BANK]
    matches = get_close_matches(name.lower(), choices, 1)
    raise ValueError(
        f"`features` must be {', '.join(choices)}, a model's name on the Hugging Face hub "
        f"(owner/name) or an existing directory; got {os.fspath(features)!r}"
        + (f"; did you mean {matches[0]}?" if matches else "")
    )


def download_model(name: str, revision: str | None) -> Path:
    """Download a model's uncached files. Return its cache directory, named after its commit."""
    for file_names in _REQUIRED_FILES:
        directory = _fetch_any_file(name, file_names, revision).parent
        revision = directory.name
    return directory


def _fetch_any_file(name: str, file_names: tuple[str, ...], revision: str | None) -> Path:
    for file_name in file_names:
        if isinstance(path := try_to_load_from_cache(name, file_name, revision=revision), str):
            return Path(path)
    errors = []
    for file_name in file_names:
        try:
            return Path(hf_hub_download(name, file_name, revision=revision))
        except Exception as error:  # the hub's own types, and those of its HTTP client
            errors.append(error)
    raise ValueError(
        f"{name} is not a directory, and its {file_names[0]} could not be downloaded from the "
        f"Hugging Face hub: {get_first_line(errors[0])}"
    ) from errors[0]


def list_model_files(directory: Path) -> list[Path]:
    """Return the files that determine a model's output."""
    paths = []
    for file_names in _REQUIRED_FILES:
        # The weights of a large model are in several files.
        patterns = (name.replace(".safetensors", "*.safetensors") for name in file_names)
        matches = next(filter(None, (sorted(directory.glob(name)) for name in patterns)), None)
        if matches is None:
            raise ValueError(
                f"{directory} has no {file_names[0]}: a backbone's directory must contain what "
                "save_pretrained writes for the model, as safetensors, and for its image processor"
            )
        paths += matches
    return paths


def compute_checksum(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
