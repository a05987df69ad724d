"""Pixels to regions to masks: image reading, detectors, descriptors and shape-mask voting."""

lazy from . import backbones
lazy from .backbones.backbone import Backbone
lazy from .features.clustering import Projection
lazy from .features.harris import harris_laplace
lazy from .features.orientations import orientation_histograms
lazy from .features.saliency import kadir_brady
lazy from .features.sift import dense_sift, sift
lazy from .io.copies import group_copies
lazy from .io.images import read_image
lazy from .io.masks import Box, as_mask, mask_iou, read_ground_truth
lazy from .io.regions import Regions
lazy from .runtime.cluster import on_cluster
lazy from .voting.exemplars import Exemplars
lazy from .voting.matching import Index
lazy from .voting.voter import ShapeMaskVoter

__all__ = [
    "Backbone",
    "Box",
    "Exemplars",
    "Index",
    "Projection",
    "Regions",
    "ShapeMaskVoter",
    "as_mask",
    "backbones",
    "dense_sift",
    "group_copies",
    "harris_laplace",
    "kadir_brady",
    "mask_iou",
    "on_cluster",
    "orientation_histograms",
    "read_ground_truth",
    "read_image",
    "sift",
]
