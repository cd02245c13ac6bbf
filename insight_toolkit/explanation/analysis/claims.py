"""Verifiable claims about a policy. A language model attaches them to its sentences."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.explanation.analysis.findings import Attraction, Scope
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import Mask, PolicyStates

MIN_IMPORTANCE = 0.05
MIN_EFFECT_CONSISTENCY = 0.8
"""The fraction of an effect's action switches that must have its direction."""
MIN_RULE_PRECISION = 0.6
"""The fraction of a rule's states in which its action must be selected."""
MIN_CASE_COUNT = 10

Condition = Annotated[str, Field(max_length=2_000)]
"""An expression in the policy language, or "" for always."""


class _Claim(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ImportanceClaim(_Claim):
    kind: Literal["matters"] = "matters"
    variable: str
    matters: bool = True


class EffectClaim(_Claim):
    """Raising `variable`, an input or an intermediate line, moves the selection to or from `action`."""

    kind: Literal["push"] = "push"
    variable: str
    direction: Literal["towards", "away"]
    action: str
    also: tuple[str, ...] = Field((), max_length=100)
    """Actions that count as `action`, such as the others that press the same control."""
    when: Condition = ""

    @property
    def actions(self) -> tuple[str, ...]:
        return (self.action, *self.also)


class RuleClaim(_Claim):
    kind: Literal["rule"] = "rule"
    when: Condition = ""
    action: str


class CounterfactualClaim(_Claim):
    """If `variable` had `value`, `action` would be selected."""

    kind: Literal["change"] = "change"
    variable: str
    value: float
    action: str


class LineClaim(_Claim):
    """Raising `variable` raises or lowers the value of the policy's line `line`."""

    kind: Literal["drives"] = "drives"
    variable: str
    direction: Literal["raises", "lowers"]
    line: str


class SteeringClaim(_Claim):
    """The player moves towards or away from a nearby instance of the class `object`."""

    kind: Literal["steers"] = "steers"
    object: str
    direction: Literal["towards", "away"]


Claim = Annotated[
    ImportanceClaim | EffectClaim | RuleClaim | CounterfactualClaim | LineClaim | SteeringClaim,
    Field(discriminator="kind"),
]


@dataclass(frozen=True)
class ClaimResult:
    holds: bool
    evidence: str
    """The measurement in words, or the reason that there is none."""
    fraction: float = 0.0
    case_count: int = 0


def verify_claim(claim: Claim, states: PolicyStates, sample: Sample | None = None) -> ClaimResult:
    """Test `claim` on `states`, or on their `sample` if it is about objects.

    A claim that cannot be tested does not hold.
    """
    try:
        if isinstance(claim, SteeringClaim):
            return _verify_steering(claim, sample)
        if not isinstance(claim, RuleClaim):
            lines = states.intermediate_lines if isinstance(claim, EffectClaim) else ()
            _require_name(claim.variable, "variable", (*states.policy.variables, *lines))
        if isinstance(claim, LineClaim):
            _require_name(claim.line, "line", tuple(states.policy.lines))
            signs = states.compute_line_signs(claim.variable, claim.line)
            matches = (signs[signs != 0] > 0) == (claim.direction == "raises")
            return _summarize_cases(matches, MIN_EFFECT_CONSISTENCY, "the effect has that direction", states)
        if isinstance(claim, ImportanceClaim):
            return _verify_importance(claim, states.reference)
        for action in claim.actions if isinstance(claim, EffectClaim) else [claim.action]:
            _require_name(action, "action", states.policy.played_actions)
        if isinstance(claim, CounterfactualClaim):
            actions = states.policy.choose(states.intervene(claim.variable, claim.value))
            matches = actions == states.policy.actions.index(claim.action)
            return _summarize_cases(matches, MIN_RULE_PRECISION, f"it would play {claim.action}", states)
        covered = states.get_condition_mask(claim.when)
    except UserError as error:
        return ClaimResult(False, str(error).splitlines()[0])
    if isinstance(claim, RuleClaim):
        matches = states.get_action_mask(claim.action)[covered]
        return _summarize_cases(matches, MIN_RULE_PRECISION, f"it plays {claim.action}", states)
    signs = states.compute_effect_signs(claim.variable, claim.actions)[covered]
    matches = (signs[signs != 0] > 0) == (claim.direction == "towards")
    return _summarize_cases(matches, MIN_EFFECT_CONSISTENCY, "the effect has that direction", states)


def _require_name(name: str, category: str, known_names: tuple[str, ...]) -> None:
    if name not in known_names:
        raise UserError(f"There is no {category} {name[:60]!r}.{format_suggestion(name[:60], known_names)}")


def _verify_steering(claim: SteeringClaim, sample: Sample | None) -> ClaimResult:
    if sample is None or not sample.move_axes:
        raise UserError("Steering is tested only on whole episodes with a player that moves.")
    _require_name(claim.object, "object", tuple(sample.classes))
    sign = 1 if claim.direction == "towards" else -1
    scopes: tuple[Scope, ...] = ("any", "approaching", "arriving") if len(sample.move_axes) == 1 else ("any",)
    candidates = [Attraction(claim.object, sample.move_axes, scope=scope, sign=sign) for scope in scopes]
    finding = max(candidates, key=lambda each: each.measure(sample).margin)
    result = finding.measure(sample)
    evidence = (
        f"placing it on either side turns the move that way in {result.support:.0%} of {result.case_count} "
        f"{'' if finding.scope == 'any' else 'selected '}states, and the other way in {result.contrary:.0%}"
    )
    return ClaimResult(
        finding.is_supported(result, is_proposal=True), evidence, result.support, result.case_count
    )


def _verify_importance(claim: ImportanceClaim, states: PolicyStates) -> ClaimResult:
    importance = states.compute_permutation_importance(claim.variable)
    evidence = f"permuting it alone changes {importance:.0%} of the decisions"
    return ClaimResult(
        (importance >= MIN_IMPORTANCE) == claim.matters, evidence, importance, len(states.subset)
    )


def _summarize_cases(matches: Mask, min_fraction: float, outcome: str, states: PolicyStates) -> ClaimResult:
    count = len(matches)
    if len(states) == 1:
        holds = bool(matches.any())
        return ClaimResult(holds, f"{str(holds).lower()} at this step", float(holds), count)
    if count < MIN_CASE_COUNT:
        return ClaimResult(False, f"the episodes have {count} cases of it, and {MIN_CASE_COUNT} are needed")
    fraction = float(matches.mean())
    return ClaimResult(
        fraction >= min_fraction, f"{outcome} in {fraction:.0%} of {count:,} cases", fraction, count
    )
