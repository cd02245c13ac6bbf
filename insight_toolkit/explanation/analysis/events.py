"""What happens just before rewards and losses. These findings are about timing, and claim no cause."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

import numpy as np
from scipy.ndimage import maximum_filter1d

from insight_toolkit.explanation.analysis.findings import Finding, Measurement
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import Floats, Mask
from insight_toolkit.observations.features.base import PLAYER

CONTACT_GAP_PIXELS = 1
MAX_ACTOR_CAPACITY = 3
"""A class of at most this many instances, such as a ball or shots, may score by hitting one of several."""
EXTREME_FRACTION = 0.1
"""The part of a value's observed range that counts as one of its ends."""
MIN_REMAINING_SHARE = 0.1
"""A second event is reported only if the first leaves this share of the outcome unexplained."""
REWARD_WINDOW_STEPS = 4
LIFE_WINDOW_STEPS = 48
"""A game may count a lost life only after an animation of 30 steps or more."""


class Outcome(StrEnum):
    REWARD = "reward"
    PENALTY = "penalty"
    LOST_LIFE = "lost life"
    TERMINATION = "termination"

    @property
    def windows(self) -> tuple[int, ...]:
        """The numbers of steps before it in which an event is looked for."""
        return (
            (2 * REWARD_WINDOW_STEPS, LIFE_WINDOW_STEPS)
            if self is Outcome.LOST_LIFE
            else (REWARD_WINDOW_STEPS,)
        )

    def get_weights(self, sample: Sample) -> Floats:
        """Return (rows,): the outcome's size at each step.

        Where most steps are rewarded, a reward or a penalty is a step in the highest or the lowest tenth.
        """
        episodes = sample.episodes
        if self is Outcome.LOST_LIFE:
            return 1.0 * episodes.life_lost.ravel()
        if self is Outcome.TERMINATION:
            return 1.0 * (episodes.done & ~episodes.truncated & ~episodes.life_lost).ravel()
        sign = 1 if self is Outcome.REWARD else -1
        rewards, reference = sign * episodes.rewards.ravel(), sign * sample.reference.episodes.rewards
        if has_dense_rewards(sample):
            return 1.0 * (rewards > np.quantile(reference, 1 - EXTREME_FRACTION))
        return rewards.clip(min=0).astype(np.float64)


def has_dense_rewards(sample: Sample) -> bool:
    return bool((sample.reference.episodes.rewards != 0).mean() > 0.5)


class Event(ABC):
    @abstractmethod
    def compute_mask(self, sample: Sample) -> Mask:
        """Return (rows,): whether it is happening."""

    def get_mask(self, sample: Sample) -> Mask:
        if self not in sample.cache:
            sample.cache[self] = self.compute_mask(sample)
        return sample.cache[self]


@dataclass(frozen=True)
class Contact(Event):
    """The box of an instance of `actor` touches one of `class_name`, or is about to."""

    class_name: str
    actor: str = PLAYER

    def compute_mask(self, sample: Sample) -> Mask:
        mask = _find_contacts(sample, self.actor, self.class_name)
        if sample.classes[self.class_name].capacity <= MAX_ACTOR_CAPACITY:
            mask |= _find_contacts(sample, self.class_name, self.actor)
        return mask


def _find_contacts(sample: Sample, actor: str, class_name: str) -> Mask:
    """Return where the boxes touch, now or after one more step of `actor`."""
    scenes, mask = sample.scenes, np.zeros(len(sample.states), bool)
    targets, target_sizes = (
        scenes.get_centers(class_name),
        scenes.sizes[:, scenes.get_slots(class_name)],
    )
    for slot, is_present in zip(scenes.get_slots(actor), scenes.get_presence(actor).T, strict=True):
        centers, velocities = scenes.get_motion(actor, np.full(len(scenes), slot))
        offsets = targets - centers[:, None]
        # A hit may remove either object, which is then last seen one step before the boxes meet.
        distances = np.minimum(abs(offsets), abs(offsets - velocities[:, None]))
        gaps = (distances - (scenes.sizes[:, slot, None] + target_sizes) * scenes.screen_size / 2).max(2)
        mask |= ((gaps <= CONTACT_GAP_PIXELS) & scenes.get_presence(class_name)).any(1) & is_present
    return mask


@dataclass(frozen=True)
class Arrival(Event):
    """The only instance of a class is at the low or high end of its observed positions along `axis`."""

    class_name: str
    axis: int
    is_high: bool

    def compute_mask(self, sample: Sample) -> Mask:
        values, observed = (
            x.scenes.get_centers(self.class_name)[:, 0, self.axis] for x in (sample, sample.reference)
        )
        observed = observed[sample.reference.scenes.get_presence(self.class_name)[:, 0]]
        if not len(observed) or np.ptp(observed) < sample.scenes.screen_size[self.axis] / 4:
            return np.zeros(len(values), bool)
        return (
            _find_extremes(values, observed, self.is_high) & sample.scenes.get_presence(self.class_name)[:, 0]
        )


