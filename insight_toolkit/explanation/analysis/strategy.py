"""Proposes findings from some episodes, and tests them on held-out ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from insight_toolkit.explanation.analysis import findings
from insight_toolkit.explanation.analysis.events import (
    Contact,
    Event,
    Extreme,
    Outcome,
    Precursor,
    UnexplainedLoss,
    list_events,
)
from insight_toolkit.explanation.analysis.findings import (
    FAR_FRACTION,
    Anticipation,
    Attraction,
    Finding,
    Measurement,
    Scope,
    Trigger,
    VariableResponse,
)
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.observations.features.base import PLAYER

REGIONS = ((0, 0.2), (0.8, 1), (0, 1 / 3), (2 / 3, 1), (1 / 3, 2 / 3))
"""In screen fractions, the most specific first."""
SCOPE_TOLERANCE = 0.7
"""The widest scope is reported that has this fraction of the best margin."""
MAX_RESPONSE_VARIABLES = 4
MAX_PRECURSOR_COUNT = 2
MIN_INDIRECT_MARGIN = 0.6
MAX_REGULATED_WIDTH = 1.0
"""A variable is regulated if its usual range is at most this many standard deviations of random play."""


@dataclass(frozen=True)
class Strategy:
    fit_sample: Sample
    test_sample: Sample
    measurements: dict[Finding, Measurement]
    """Each proposed finding, measured on `test_sample`."""

    @property
    def findings(self) -> list[Finding]:
        """The findings that hold, which are all that the explanation asserts."""
        return [each for each, measurement in self.measurements.items() if each.is_supported(measurement)]


def find_strategy(fit_sample: Sample, test_sample: Sample) -> Strategy:
    proposals = _Proposer(fit_sample).propose_findings()
    return Strategy(fit_sample, test_sample, {each: each.measure(test_sample) for each in proposals})


class _Proposer:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._measurements: dict[Finding, Measurement] = {}

    def _measure(self, finding: Finding) -> Measurement:
        if finding not in self._measurements:
            self._measurements[finding] = finding.measure(self._sample)
        return self._measurements[finding]

    def _select_supported[F: Finding](self, candidates: Iterable[F]) -> list[F]:
        return [each for each in candidates if each.is_supported(self._measure(each), is_proposal=True)]

    def _select_best[F: Finding](self, candidates: Iterable[F]) -> list[F]:
        return sorted(self._select_supported(candidates), key=lambda each: -self._measure(each).margin)[:1]

    def _orient[F: (Anticipation, Attraction, Trigger, VariableResponse)](self, finding: F) -> F:
        """Return `finding` with the sign that the sample supports."""
        return max(finding, replace(finding, sign=-1), key=lambda each: self._measure(each).margin)

    def propose_findings(self) -> list[Finding]:
        sample = self._sample
        proposals = [finding for name in sample.classes for finding in self._propose_for_class(name)]
        has_attraction = any(isinstance(each, Attraction) for each in proposals)
        proposals += self._propose_for_variables(has_attraction)
        if sample.move_axes:
            proposals += self._select_supported([self._orient(Anticipation(PLAYER, sample.move_axes))])
        for axis in sample.move_axes:
            proposals += self._select_supported(findings.Region(axis, *bounds) for bounds in REGIONS)[:1]
        for name in sample.projectiles:
            directions = [findings.ShotDirection(name, axis, sign) for axis in (0, 1) for sign in (-1, 1)]
            proposals += self._select_best(directions)
        for control in () if sample.policy.bounds else sample.controls:
            proposals += self._select_supported([findings.Habit(control)])
            proposals += self._select_supported([findings.Disuse(control)] if control.parts else [])
        return [*proposals, *self._propose_precursors()]

    def _propose_for_class(self, name: str) -> list[Finding]:
        sample = self._sample
        if name not in sample.read_classes:
            is_unused_slot = sample.classes[name].spare and not sample.scenes.get_presence(name).any()
            return [] if is_unused_slot or name in sample.projectiles else [findings.Omission(name)]
        if name in sample.projectiles:
            return []
        proposals: list[Finding] = [*self._propose_attractions(name)]
        if not proposals and self._select_supported([findings.Indifference(name)]):
            return [findings.Indifference(name)]
        # Where attractions describe the moves, a trigger describes only the other controls.
        includes_moves = not proposals and len(sample.move_axes) < 2
        controls = [
            control
            for control in sample.controls
            if control.parts
            and (includes_moves or not sample.move_vectors[sample.agent.actions.index(control)].any())
        ]
        # The absence of a single object that is always visible is not a state of the game.
        if sample.classes[name].capacity > 1 or not sample.get_visible_mask(name).all():
            proposals += self._select_best(self._orient(Trigger(name, control)) for control in controls)
        proposals = proposals or [*self._select_supported([findings.Dependence(name)])]
        if len(sample.move_axes) == 2 and not any(isinstance(each, Attraction) for each in proposals):
            proposals += self._select_supported([findings.Neutrality(name)])
        return proposals

    def _propose_attractions(self, name: str) -> list[Finding]:
        axes = self._sample.move_axes
        proposals: list[Finding] = []
        if len(axes) == 2:
            candidates = (Attraction(name, axes), Attraction(name, axes, FAR_FRACTION))
            proposals += self._select_supported(map(self._orient, candidates))
            if proposals:
                return proposals
        for axis in axes:
            scoped = self._select_supported(
                self._orient(Attraction(name, (axis,), scope=x)) for x in get_args(Scope)
            )
            for sign in dict.fromkeys(each.sign for each in scoped):
                margins = {each: self._measure(each).margin for each in scoped if each.sign == sign}
                best = next(
                    each for each in margins if margins[each] >= SCOPE_TOLERANCE * max(margins.values())
                )
                proposals.append(best)
                if sign > 0:
                    proposals += self._select_supported([Anticipation(name, (axis,), best.scope)])
        return proposals

    def _propose_for_variables(self, has_attraction: bool) -> Iterator[Finding]:
        """Variables speak for what has no object, and for a policy that no attraction describes."""
        sample, states = self._sample, self._sample.states
        names = [name for name in sample.scalar_variables if name in sample.policy.inputs]
        if not has_attraction:
            names = [name for name in states.importances if not states.variables[name].is_control]
        for name in names[:MAX_RESPONSE_VARIABLES]:
            responses = [self._orient(VariableResponse(name, control)) for control in sample.controls]
            # Of two controls that respond equally, the one that a high value presses reads best.
            yield from self._select_best(sorted(responses, key=lambda each: -each.sign))
        for name in sample.scalar_variables:
            if name not in sample.policy.inputs:
                yield findings.Omission(name)
            if sample.agent.env_info.state and not (variable := states.variables[name]).binary:
                low, high = np.quantile(states.values[name], [0.1, 0.9])
                if 0 < high - low <= MAX_REGULATED_WIDTH * variable.scale:
                    unit = 10 ** np.floor(np.log10(max(high - low, variable.scale / 100)))
                    bounds = (
                        float(f"{unit * x + 0:.6g}") for x in (np.floor(low / unit), np.ceil(high / unit))
                    )
                    yield from self._select_supported([findings.Regulation(name, *bounds)])

    def _is_plausible(self, precursor: Precursor) -> bool:
        """Positions and other objects' contacts often precede outcomes by chance, so they need more."""
        event = precursor.event
        if event in precursor.earlier_events:
            return False
        if isinstance(event, Contact) and event.actor in (PLAYER, *self._sample.projectiles):
            return True
        if precursor.earlier_events and not isinstance(event, Extreme):
            return False
        return isinstance(event, Extreme) or self._measure(precursor).margin >= MIN_INDIRECT_MARGIN

    def _propose_precursors(self) -> Iterator[Finding]:
        sample, events = self._sample, list_events(self._sample)
        for outcome in Outcome:
            # A game that ends after its last reward or penalty has nothing more to explain.
            is_redundant = (
                outcome is Outcome.TERMINATION
                and not sample.agent.env_info.state
                and bool(Outcome.PENALTY.get_weights(sample).any() or sample.episodes.life_lost.any())
            )
            if is_redundant or not outcome.get_weights(sample).any():
                continue
            selected: tuple[Event, ...] = ()
            for _ in range(MAX_PRECURSOR_COUNT):
                candidates = (
                    Precursor(outcome, event, window, selected)
                    for event in events
                    for window in outcome.windows
                )
                plausible = [each for each in candidates if self._is_plausible(each)]
                # A catch happens where the object arrives, so the contact is the more specific of the two.
                contacts = [
                    x for x in plausible if outcome is Outcome.REWARD and isinstance(x.event, Contact)
                ]
                specific = [x for x in contacts if self._measure(x).margin >= MIN_INDIRECT_MARGIN]
                if not (best := self._select_best(specific) or self._select_best(plausible)):
                    break
                selected += (best[0].event,)
                yield best[0]
        if sample.has_player:
            yield from self._select_supported([UnexplainedLoss()])
