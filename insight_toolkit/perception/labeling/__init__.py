"""Turns frames into labeled objects, which the backbone is trained on."""

from insight_toolkit.perception.labeling.labeler import Labeler

__all__ = ["Labeler"]
