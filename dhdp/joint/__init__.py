"""The default method: pooling over the image and its object, combined with the theme vote."""

from .classifier import JointClassifier
from .members import Member

__all__ = ["JointClassifier", "Member"]
