"""The labels of a run with `observation: objects`, whose frames already hold them."""

import numpy as np
import torch

from insight_toolkit.api import Objects
from insight_toolkit.config.metadata import Appearance, ObjectClassSpec
from insight_toolkit.config.schema import ObjectOptions
from insight_toolkit.envs.objects import get_class_color
from insight_toolkit.perception.labeling.catalog import ClassCatalog
from insight_toolkit.perception.labeling.labeler import Labeler


def make_given_catalog(options: ObjectOptions) -> ClassCatalog:
    classes = {
        name: ObjectClassSpec(
            count=capacity, looks=(Appearance(colors=(f"#{bytes(get_class_color(index)).hex()}",)),)
        )
        for index, (name, capacity) in enumerate(options.capacities.items())
    }
    return ClassCatalog(ground=(0, 0, 0), things=classes)


class GivenObjectLabeler(Labeler):
    """Has the classes of `catalog`, and labels no clip, since there is no detector to train or to measure."""

    def __init__(self, catalog: ClassCatalog) -> None:
        self._set_catalog(catalog)

    def label(self, clip: np.ndarray | torch.Tensor) -> Objects:
        return self.make_unknown_labels(len(clip))
