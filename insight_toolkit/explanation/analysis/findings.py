"""The kinds of statement that describe a strategy, each with the measurement that tests it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from insight_toolkit.api import Action
from insight_toolkit.explanation.analysis.sample import MIN_SPEED_PIXELS, Sample
from insight_toolkit.observations.features.base import PLAYER

NEAR_FRACTION, FAR_FRACTION = 1 / 12, 1 / 4
"""The distances at which an object is placed, as fractions of the screen's longer side."""
PROBE_SPEED_PIXELS = 3

Scope = Literal["any", "approaching", "low_side", "high_side", "arriving"]
"""The states that count, by the nearest instance's motion and position along the other axis: it moves towards
the player, is on one side of it, or moves towards it within `FAR_FRACTION`."""


class Measurement(NamedTuple):
    support: float
    """The fraction of the cases that agree with the finding."""
    contrary: float
    """The fraction that show the opposite, or the fraction expected by chance."""
    case_count: int

    @property
    def margin(self) -> float:
        return self.support - self.contrary


def summarize_signs(signs: np.ndarray) -> Measurement:
    """Count the positive `signs` as support, and the negative ones as contrary."""
    count = len(signs)
    return Measurement(int((signs > 0).sum()) / (count or 1), int((signs < 0).sum()) / (count or 1), count)


class Finding(ABC):
    """Each threshold is a pair: the one to be proposed, and the lower one to hold in other episodes."""

    min_margins: ClassVar[tuple[float, float]] = (0.12, 0.05)
    min_ratios: ClassVar[tuple[float, float]] = (3, 2)
    """Of `Measurement.support` to `Measurement.contrary`."""
    min_case_counts: ClassVar[tuple[int, int]] = (40, 10)

    @abstractmethod
    def measure(self, sample: Sample) -> Measurement: ...

    def is_supported(self, measurement: Measurement, is_proposal: bool = False) -> bool:
        level = 0 if is_proposal else 1
        return (
            measurement.case_count >= self.min_case_counts[level]
            and measurement.margin >= self.min_margins[level]
            and measurement.support >= self.min_ratios[level] * measurement.contrary
        )


def _get_scope_mask(sample: Sample, class_name: str, scope: Scope, other_axis: int) -> np.ndarray:
    scenes, mask = sample.scenes, sample.get_visible_mask(class_name)
    if scope == "any":
        return mask
    centers, velocities = scenes.get_motion(class_name, scenes.rank_slots(class_name)[:, 0])
    gaps = (scenes.get_centers(PLAYER)[:, 0] - centers)[:, other_axis]
    if scope in ("low_side", "high_side"):
        return mask & ((gaps > 0) == (scope == "low_side"))
    mask = mask & (np.sign(gaps) * velocities[:, other_axis] >= MIN_SPEED_PIXELS)
    return mask & ((abs(gaps) <= FAR_FRACTION * scenes.screen_size.max()) | (scope == "approaching"))


@dataclass(frozen=True)
class Attraction(Finding):
    """With one instance placed on either side of the player, the move is towards it, or for `sign` -1 away.

    With two `axes`, the instance is placed in the player's row or column. With one, it keeps its other
    coordinate, so the finding is about lining up with it. Its velocity along the tested axis is then set to
    0, so that it arrives on the side on which it is placed.
    """

    class_name: str
    axes: tuple[int, ...]
    distance_fraction: float = NEAR_FRACTION
    scope: Scope = "any"
    sign: int = 1

    def measure(self, sample: Sample) -> Measurement:
        """Return the measurement along the axis that supports it least."""
        measurements = (summarize_signs(self.sign * self.compute_responses(sample, x)) for x in self.axes)
        return min(measurements, key=lambda each: each.margin)

    def compute_responses(self, sample: Sample, axis: int) -> np.ndarray:
        """Return, for each tested state, a positive number if the move along `axis` follows the instance."""
        key = (replace(self, sign=1), axis)
        if key not in sample.cache:
            scenes = sample.scenes.select_rows(
                sample.draw_rows(_get_scope_mask(sample, self.class_name, self.scope, 1 - axis))
            )
            slots, player = scenes.rank_slots(self.class_name)[:, 0], scenes.get_centers(PLAYER)[:, 0]
            centers, velocities = scenes.get_motion(self.class_name, slots)
            unit = np.eye(2)[axis]
            origins = player
            if len(self.axes) == 1:
                origins, velocities = np.where(unit, player, centers), velocities * (1 - unit)
            offset = unit * self.distance_fraction * scenes.screen_size.max()
            mask = ((origins >= offset) & (origins + offset <= scenes.screen_size)).all(1)
            low, high = (
                sample.choose_actions(
                    scenes.set_instance(self.class_name, slots, x, velocities).select_rows(mask)
                )
                for x in (origins - offset, origins + offset)
            )
            sample.cache[key] = sample.move_vectors[high, axis] - sample.move_vectors[low, axis]
        return sample.cache[key]


