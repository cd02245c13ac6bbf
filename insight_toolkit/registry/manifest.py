"""The YAML file in which a plugin lists its components, so that none is imported before it is chosen."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.options import Options
from insight_toolkit.common.validation import validate_data
from insight_toolkit.common.yaml_io import read_yaml

API_VERSION = 1
INTERFACES = {
    "segmenter": "Segmenter",
    "tracker": "Tracker",
    "backbone": "Backbone",
    "symbolic": "SymbolicLearner",
    "algorithm": "Algorithm",
    "llm": "Llm",
    "teacher": "Teacher",
}
"""The class in `insight_toolkit.api` that components of each kind derive from."""
KINDS = tuple(INTERFACES)
NAME_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"

ObservationKind = Literal["pixels", "objects", "state"]
ActionKind = Literal["Discrete", "MultiDiscrete", "MultiBinary", "Box"]
ACTION_KINDS: tuple[ActionKind, ...] = get_args(ActionKind)
DEFAULT_OBSERVATIONS: dict[str, tuple[ObservationKind, ...]] = {
    "segmenter": ("pixels",),
    "tracker": ("pixels",),
    "backbone": ("pixels",),
    "symbolic": ("pixels", "objects"),
    "algorithm": ("pixels", "objects"),
    "llm": ("pixels", "objects", "state"),
    "teacher": ("state",),
}


class ManifestEntry(Options):
    kind: Literal["segmenter", "tracker", "backbone", "symbolic", "algorithm", "llm", "teacher"]
    name: str = Field(pattern=NAME_PATTERN)
    target: str = Field(pattern=r"^\w+(\.\w+)*:\w+$")
    """The class, as `module:attribute`."""
    summary: str
    requires: tuple[Annotated[str, Field(pattern=r"^\w+$")], ...] = ()
    """Top-level modules that the component needs beyond its distribution's own dependencies."""
    extra: str | None = None
    """The distribution's extra that installs them."""
    observations: tuple[ObservationKind, ...] = ()
    """The values of a run's `observation` that it supports. By default, `DEFAULT_OBSERVATIONS`."""
    actions: tuple[ActionKind, ...] = ()
    """The action spaces that it supports. By default all, but no Box for a learner or an algorithm."""

    @model_validator(mode="after")
    def _fill_capabilities(self) -> Self:
        observations = DEFAULT_OBSERVATIONS[self.kind]
        allowed = {*observations, "objects"} if self.kind == "backbone" else set(observations)
        if unused := sorted(set(self.observations) - allowed):
            raise ValueError(f"a run with `observation: {unused[0]}` uses no {self.kind}")
        actions = tuple(x for x in ACTION_KINDS if x != "Box" or self.kind not in ("symbolic", "algorithm"))
        if not set(self.actions) <= set(actions):
            raise ValueError(f"a run with Box actions uses no {self.kind}")
        self.__dict__.update(observations=self.observations or observations, actions=self.actions or actions)
        return self


class Manifest(Options):
    api: int
    components: tuple[ManifestEntry, ...]


def read_manifest(path: Path) -> Manifest:
    """Return the manifest at `path`. Raises `UserError` if it is invalid or for another API version."""
    data = read_yaml(path)
    # The version comes first: another version's manifest may have keys that this one does not know.
    if isinstance(data, dict) and data.get("api", API_VERSION) != API_VERSION:
        raise UserError(
            f"It requires plugin API {data['api']!r}, and this toolkit provides API {API_VERSION}."
        )
    manifest = validate_data(Manifest, data, path)
    names = [(entry.kind, entry.name) for entry in manifest.components]
    for kind, name in names:
        if names.count((kind, name)) > 1:
            raise UserError(f"{path} lists the {kind} '{name}' twice.")
    return manifest
