"""Saved forms of the shape-mask voter, and of the records that all image models share."""

lazy import numpy as np

from ..schema import Node, Schema, rename_keys, upgrade_fitted_keys


def _upgrade_voter(node: Node) -> None:
    node.fields = {"colour": "grey", "pieces": None} | node.fields  # absent in release 0.1.0
    node.fields |= {"blend": False, "mirror": False, "max_objects": 1, "rejection_rate": 0.0}
    upgrade_fitted_keys(node, backbone=None)
    if node.fitted:  # version 1 kept the classes' indices, but not their labels
        node.fitted["classes"] = np.unique(node.fitted["exemplars"].fields["class_indices"])
        node.fitted["min_supports"] = np.zeros(len(node.fitted["classes"]))


def _upgrade_exemplars(node: Node) -> None:
    rename_keys(node.fields, shapes="image_shapes", classes="class_indices")
    rename_keys(node.fields, n_regions="region_counts", owners="mask_indices")
    is_mirrored = np.zeros(len(node.fields["mask_indices"]), bool)
    node.fields |= {"is_mirrored": is_mirrored, "is_on_object": ~is_mirrored, "patches": None}


SCHEMAS = [
    Schema(
        "shape_mask_voter",
        "shapemask:ShapeMaskVoter",
        """features colour n_regions n_neighbours sigma pieces blend agreement n_hypotheses rotation
        mirror max_objects refine rejection_rate random_state n_jobs""",
        fitted="backbone classes projection index exemplars min_supports",
        version_1_tag="shapemask.ShapeMaskVoter",
        upgrade=_upgrade_voter,
    ),
    Schema(
        "exemplars",
        "shapemask:Exemplars",
        """masks image_shapes class_indices region_counts mask_indices geometry is_mirrored
        is_on_object patches""",
        version_1_tag="shapemask.Exemplars",
        upgrade=_upgrade_exemplars,
    ),
    Schema(
        "descriptor_index",
        "shapemask:Index",
        "centres cell_starts codes",
        version_1_tag="shapemask.Index",
    ),
    Schema("projection", "shapemask:Projection", "mean axes", version_1_tag="shapemask.Projection"),
    Schema(
        "backbone",
        "shapemask:Backbone",
        "location revision checksum head n_cells n_channels version",
        version_1_tag="shapemask.Backbone",
        upgrade=lambda node: node.fields.update(version=1),
    ),
]
