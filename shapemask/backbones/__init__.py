"""Pretrained networks: the only code that imports torch."""

lazy from .backbone import Backbone, describe_images

__all__ = ["Backbone", "describe_images"]
