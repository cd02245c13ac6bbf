"""A set of episodes on which findings are measured, and what it shows about the controls."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from insight_toolkit.agent import Agent
from insight_toolkit.api import Action, Kind
from insight_toolkit.explanation.analysis.episodes import Episodes
from insight_toolkit.explanation.analysis.scenes import Scenes
from insight_toolkit.explanation.analysis.states import Floats, Mask, PolicyStates
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.observations.features.directional import make_press_vectors

MAX_INTERVENTION_ROWS = 400
"""A fraction of this many independent rows has a standard error of at most 2.5%."""
MIN_SPEED_PIXELS = 0.5
MIN_TRAVEL_FRACTION = 0.05
"""The player moves along an axis if its positions span this fraction of the screen."""
SPAWN_DISTANCE_FRACTION = 0.12
MIN_SPAWN_SHARE = 0.7
"""A class is a projectile if this share of its appearances is within that distance of the player."""


def group_actions_by_control(actions: Sequence[Action]) -> dict[Action, tuple[str, ...]]:
    """Return each control with the names of the actions that press it. NOOP is a control of its own."""
    by_parts = {action.parts: action for action in actions}
    groups: dict[Action, tuple[str, ...]] = {}
    for action in actions:
        is_separable = len(action.parts) > 1 and all((part,) in by_parts for part in action.parts)
        for control in [by_parts[part,] for part in action.parts] if is_separable else [action]:
            groups[control] = (*groups.get(control, ()), action.name)
    return groups


class Sample:
    """The `episodes` of `agent`, with a row for each step of each environment, in step-major order.

    What the words of a finding mean, such as a variable's range, is taken from `reference`, by default this
    sample itself.
    """

    def __init__(self, agent: Agent, episodes: Episodes, reference: "Sample | None" = None) -> None:
        self.agent, self.policy, self.episodes = agent, agent.policy, episodes
        self.reference: Sample = reference or self
        self.states: PolicyStates = PolicyStates(
            agent.policy, agent.variables, episodes.inputs, reference.states if reference else None
        )
        kinds = agent.encoder.scene.kinds
        self.has_player = any(kind.name == PLAYER and not kind.fixed for kind in kinds)
        self.classes: dict[str, Kind] = {
            kind.name: kind for kind in kinds if kind.name != PLAYER and not kind.fixed
        }
        """The object classes that can give variables, without the player."""
        self.scalar_variables = [x.name for x in agent.variables if not (x.sources or x.is_control)]
        """Those that belong to no object: gauges, and the entries of a state vector."""
        self.cache: dict[object, np.ndarray] = {}
        """The results of interventions and the masks of events, which several findings share."""

    @cached_property
    def scenes(self) -> Scenes:
        return Scenes.from_episodes(self.agent.encoder, self.episodes)

    @cached_property
    def read_classes(self) -> set[str]:
        """The object classes that the formula's variables and collections are computed from."""
        sources = {name for each in self.policy.inputs for name in self.states.variables[each].sources}
        return sources | set(self.states.record_classes)

    @cached_property
    def controls(self) -> dict[Action, tuple[str, ...]]:
        if self.policy.bounds:
            return {action: (action.name,) for action in self.agent.actions}
        played = [action for action in self.agent.actions if action.name in self.policy.played_actions]
        return group_actions_by_control(played)

    def get_control_values(self, control: Action, actions: np.ndarray) -> Floats:
        """Return (rows,): whether each of `actions` presses `control`, or its value if it is continuous."""
        if self.policy.bounds:
            return actions[:, self.policy.actions.index(control.name)]
        return 1.0 * np.isin(self.policy.actions, self.controls[control])[actions]

    def get_visible_mask(self, class_name: str) -> Mask:
        """Return the rows in which an instance of `class_name` is visible, and the player if there is one."""
        mask = self.scenes.get_presence(class_name).any(1)
        return mask & self.scenes.get_presence(PLAYER)[:, 0] if self.has_player else mask

    def draw_rows(self, mask: Mask | None = None, seed: int = 0) -> np.ndarray:
        """Return up to `MAX_INTERVENTION_ROWS` random indices from those in `mask`."""
        rows = np.arange(len(self.states)) if mask is None else np.flatnonzero(mask)
        return np.random.default_rng(seed).permutation(rows)[:MAX_INTERVENTION_ROWS]

    def choose_actions(self, scenes: Scenes) -> np.ndarray:
        return self.policy.choose(scenes.compute_inputs())

    @cached_property
    def move_vectors(self) -> Floats:
        """(actions, 2): the sign of the player's motion along x and y under each action.

        It follows from the controls' names. If none names a direction, it is measured.
        """
        if self.reference is not self:
            return self.reference.move_vectors
        vectors = make_press_vectors(self.agent.actions)[:-1].numpy().astype(np.float64)
        if not self.has_player or not (visible_mask := self.get_visible_mask(PLAYER)).any():
            return 0 * vectors
        slots = np.full(len(self.states), self.scenes.get_slots(PLAYER)[0])
        centers, velocities = self.scenes.get_motion(PLAYER, slots)
        if not vectors.any():
            for action in range(len(vectors)):
                moves = velocities[visible_mask & (self.episodes.previous_actions.ravel() == action)]
                moves = moves[abs(moves).max(1) >= MIN_SPEED_PIXELS] if len(moves) else moves
                mean = (moves / abs(moves).max(1, keepdims=True)).mean(0) if len(moves) > 10 else np.zeros(2)
                vectors[action] = np.sign(mean) * (abs(mean) > 0.7)
        low, high = np.quantile(centers[visible_mask], [0.005, 0.995], axis=0)
        return vectors * (high - low >= MIN_TRAVEL_FRACTION * self.scenes.screen_size)

    @property
    def move_axes(self) -> tuple[int, ...]:
        """The axes along which the actions move the player: 0 for x, and 1 for y."""
        return tuple(np.flatnonzero(self.move_vectors.any(0)).tolist())

    @cached_property
    def projectiles(self) -> list[str]:
        """The moving classes whose instances first appear beside the player, and so are its own."""
        if self.reference is not self:
            return self.reference.projectiles
        names = []
        for name in self.classes if self.has_player else ():
            was_visible = self.scenes.history[:, -2, self.scenes.get_slots(name), 0].any(1)
            scenes = self.scenes.select_rows(self.get_visible_mask(name) & ~was_visible)
            if len(scenes) >= 10 and not self.classes[name].flickers and self._is_moving(name):
                centers, _ = scenes.get_motion(name, scenes.rank_slots(name)[:, 0])
                distances = np.linalg.norm(centers - scenes.get_centers(PLAYER)[:, 0], axis=1)
                if (
                    distances <= SPAWN_DISTANCE_FRACTION * scenes.screen_size.max()
                ).mean() >= MIN_SPAWN_SHARE:
                    names.append(name)
        return names

    def _is_moving(self, class_name: str) -> bool:
        scenes = self.scenes.select_rows(self.draw_rows(self.get_visible_mask(class_name)))
        _, velocities = scenes.get_motion(class_name, scenes.rank_slots(class_name)[:, 0])
        return bool(np.median(abs(velocities).max(1)) >= MIN_SPEED_PIXELS)
