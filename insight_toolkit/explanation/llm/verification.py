"""Parses a model's statements, and verifies each through its claims."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from insight_toolkit.explanation.analysis.claims import (
    Claim,
    ClaimResult,
    CounterfactualClaim,
    EffectClaim,
    ImportanceClaim,
    LineClaim,
    RuleClaim,
    SteeringClaim,
    verify_claim,
)
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.policy.syntax import names

_CLAIM_ADAPTER: TypeAdapter[Claim] = TypeAdapter(Claim)
_REASONING_START = re.compile(r"<think(?:ing)?>|\[THINK\]", re.IGNORECASE)
_REASONING_END = re.compile(r"</think(?:ing)?>|\[/THINK\]", re.IGNORECASE)
_STEERING_PATTERNS = {
    "towards": r"towards?|follows?|chases?|tracks?|seeks?|approaches|goes for|lines? up",
    "away": r"away|avoid\w*|flees?|dodges?|evades?|escapes?",
}
_NEGATION_PATTERN = r"not|never|ignores?|doesn't"


class Statement(BaseModel):
    text: str = Field(min_length=1, max_length=2_000)
    claims: list[Any] = Field(default_factory=list, max_length=20)
    """Validated one by one, so that a malformed claim invalidates only its own statement."""


class Reply(BaseModel):
    statements: list[Statement] = Field(max_length=50)


@dataclass(frozen=True)
class StatementResult:
    statement: Statement
    verified_claims: list[tuple[Claim, ClaimResult]]
    errors: list[str]
    """The statement is shown only if there are none."""


def parse_reply(reply: str) -> list[Statement] | None:
    """Return the statements of the first valid JSON object in `reply`, or None if there is none.

    Reasoning may contain drafts, so it is skipped. A chat template may have emitted its opening tag, and a
    truncated reply lacks the closing one.
    """
    text = _REASONING_START.split(_REASONING_END.split(reply)[-1])[0]
    for match in islice(re.finditer(r'\{\s*"', text), 200):
        try:
            return Reply.model_validate(json.JSONDecoder().raw_decode(text, match.start())[0]).statements
        except (ValueError, RecursionError):
            continue
    return None


def verify_statement(
    statement: Statement, states: PolicyStates, sample: Sample | None = None
) -> StatementResult:
    """Test each claim of `statement` on `states`, and check that its text is about those claims."""
    verified, errors = [], [] if statement.claims else ["it has no claim"]
    for data in statement.claims:
        try:
            claim = _CLAIM_ADAPTER.validate_python(data)
        except ValidationError as error:
            first = error.errors()[0]
            errors.append(f"a claim is malformed at {'.'.join(map(str, first['loc']))}: {first['msg']}")
            continue
        if (result := verify_claim(claim, states, sample)).holds:
            verified.append((claim, result))
        else:
            errors.append(f"the claim {claim.model_dump_json()} is false: {result.evidence}")
    if not errors and (
        words := _find_unclaimed_names(statement.text, [claim for claim, _ in verified], states)
    ):
        errors.append(f"its text names {', '.join(words)}, which its claims do not")
    if not errors and (phrase := _find_unclaimed_steering(statement.text, [claim for claim, _ in verified])):
        errors.append(f"its text says '{phrase}', which its claims do not")
    return StatementResult(statement, verified, errors)


def _find_unclaimed_steering(text: str, claims: list[Claim]) -> str:
    """Return a phrase of `text` that negates a claim, or that has the opposite direction of its steering."""
    directions = {claim.direction for claim in claims if isinstance(claim, SteeringClaim)}
    patterns = [
        pattern for name, pattern in _STEERING_PATTERNS.items() if directions and name not in directions
    ]
    if not any(
        (isinstance(x, ImportanceClaim) and not x.matters) or getattr(x, "direction", "") == "away"
        for x in claims
    ):
        patterns.append(_NEGATION_PATTERN)
    matches = (re.search(rf"\b(?:{pattern})\b", text, re.IGNORECASE) for pattern in patterns)
    return next((match[0] for match in matches if match), "")


def _find_unclaimed_names(text: str, claims: list[Claim], states: PolicyStates) -> list[str]:
    """Return the variables, objects and actions in `text` that none of `claims` refers to."""
    variables = {claim.variable for claim in claims if not isinstance(claim, RuleClaim | SteeringClaim)}
    variables.update(claim.line for claim in claims if isinstance(claim, LineClaim))
    objects = {claim.object for claim in claims if isinstance(claim, SteeringClaim)}
    for claim in claims:
        if isinstance(claim, EffectClaim | RuleClaim) and claim.when:
            variables.update(names(states.parse_condition(claim.when)))
    actions = {
        claim.action for claim in claims if isinstance(claim, EffectClaim | RuleClaim | CounterfactualClaim)
    }
    actions.update(action for claim in claims if isinstance(claim, EffectClaim) for action in claim.also)
    # Prose spells a class such as `blue_ghost` as two words, and the first one identifies it.
    class_words = {name: variable.object_class.split("_")[0] for name, variable in states.variables.items()}
    class_words = {name: word for name, word in class_words.items() if states.variables[name].sources}
    claimed_classes = objects | {
        states.variables[name].object_class for name in variables if name in class_words
    }
    unclaimed_words = {*class_words.values()} - {
        PLAYER,
        *(word for x in claimed_classes for word in x.split("_")),
    }
    return [
        word
        for word in dict.fromkeys(re.findall(r"\w+", text))
        if (re.fullmatch(r"[a-z]+_\w+", word) and word not in variables | objects)
        or {word.lower(), word.lower().removesuffix("s")} & unclaimed_words
        or (word in states.policy.actions and word not in actions)
    ]
