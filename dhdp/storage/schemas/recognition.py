"""Saved forms of the theme classifier and the joint classifier."""

from ..schema import Node, Schema, rename_keys, upgrade_fitted_keys

_THEME_FIELDS = """features colour n_regions n_words sampler scale_sampler voter foreground_only
vote cardinality_vote random_state n_jobs"""
_THEME_FITTED = """backbone voter vocabulary classes class_prior components class_themes trace vote
controls temperature image_themes image_classes training_checksums typicality"""


def _upgrade_classifier(node: Node) -> None:
    node.fields = {"colour": "grey", "scale_sampler": False} | node.fields  # absent in 0.1.0
    upgrade_fitted_keys(node, backbone=None, image_themes=None, image_classes=None)


def _upgrade_vocabulary(node: Node) -> None:
    rename_keys(node.fields, appearances="appearance_centres", placed="spatial_centres")


SCHEMAS = [
    Schema(
        "theme_classifier",
        "dhdp.recognition:ThemeClassifier",
        _THEME_FIELDS,
        fitted=_THEME_FITTED,
        version_1_tag="dhdp.recognition.ThemeClassifier",
        upgrade=_upgrade_classifier,
    ),
    Schema(
        "joint_classifier",
        "dhdp.joint:JointClassifier",
        f"{_THEME_FIELDS} n_gaussians",
        fitted=f"{_THEME_FITTED} members member_weights control_weights",
    ),
    Schema("pooled_member", "dhdp.joint:Member", "view codebook model"),
    Schema("typicality", "dhdp.classification.typicality:Typicality", "top_scores threshold"),
    Schema(
        "visual_vocabulary",
        "dhdp.recognition:Vocabulary",
        "projection appearance_centres spatial_centres",
        version_1_tag="dhdp.recognition.Vocabulary",
        upgrade=_upgrade_vocabulary,
    ),
    Schema(
        "vote",
        "dhdp.recognition:Vote",
        "rule word_votes offsets cardinality",
        version_1_tag="dhdp.recognition.Vote",
    ),
]
