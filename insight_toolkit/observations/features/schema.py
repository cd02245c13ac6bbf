"""Derives the direction records from the feature extractors."""

from collections.abc import Sequence

from insight_toolkit.observations.features.base import FeatureExtractor
from insight_toolkit.observations.features.instances import InstanceFeatures
from insight_toolkit.policy.records import RecordSchema


def build_record_schema(extractors: Sequence[FeatureExtractor]) -> RecordSchema:
    """Return the records of a task whose variables are those of `extractors`, in order."""
    variables = [variable for extractor in extractors for variable in extractor.variables]
    attributes: dict[str, tuple[str, ...]] = {}
    for variable in (variable for variable in variables if variable.direction):
        attributes[variable.quantity] = (*attributes.get(variable.quantity, ()), variable.name)
    instances = next((each for each in extractors if isinstance(each, InstanceFeatures)), None)
    return RecordSchema(attributes, instances.get_collections(len(variables)) if instances else {})
