"""The schema of a card: a game's goal, controls, object classes and gauge names."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.options import Options
from insight_toolkit.common.text import check_variable_name
from insight_toolkit.common.validation import validate_data
from insight_toolkit.common.yaml_io import read_yaml


def _check_order(bounds: tuple[int, int]) -> tuple[int, int]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"the minimum, {bounds[0]}, exceeds the maximum, {bounds[1]}")
    return bounds


Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", max_length=40)]
Color = Annotated[str, StringConstraints(pattern=r"^#[0-9a-fA-F]{6}$")]
Range = Annotated[tuple[int, int], AfterValidator(_check_order)]
UNBOUNDED = (0, 10_000)
MAX_INSTANCES, MAX_TOTAL_INSTANCES = 256, 1024


class Appearance(Options):
    """One appearance of a class. Ranges are [minimum, maximum], in pixels."""

    colors: tuple[Color, ...] = ()
    """The dominant color is one of these. An empty list matches any color."""
    width: Range = UNBOUNDED
    height: Range = UNBOUNDED
    x: Range = UNBOUNDED
    """The range of the center, from the left."""
    y: Range = UNBOUNDED
    """The range of the center, from the top. Use it to exclude a score of the same color."""
    still: bool | None = False
    """Whether it is static throughout the recording. Null matches both."""
    scenery: tuple[Color, ...] = ()
    """The frame's most frequent color after the background is one of these. This distinguishes levels."""


class ObjectClassSpec(Options):
    """An object class."""

    description: str = ""
    count: int = Field(1, ge=1, le=MAX_INSTANCES)
    """The maximum number of instances in a frame."""
    lanes: bool = False
    """Whether each instance stays in its own row."""
    fixed: bool = False
    """Whether it is only detected, and gives the policy no variables."""
    flickers: bool = False
    """Whether it blinks or flickers. A detection then persists for three more steps."""
    optional: bool = False
    """Whether random play may never show it. Any other class that is labeled in no frame stops the run."""
    gap: int = Field(0, ge=0, le=256)
    """Fragments fewer than this many pixels apart are one instance, like a car's two tail lights."""
    looks: tuple[Appearance, ...] = ()


class ControlSpec(Options):
    """A button or joystick direction."""

    name: Annotated[str, StringConstraints(pattern=r"^[A-Z][A-Z0-9]*$")] | None = None
    """Replaces the console's name."""
    description: str = ""
    """What pressing it does, such as "moves the paddle up"."""


class GaugeSpec(Options):
    """Names the discovered bar or row of icons that contains the pixel (`x`, `y`)."""

    x: int = Field(ge=0)
    y: int = Field(ge=0)
    description: str = ""
    """A noun phrase for its value, such as "the oxygen that is left"."""


class GameMetadata(Options):
    """The content of a card."""

    goal: str = ""
    controls: dict[str, ControlSpec] = Field(default_factory=dict)
    """By the console's names: UP, DOWN, LEFT, RIGHT and FIRE, or A0, A1 and so on outside Atari."""
    objects: dict[Name, ObjectClassSpec] = Field(default_factory=dict)
    """A detection is assigned to the first class that it matches."""
    state: dict[Annotated[str, AfterValidator(check_variable_name)], str] = Field(default_factory=dict)
    """For a run from state, the name and the description of each entry, in order."""
    complete: bool = False
    """Whether these are all the relevant classes. If not, others are discovered and named by appearance."""
    gauges: dict[Name, GaugeSpec] = Field(default_factory=dict, exclude=True)
    """They are excluded from the card's hash, so that naming a gauge invalidates no stage."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name, spec in self.objects.items():
            if not spec.looks:
                raise ValueError(f"the object '{name}' has no looks")
        if self.complete and all(spec.fixed for spec in self.objects.values()):
            raise ValueError("a complete card needs an object that is not fixed")
        if sum(spec.count for spec in self.objects.values()) > MAX_TOTAL_INSTANCES:
            raise ValueError(f"the counts add up to more than {MAX_TOTAL_INSTANCES}")
        names = [control.name or key for key, control in self.controls.items()]
        if len(set(names)) < len(names):
            raise ValueError("two controls have the same name")
        for name in self.gauges:
            if re.fullmatch(r"(bar|icons)_\d+", name):
                raise ValueError(
                    f"the gauge name '{name}' is reserved for gauges that the card does not name"
                )
        return self


def find_builtin_metadata(env_id: str) -> GameMetadata | None:
    """Return the built-in card for the Gymnasium id `env_id`, if there is one."""
    for path in (Path(__file__).parents[1] / "cards").glob("*.yaml"):
        if env_id == f"ALE/{path.stem}-v5":
            return validate_data(GameMetadata, read_yaml(path), path.name)
    return None


def load_state_metadata(env_id: str, source: bool | Path) -> GameMetadata | None:
    """Like `load_metadata`, with the built-in cards that name the entries of a state."""
    for path in (Path(__file__).parents[1] / "cards/gymnasium").glob("*.yaml") if source is True else ():
        if env_id == path.stem:
            return load_metadata(env_id, path)
    return load_metadata(env_id, source)


def load_metadata(env_id: str, source: bool | Path) -> GameMetadata | None:
    """Return the card that the `label.card` value `source` selects. Raises `UserError` if it is invalid."""
    if not isinstance(source, Path):
        return find_builtin_metadata(env_id) if source else None
    try:
        data = read_yaml(source)
        if data is None:
            raise UserError(f"The card {source} is empty. To use no card, set label.card to false.")
        return validate_data(GameMetadata, data, source)
    except UserError as error:
        if source.is_file() and re.search(rb"[\s\[,]#[0-9a-fA-F]{6}\b", source.read_bytes()):
            raise UserError(f'{error}\nQuote each color, as in "#ececec": # starts a YAML comment.') from None
        raise
