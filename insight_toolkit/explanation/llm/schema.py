"""The JSON schema of a model's reply in each step. It admits only the names that the policy has."""

from collections.abc import Sequence
from typing import Any

from insight_toolkit.explanation.analysis.sample import Sample

Schema = dict[str, Any]

MAX_STATEMENT_COUNT = 6
MAX_TEXT_CHARACTERS = 200


def _make_object(**properties: Schema) -> Schema:
    """Every property is required and no other is allowed, as providers' strict modes demand."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _make_enum(*values: str) -> Schema:
    return {"type": "string", "enum": list(values)}


def _make_array(items: Schema, max_count: int) -> Schema:
    return {"type": "array", "items": items, "minItems": 1, "maxItems": max_count}


def list_target_lines(sample: Sample) -> Sequence[str]:
    """Return the targets of the step `lines`: the intermediate ones, or else the controls' logits."""
    return sample.states.intermediate_lines or [sample.policy.prefix + each.name for each in sample.controls]


def build_reply_schema(step: str, sample: Sample) -> Schema:
    """Return the schema for the prompt `step`. A claim precedes its text, so that the text can follow it."""
    policy = sample.policy
    inputs = policy.inputs or policy.variables
    variable, action = _make_enum(*inputs), _make_enum(*policy.played_actions)
    direction = _make_enum("towards", "away")
    comparison = rf"({'|'.join(inputs)}) [<>] -?[0-9]{{1,3}}(\.[0-9]{{1,4}})?"
    pushed = _make_enum(*sample.states.intermediate_lines, *inputs) if step == "actions" else variable
    fields = {
        "drives": {
            "variable": variable,
            "direction": _make_enum("raises", "lowers"),
            "line": _make_enum(*list_target_lines(sample)),
        },
        "push": {"variable": pushed, "direction": direction, "action": action},
        "rule": {
            "when": {"type": "string", "pattern": f"^{comparison}( and {comparison})?$"},
            "action": action,
        },
        "matters": {"variable": variable, "matters": {"type": "boolean"}},
        "change": {"variable": variable, "value": {"type": "number"}, "action": action},
        "steers": {"object": _make_enum(*sample.classes), "direction": direction},
    }
    kinds = {
        "lines": ["drives"],
        "actions": ["push"],
        "interpretation": [
            *["steers"] * bool(sample.move_axes and sample.classes),
            "push",
            "rule",
            "matters",
        ],
        "decision": ["push", "rule", "change"],
    }[step]
    claim = {"anyOf": [_make_object(kind=_make_enum(kind), **fields[kind]) for kind in kinds]}
    text = {"type": "string", "minLength": 1, "maxLength": MAX_TEXT_CHARACTERS}
    statement = _make_object(claims=_make_array(claim, 2), text=text)
    return _make_object(statements=_make_array(statement, MAX_STATEMENT_COUNT))
