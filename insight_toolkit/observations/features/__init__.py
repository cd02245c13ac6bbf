"""Feature extractors. The encoder concatenates their variables, and each family is one module."""

from collections.abc import Sequence

from insight_toolkit.api import Action, Scene
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import VariableOptions
from insight_toolkit.observations.features.base import FeatureExtractor, FeatureInput, find_player_slot
from insight_toolkit.observations.features.gauges import GaugeFeatures
from insight_toolkit.observations.features.instances import InstanceFeatures
from insight_toolkit.observations.features.kinematic import KinematicFeatures
from insight_toolkit.observations.features.memory import MemoryFeatures
from insight_toolkit.observations.features.paths import PathFeatures
from insight_toolkit.observations.features.position_history import PositionHistoryFeatures
from insight_toolkit.observations.features.prediction import PredictionFeatures
from insight_toolkit.observations.features.previous_action import PreviousActionFeatures
from insight_toolkit.observations.features.proximity import ProximityFeatures
from insight_toolkit.observations.features.scenery import SceneryFeatures
from insight_toolkit.observations.features.shape import ShapeFeatures

__all__ = ["FeatureExtractor", "FeatureInput", "build_feature_extractors"]


def build_feature_extractors(
    options: VariableOptions, scene: Scene, actions: Sequence[Action]
) -> list[FeatureExtractor]:
    """Return the extractors that `options` enables. Stored weights depend on their order."""
    extractors: list[FeatureExtractor] = [
        PositionHistoryFeatures(scene) if options.style == "frames" else KinematicFeatures(scene)
    ]
    if options.surroundings and options.style == "motion":
        extractors.append(ProximityFeatures(scene))
    if options.last_action:
        extractors.append(PreviousActionFeatures(actions, scene.device))
    extractors = [extractor for extractor in extractors if extractor.variables]
    if options.style == "relational":
        if find_player_slot(scene) is None:
            raise UserError("Relational variables are measured from the player, and no object has that name.")
        extractors += [GaugeFeatures(scene)] if scene.gauges else []
        extractors += [MemoryFeatures(scene, actions), PathFeatures(scene), SceneryFeatures(scene)]
        extractors += [ShapeFeatures(scene, options.angles), InstanceFeatures(scene)]
        if (prediction := PredictionFeatures(scene, actions)).variables:
            extractors.append(prediction)
    return extractors