@dataclass(frozen=True)
class Miss(Event):
    """The only instance of a class is behind a player that moves along one axis: on its less usual side."""

    class_name: str

    def compute_mask(self, sample: Sample) -> Mask:
        offsets, observed = (
            (x.scenes.get_centers(self.class_name) - x.scenes.get_centers(PLAYER)[:, :1])[
                :, 0, 1 - sample.move_axes[0]
            ]
            * x.get_visible_mask(self.class_name)
            for x in (sample, sample.reference)
        )
        return offsets * np.sign(observed.sum()) < 0


@dataclass(frozen=True)
class Extreme(Event):
    """A gauge is at one end of its range, or an entry of a state is in its lowest or highest tenth."""

    variable: str
    is_high: bool

    def compute_mask(self, sample: Sample) -> Mask:
        states, full_scale = sample.states, sample.states.variables[self.variable].full_scale
        values = states.values[self.variable]
        if full_scale:
            return _find_extremes(values, np.array([0, full_scale]), self.is_high)
        low, high = np.quantile(
            states.get_observed_values(self.variable), [EXTREME_FRACTION, 1 - EXTREME_FRACTION]
        )
        return values > high if self.is_high else values < low


def _find_extremes(values: Floats, observed: Floats, is_high: bool) -> Mask:
    width = EXTREME_FRACTION * np.ptp(observed)
    return values > observed.max() - width if is_high else values < observed.min() + width


def list_events(sample: Sample) -> list[Event]:
    events: list[Event] = []
    single_names = [name for name, kind in sample.classes.items() if kind.capacity == 1]
    if sample.has_player:
        targets = [name for name in sample.classes if name not in sample.projectiles]
        events += [Contact(name, actor) for actor in (PLAYER, *sample.projectiles) for name in targets]
        pairs = combinations(sorted(targets, key=lambda name: sample.classes[name].capacity), 2)
        events += [
            Contact(name, actor)
            for actor, name in pairs
            if sample.classes[actor].capacity <= MAX_ACTOR_CAPACITY and sample.classes[name].capacity > 1
        ]
        events += [Miss(name) for name in single_names if name in targets and len(sample.move_axes) == 1]
        single_names = [*(name for name in single_names if name in targets), PLAYER]
    events += [
        Arrival(name, axis, side) for name in single_names for axis in (0, 1) for side in (False, True)
    ]
    return events + [Extreme(name, side) for name in sample.scalar_variables for side in (False, True)]


def find_recent_rows(sample: Sample, mask: Mask, window_steps: int) -> Mask:
    """Return the rows for which `mask` is set in one of the last `window_steps` steps of the episode."""
    done = sample.episodes.done
    steps = np.arange(len(done))[:, None]
    last_steps = np.maximum.accumulate(np.where(mask.reshape(done.shape), steps, -1))
    start_steps = np.maximum.accumulate(np.where(np.roll(done, 1, 0), steps, 0))
    return ((last_steps >= start_steps) & (steps - last_steps < window_steps)).ravel()


@dataclass(frozen=True)
class Precursor(Finding):
    """`event` precedes `outcome` more often than it precedes a step that is far from any such outcome."""

    min_margins = (0.25, 0.1)
    min_ratios = (1.3, 1.1)
    min_case_counts = (4, 2)
    outcome: Outcome
    event: Event
    window_steps: int
    earlier_events: tuple[Event, ...] = ()
    """Steps that these precede are left out, so that two findings do not count the same ones."""

    def measure(self, sample: Sample) -> Measurement:
        mask, *earlier_masks = (
            find_recent_rows(sample, event.get_mask(sample), self.window_steps)
            for event in (self.event, *self.earlier_events)
        )
        weights, remaining_mask = self.outcome.get_weights(sample), ~np.any([mask & False, *earlier_masks], 0)
        remaining_weights = weights * remaining_mask
        if remaining_weights.sum() <= MIN_REMAINING_SHARE * weights.sum():
            return Measurement(0, 0, 0)
        outcome_mask = (weights > 0).reshape(sample.episodes.done.shape)
        is_near = maximum_filter1d(outcome_mask, 2 * self.window_steps - 1, axis=0).ravel()
        baseline = mask[remaining_mask & ~is_near] if (remaining_mask & ~is_near).any() else mask
        support = float(remaining_weights[mask].sum() / remaining_weights.sum())
        return Measurement(support, float(baseline.mean()), int(np.count_nonzero(remaining_weights)))


@dataclass(frozen=True)
class UnexplainedLoss(Finding):
    """Lives are lost with no contact between the player and a detected object."""

    min_margins = (0.5, 0.25)
    min_case_counts = (4, 2)

    def measure(self, sample: Sample) -> Measurement:
        mask = np.zeros(len(sample.states), bool)
        for name in set(sample.classes) - set(sample.projectiles):
            mask |= Contact(name).get_mask(sample)
        is_touched = find_recent_rows(sample, mask, LIFE_WINDOW_STEPS)[sample.episodes.life_lost.ravel()]
        return Measurement(int((~is_touched).sum()) / (len(is_touched) or 1), 0, len(is_touched))
