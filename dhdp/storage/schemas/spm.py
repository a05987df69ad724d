"""Saved forms of the spatial pyramid classifier."""

from ..schema import Node, Schema, upgrade_fitted_keys

# Release 0.1.0 had none of these parameters, and behaved as these values do.
_VERSION_1_DEFAULTS = {
    "features": "dense",
    "colour": "grey",
    "rich": False,
    "unsigned": False,
    "mirror": 0.0,
    "window_size": 1 / 3,
    "window_step": 1 / 3,
    "vocabulary": "learned",
    "use_background": True,
    "n_components": 64,
    "loss": "hinge",
    "area_side": None,
    "overhang": False,
}


def _upgrade_classifier(node: Node) -> None:
    node.fields = _VERSION_1_DEFAULTS | node.fields
    upgrade_fitted_keys(node, backbone=None)


SCHEMAS = [
    Schema(
        "pyramid_classifier",
        "dhdp.spm:PyramidClassifier",
        """features colour rich unsigned mirror windows window_size window_step layers overlap
        arrange coder n_words vocabulary use_background n_components penalty n_neighbours pooling
        power loss cost max_side area_side patch_size step overhang min_contrast random_state
        n_jobs""",
        fitted="backbone dictionary model classes class_prior training_checksums typicality",
        version_1_tag="dhdp.spm.PyramidClassifier",
        upgrade=_upgrade_classifier,
    ),
    Schema(
        "window_model",
        "dhdp.spm:WindowModel",
        "arrangement weights biases temperature",
        version_1_tag="dhdp.spm.WindowModel",
    ),
    Schema(
        "ensemble",
        "dhdp.spm:Ensemble",
        "members loss temperature",
        version_1_tag="dhdp.spm.Ensemble",
    ),
    Schema(
        "fisher_codebook",
        "dhdp.spm:FisherCodebook",
        "projection mixture",
        version_1_tag="dhdp.spm.FisherCodebook",
    ),
    Schema(
        "gaussian_mixture",
        "dhdp.spm:Mixture",
        "weights means deviations",
        version_1_tag="dhdp.spm.Mixture",
    ),
]
