"""The replay's overlay: the pull of each object, and the paths and ranges that the formula reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.scenes import Scenes
from insight_toolkit.explanation.analysis.states import clip_logits
from insight_toolkit.explanation.report.paths import PathTracer
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.policy import Policy
from insight_toolkit.policy.records import DIRECTIONS
from insight_toolkit.policy.syntax import Aggregate, Attribute, Name, Node, Number, Operation, iterate_nodes

MAX_PULLING_INSTANCES = 3
MAX_INDIVIDUAL_CAPACITY = 16
"""A more numerous class is hidden as a whole, because its next instance would replace a hidden one."""
MIN_DRAWN_FRACTION = 0.05
"""A pull is drawn if it is this fraction of the replay's typical strongest one."""


def _find_decay_ranges(node: Node) -> Iterator[tuple[Node, float]]:
    """Yield each `x` and `range` for which `node` contains `exp(... x/range ...)`."""
    for part in iterate_nodes(node):
        if isinstance(part, Operation) and part.operator == "exp":
            for quotient in iterate_nodes(part):
                match quotient:
                    case Operation("/", (Operation("negative", (numerator,)) | numerator, Number(value))):
                        yield numerator, abs(value)


def find_fields(policy: Policy) -> list[dict[str, Any]]:
    """Return the class, the direction and the ranges in pixels of each `exp(-ahead/a - aside/b)`."""
    fields = []
    for node in dict.fromkeys(
        x for line in policy.lines.values() for x in iterate_nodes(line) if isinstance(x, Aggregate)
    ):
        ranges = {x.name: value for x, value in _find_decay_ranges(node.body) if isinstance(x, Attribute)}
        if {"ahead", "aside"} <= ranges.keys():
            name = policy.records.collections[node.collection].object_class
            fields.append(
                {
                    "name": name,
                    "vector": DIRECTIONS[node.record],
                    "ahead": ranges["ahead"],
                    "aside": ranges["aside"],
                }
            )
    return fields


def get_move_columns(sample: Sample) -> list[int]:
    """Return the indices of the played actions that press one control, which moves the player."""
    actions = sample.agent.actions
    return [actions.index(x) for x in sample.controls if sample.move_vectors[actions.index(x)].any()]


def compute_pulls(sample: Sample) -> list[list[dict[str, Any]]]:
    """Return, for each row, lines from the player with the `amount` that their object adds towards itself.

    The amount is the change in the moves' logits when the object is hidden, scaled to at most 1 in size. For
    a class that the formula reads through paths, the lines are those paths, with the `range` of their decay.
    """
    pulls: list[list[dict[str, Any]]] = [[] for _ in range(len(sample.states))]
    columns, scenes = get_move_columns(sample), sample.scenes
    vectors, tracer = sample.move_vectors[columns], None
    ranges = dict(
        sorted(
            (x for line in sample.policy.lines.values() for x in _find_decay_ranges(line)), key=lambda x: x[1]
        )
    )

    def compute_changes(hidden: Scenes, rows: np.ndarray) -> np.ndarray:
        logits = sample.policy.logits(hidden.select_rows(rows).compute_inputs())
        return (clip_logits(sample.states.logits[rows]) - clip_logits(logits))[:, columns]

    for name in (x for x in sample.classes if x in sample.read_classes and columns):
        visible_rows = np.flatnonzero(sample.get_visible_mask(name))
        if directions := [x for x in DIRECTIONS if f"path_{name}_{x}" in sample.policy.inputs]:
            tracer, changes = tracer or PathTracer(sample), np.zeros((len(pulls), len(columns)))
            changes[visible_rows] = compute_changes(scenes.hide_class(name), visible_rows)
            for direction in directions:
                amounts = changes[:, (vectors == DIRECTIONS[direction]).all(1)].sum(1)
                decay_range = ranges.get(Name(f"path_{name}_{direction}"), 0)
                for row, points in tracer.trace_paths(name, direction).items():
                    pulls[row].append(
                        {"name": name, "points": points, "amount": amounts[row], "range": decay_range}
                    )
            continue
        is_individual = sample.classes[name].capacity <= MAX_INDIVIDUAL_CAPACITY
        for slots in scenes.rank_slots(name).T[: MAX_PULLING_INSTANCES if is_individual else 1]:
            rows = visible_rows[scenes.history[visible_rows, -1, slots[visible_rows], 0] > 0]
            changes = compute_changes(
                scenes.hide_instance(slots) if is_individual else scenes.hide_class(name), rows
            )
            starts, ends = scenes.get_centers(PLAYER)[rows, 0], scenes.get_motion(name, slots)[0][rows]
            offsets = (ends - starts) * vectors.any(0)
            amounts = (changes @ vectors * offsets).sum(1) / np.linalg.norm(offsets, axis=1).clip(min=1)
            for row, points, amount in zip(
                rows, np.hstack([starts, ends]).round(1).tolist(), amounts, strict=True
            ):
                pulls[row].append({"name": name, "points": points, "amount": amount})
    strongest = [max(abs(each["amount"]) for each in own) for own in pulls if own]
    scale = float(np.quantile(strongest or [0], 0.75)) or 1
    return [
        [
            x | {"amount": round(float(np.clip(x["amount"] / scale, -1, 1)), 2)}
            for x in own
            if abs(x["amount"]) >= MIN_DRAWN_FRACTION * scale
        ]
        for own in pulls
    ]