@dataclass(frozen=True)
class Neutrality(Finding):
    """Along both axes, the intervention of `Attraction` seldom turns the move towards or away from it."""

    min_margins = (0.87, 0.75)
    class_name: str

    def measure(self, sample: Sample) -> Measurement:
        attraction = Attraction(self.class_name, (0, 1))
        measurements = [summarize_signs(attraction.compute_responses(sample, axis)) for axis in (0, 1)]
        largest = max(max(each.support, each.contrary) for each in measurements)
        return Measurement(1 - largest, 0, min(each.case_count for each in measurements))


@dataclass(frozen=True)
class Anticipation(Finding):
    """With an instance's velocity set to either direction along `axes`, the move has that direction.

    For the player's own class this is momentum, or for `sign` -1 damping.
    """

    class_name: str
    axes: tuple[int, ...]
    scope: Scope = "any"
    sign: int = 1

    def measure(self, sample: Sample) -> Measurement:
        mask = _get_scope_mask(sample, self.class_name, self.scope, 1 - self.axes[0])
        scenes = sample.scenes.select_rows(sample.draw_rows(mask))
        slots = scenes.rank_slots(self.class_name)[:, 0]
        centers, velocities = scenes.get_motion(self.class_name, slots)
        units = np.eye(2)[np.resize(self.axes, len(scenes))]
        others = velocities * (1 - units) * (len(self.axes) == 1)
        low, high = (
            sample.choose_actions(
                scenes.set_instance(self.class_name, slots, centers, others + speed * units)
            )
            for speed in (-PROBE_SPEED_PIXELS, PROBE_SPEED_PIXELS)
        )
        changes = sample.move_vectors[high] - sample.move_vectors[low]
        return summarize_signs(self.sign * (changes * units).sum(1))


def _choose_hidden_actions(sample: Sample, class_name: str) -> np.ndarray:
    """Return the actions without `class_name`, in the rows drawn from those in which it is visible."""
    if (key := ("hidden", class_name)) not in sample.cache:
        scenes = sample.scenes.select_rows(sample.draw_rows(sample.get_visible_mask(class_name)))
        sample.cache[key] = sample.choose_actions(scenes.hide_class(class_name))
    return sample.cache[key]


@dataclass(frozen=True)
class Trigger(Finding):
    """With the class visible, `control` is pressed and without it not, or for `sign` -1 the reverse."""

    class_name: str
    control: Action
    sign: int = 1

    def measure(self, sample: Sample) -> Measurement:
        rows = sample.draw_rows(sample.get_visible_mask(self.class_name))
        hidden = _choose_hidden_actions(sample, self.class_name)
        before, after = (
            sample.get_control_values(self.control, x) for x in (hidden, sample.states.actions[rows])
        )
        return summarize_signs(self.sign * (after - before))


@dataclass(frozen=True)
class VariableResponse(Finding):
    """`control` is pressed, or is greater, with the variable alone set high. For `sign` -1, set low."""

    variable: str
    control: Action
    sign: int = 1

    def measure(self, sample: Sample) -> Measurement:
        states, variable = sample.states, sample.states.variables[self.variable]
        array = states.array[sample.draw_rows(states.get_presence_mask(self.variable))]
        bounds = np.quantile(states.get_observed_values(self.variable), [0.02, 0.98])
        if variable.binary or variable.full_scale:  # A gauge matters most at values that good play avoids.
            bounds = np.array([0, 1] if variable.binary else [0.05, 1]) * (variable.full_scale or 1)
        values = []
        for bound in bounds:
            array[:, sample.policy.variables.index(self.variable)] = bound
            values.append(sample.get_control_values(self.control, sample.policy.choose(array)))
        tolerance = states.action_tolerances[sample.policy.actions.index(self.control.name)]
        changes = values[1] - values[0]
        return summarize_signs(self.sign * changes * (abs(changes) > tolerance))


