"""The named pyramid methods, as settings of `PyramidClassifier`."""

from typing import Any

METHODS: dict[str, dict[str, Any]] = {
    "spm": {"coder": "hard", "pooling": "mean", "power": 0.5, "cost": 10.0},
    "scspm": {"coder": "sparse", "pooling": "max_abs", "cost": 5.0},
    "llc": {"coder": "llc", "pooling": "max", "power": 0.5, "cost": 10.0},
    "sspm": {
        "features": "harris-laplace",
        "colour": "transformed",
        "coder": "triangle",
        "vocabulary": "random",
        "use_background": False,
        "n_words": tuple(size for size in (1000, 800, 600, 400, 200) for _ in range(3)),
        "windows": "sliding",
        "pooling": "max",
        "step": 8,
        "loss": "logistic",
        "cost": 100.0,
    },
    "fisher": {
        "rich": True,
        "area_side": 240,
        "patch_size": (20, 28, 40, 56, 80),
        "step": 5,
        "overhang": True,
        "min_contrast": 0.05,
        "mirror": 0.15,
        "coder": "fisher",
        "use_background": False,
        "n_words": (96, 96),
        "unsigned": (False, True),
        "n_components": 72,
        "windows": "overlap",
        "loss": "squared",
        "cost": 25.0,
    },
}
