"""The table of named methods. Each is a row of settings over the same components."""

from difflib import get_close_matches
from typing import Any

from sklearn.base import BaseEstimator

from shapemask.runtime.validation import RandomStateLike, check_choice
lazy from shapemask import ShapeMaskVoter
lazy from shapemask.backbones.backbone import is_backbone
lazy from shapemask.backbones.model_files import parse_features

lazy from . import spm
lazy from .joint import JointClassifier
lazy from .recognition import ThemeClassifier
lazy from .sampler import DHDP, HDP

_THESIS_SAMPLER: dict[str, Any] = {
    "alpha": 0.1,
    "gamma": 1.0,
    "eta": 0.05,
    "start": "words",
    "max_samples": 0,
}
_SIFT_DEFAULTS = {"colour": "grey", "rich": False, "unsigned": False, "mirror": 0.0}
# A backbone's channels are already codes, and a dictionary only loses information.
_POOLED_CHANNELS = {"coder": "none", "pooling": "max", "power": 1.0, "loss": "hinge", "cost": 20.0}


def _build_method_table(backbone: Any, has_coder: bool) -> dict[str, Any]:
    """Return each method's unfitted classifier, with the defaults that suit `backbone`, if any."""

    def make_thesis_classifier(n_sweeps: int, cardinality: bool, **settings: Any) -> Any:
        sampler = DHDP(**_THESIS_SAMPLER, n_sweeps=n_sweeps, cardinality=cardinality)
        sampler.set_params(table_damping=0.0, dish_damping=0.75)
        return ThemeClassifier("kadir-brady", sampler=sampler, **settings)

    features = {"features": backbone} if backbone else {}
    # A backbone gives a tenth as many words per image. With a larger alpha, themes of SIFT words
    # become textures that all classes share.
    priors = {"eta": 0.02} if backbone else {"alpha": 0.01, "eta": 0.5}
    sampler = DHDP(n_sweeps=15, burstiness=True, max_acquaintances=16, start=400, max_samples=0)
    overrides: dict[str, Any] = {}
    if backbone:
        overrides = _SIFT_DEFAULTS if has_coder else _SIFT_DEFAULTS | _POOLED_CHANNELS
    thesis_voter = ShapeMaskVoter.thesis(**features)
    # As in the thesis's DHDP, Gibbs steps are the only moves.
    thesis_hdp = HDP(**_THESIS_SAMPLER, n_sweeps=100, split_merge=0, burn_in=0)
    return {
        "dhdp": JointClassifier(
            sampler=sampler.set_params(**priors),
            scale_sampler=True,
            voter=ShapeMaskVoter(**features, rejection_rate=0.0),  # the classifier rejects images
        ),
        "thesis-hdp": ThemeClassifier("kadir-brady", n_words=1200, sampler=thesis_hdp, vote="log"),
        "thesis-dhdp": make_thesis_classifier(100, False, n_words=1200, vote="log"),
        "thesis-e1": make_thesis_classifier(100, True, n_words=1200, vote="sum"),
        "thesis-e2": make_thesis_classifier(
            20, True, n_words=300, vote="sum", voter=thesis_voter, foreground_only=True
        ),
        **{name: spm.PyramidClassifier(**row | overrides) for name, row in spm.METHODS.items()},
    }


def make_classifier(
    method: str = "dhdp",
    random_state: RandomStateLike = 0,
    n_jobs: int | None = -1,
    **settings: Any,
) -> Any:
    """Return an unfitted classifier with a named method's settings.

    Parameters
    ----------
    method : str
        "dhdp", "thesis-hdp", "thesis-dhdp", "thesis-e1", "thesis-e2", or a name in
        `dhdp.spm.METHODS`.
    random_state : int, RandomState or None
    n_jobs : int
        Threads; -1 for all cores, -2 for all but one. It does not change the result.
    **settings
        Any parameter of the classifier, or of its sampler or voter: ``n_words=600, eta=0.1``.
        If `features` is a backbone, the voter shares it, and a pyramid method pools its channels
        without a dictionary, unless `coder` is set too.
    """
    backbone = settings["features"] if is_backbone(settings.get("features")) else None
    if backbone is not None:
        parse_features(backbone)  # a misspelt name fails here, before any image is read
    methods = _build_method_table(backbone, settings.get("coder", "none") != "none")
    check_choice("method", method, methods)
    classifier = methods[method].set_params(random_state=random_state, n_jobs=n_jobs)
    names = {name.removeprefix("sampler__") for name in settings}
    if method == "dhdp" and names & {"sampler", "eta", "start"}:
        classifier.set_params(scale_sampler=False)  # explicit values are not rescaled
    return apply_settings(classifier, settings)


def apply_settings[Estimator: BaseEstimator](
    estimator: Estimator, settings: dict[str, Any]
) -> Estimator:
    """Set parameters, as `set_params` does, but accept ``eta`` for ``sampler__eta``."""
    for name, value in settings.items():
        valid = estimator.get_params()
        keys = [name] if name in valid else [key for key in valid if key.endswith(f"__{name}")]
        if not keys:
            matches = get_close_matches(name, {key.rpartition("__")[2] for key in valid}, 1)
            hint = f"; did you mean {matches[0]}?" if matches else ""
            raise ValueError(f"this method has no parameter {name!r}{hint}")
        estimator.set_params(**dict.fromkeys(keys, value))
    return estimator