@dataclass(frozen=True)
class Dependence(Finding):
    """The action changes when the visible instances of a class are replaced by those of another step."""

    min_margins = (0.1, 0.05)
    class_name: str

    def measure(self, sample: Sample) -> Measurement:
        rows = sample.draw_rows(sample.get_visible_mask(self.class_name))
        source = sample.scenes.select_rows(sample.draw_rows(seed=1)[: len(rows)])
        actions = sample.choose_actions(sample.scenes.select_rows(rows).copy_class(self.class_name, source))
        return summarize_signs(actions != sample.states.actions[rows])


@dataclass(frozen=True)
class Indifference(Finding):
    """The formula reads the class, but neither hiding it nor replacing it often changes the action."""

    min_margins = (0.95, 0.9)
    class_name: str

    def measure(self, sample: Sample) -> Measurement:
        rows = sample.draw_rows(sample.get_visible_mask(self.class_name))
        hidden = summarize_signs(
            _choose_hidden_actions(sample, self.class_name) != sample.states.actions[rows]
        )
        return Measurement(
            1 - max(hidden.support, Dependence(self.class_name).measure(sample).support), 0, len(rows)
        )


@dataclass(frozen=True)
class Omission(Finding):
    """No line of the formula reads `name`: an object class, a gauge, or an entry of the state vector."""

    min_margins = (1, 1)
    min_case_counts = (0, 0)
    name: str

    def measure(self, sample: Sample) -> Measurement:
        is_read = self.name in sample.read_classes or self.name in sample.policy.inputs
        return Measurement(float(not is_read), 0, len(sample.states))


@dataclass(frozen=True)
class Habit(Finding):
    """`control` is pressed in most steps."""

    min_margins = (0.75, 0.6)
    control: Action

    def measure(self, sample: Sample) -> Measurement:
        return summarize_signs(sample.get_control_values(self.control, sample.states.actions))


@dataclass(frozen=True)
class Disuse(Finding):
    """`control` is almost never pressed."""

    min_margins = (0.995, 0.97)
    control: Action

    def measure(self, sample: Sample) -> Measurement:
        return summarize_signs(1 - sample.get_control_values(self.control, sample.states.actions))


@dataclass(frozen=True)
class Region(Finding):
    """In most steps the player is between the screen fractions `low` and `high` along `axis`."""

    min_margins = (0.65, 0.5)
    axis: int
    low: float
    high: float

    def measure(self, sample: Sample) -> Measurement:
        scenes = sample.scenes
        centers = scenes.get_centers(PLAYER)[sample.get_visible_mask(PLAYER), 0] / scenes.screen_size
        return summarize_signs((self.low <= centers[:, self.axis]) & (centers[:, self.axis] <= self.high))


@dataclass(frozen=True)
class Regulation(Finding):
    """In most steps `variable` is between `low` and `high`."""

    min_margins = (0.75, 0.5)
    variable: str
    low: float
    high: float

    def measure(self, sample: Sample) -> Measurement:
        values = sample.states.values[self.variable]
        return summarize_signs((self.low <= values) & (values <= self.high))


@dataclass(frozen=True)
class ShotDirection(Finding):
    """The player's projectile mostly moves along `axis`, and then mostly in the direction `sign`."""

    min_margins = (0.6, 0.3)
    class_name: str
    axis: int
    sign: int

    def measure(self, sample: Sample) -> Measurement:
        scenes = sample.scenes.select_rows(sample.get_visible_mask(self.class_name))
        _, velocities = scenes.get_motion(self.class_name, scenes.rank_slots(self.class_name)[:, 0])
        speeds = abs(velocities).max(1)
        along_mask = (abs(velocities[:, self.axis]) == speeds) & (speeds >= MIN_SPEED_PIXELS)
        is_main_axis = 2 * along_mask.sum() > (speeds >= MIN_SPEED_PIXELS).sum()
        return summarize_signs(self.sign * velocities[along_mask & is_main_axis, self.axis])
