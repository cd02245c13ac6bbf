"""The data of the page's replay: each step's frame, boxes, pulls, logits and largest terms."""

import base64
import re
from collections import defaultdict
from typing import Any

import cv2
import numpy as np

from insight_toolkit.explanation.analysis import decision
from insight_toolkit.explanation.analysis.episodes import record_episodes
from insight_toolkit.explanation.analysis.events import LIFE_WINDOW_STEPS, Outcome, Precursor
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import clip_logits
from insight_toolkit.explanation.analysis.strategy import Strategy
from insight_toolkit.explanation.explainer import REPLAY_SEED_NAMESPACE
from insight_toolkit.explanation.report.overlay import compute_pulls, find_fields, get_move_columns
from insight_toolkit.explanation.report.palette import assign_object_colors, get_action_color
from insight_toolkit.policy.notation import TEXT
from insight_toolkit.policy.source import PolicySource
from insight_toolkit.policy.syntax import Node

STEP_COUNT = 900
MAX_BYTES = 5_000_000
"""Frames that compress badly give a shorter replay, which keeps the page small."""
MAX_REASON_COUNT = 5
MAX_BOXES_PER_CLASS = 12


def make_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _list_boxes(sample: Sample) -> list[list[list[Any]]]:
    """Return, for each step, the name and the box in pixels of the nearest instances of each class."""
    scenes = sample.scenes
    boxes: list[list[list[Any]]] = [[] for _ in range(len(scenes))]
    sizes = scenes.sizes * scenes.screen_size
    corners = scenes.history[:, -1, :, 1:] * scenes.screen_size - sizes / 2
    sides = np.concatenate([corners, abs(sizes)], 2).round(1)
    for kind in sample.agent.encoder.scene.kinds:
        ranked = (
            scenes.rank_slots(kind.name) if sample.has_player else [scenes.get_slots(kind.name)] * len(boxes)
        )
        for step, slots in enumerate(ranked):
            visible_slots = slots[scenes.history[step, -1, slots, 0] > 0][:MAX_BOXES_PER_CLASS]
            boxes[step] += [[kind.name, *box] for box in sides[step, visible_slots].tolist()]
    return boxes


def _find_loss_steps(sample: Sample, strategy: Strategy) -> list[int]:
    """Return the step at which each loss began: a game may count a lost life only after an animation."""
    event_mask = np.zeros(len(sample.states), bool)
    for finding in strategy.findings:
        if isinstance(finding, Precursor) and finding.outcome is Outcome.LOST_LIFE:
            event_mask |= finding.event.get_mask(sample)
    onsets = np.flatnonzero(np.diff(event_mask.astype(int), prepend=0) > 0)
    steps = [
        max(onsets[(onsets <= step) & (onsets > step - LIFE_WINDOW_STEPS)], default=step)
        for step in np.flatnonzero(sample.episodes.life_lost)
    ]
    return sorted({*map(int, steps), *np.flatnonzero(Outcome.PENALTY.get_weights(sample)).tolist()})


def _label_terms(terms: list[Node], policy_text: str) -> list[list[str]]:
    """Return the text of each of `terms`, and the comment of the one summand that has its numbers."""

    def list_numbers(code: str) -> tuple[float, ...]:
        # An inlined function adds zeros, as in `default=0`.
        return tuple(filter(None, map(float, re.findall(r"(?<![\w.])\d+\.?\d*(?:e-?\d+)?", code))))

    comments = defaultdict(list)
    for line in PolicySource(policy_text).lines:
        comments[list_numbers(line.code)].append(line.comment * line.is_summand)
    texts = list(map(TEXT.write, terms))
    matches = [comments[numbers] if (numbers := list_numbers(text)) else [] for text in texts]
    return [[text, own[0] if len(own) == 1 else ""] for text, own in zip(texts, matches, strict=True)]


def record_replay(strategy: Strategy) -> dict[str, Any]:
    """Play up to `STEP_COUNT` steps, and return the JSON data that page/replay.js reads."""
    agent = strategy.fit_sample.agent
    episodes = record_episodes(agent, STEP_COUNT, seed_namespace=REPLAY_SEED_NAMESPACE, keep_frames=True)
    sample, actions = Sample(agent, episodes, strategy.fit_sample), agent.policy.played_actions
    states, columns = sample.states, list(map(agent.policy.actions.index, actions))
    formulas: dict[Node, int] = {}

    def intern_formula(node: Node) -> int:
        return formulas.setdefault(node, len(formulas))

    steps, byte_count = [], 0
    for step, (boxes, pulls) in enumerate(zip(_list_boxes(sample), compute_pulls(sample), strict=True)):
        png = cv2.imencode(".png", episodes.frames[step, 0, ..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 6])[1]
        conditions = list(decision.trace_conditions(states, step).items())[-MAX_REASON_COUNT:]
        contributions = decision.compute_contributions(states, step)
        terms = [each for each in contributions if each.action][: MAX_REASON_COUNT - len(conditions)]
        record = {
            "frame": make_data_url(png.tobytes(), "image/png"),
            "boxes": boxes,
            "pulls": pulls,
            "logits": [round(logit, 3) for logit in clip_logits(states.logits[step, columns]).tolist()],
            "topActions": list(map(actions.index, decision.get_top_actions(states, step))),
            "conditions": [[intern_formula(node), outcome] for node, outcome in conditions],
            "terms": [[intern_formula(item.term), round(item.amount, 3), item.action] for item in terms],
            "constant": round(sum(each.amount for each in contributions if not each.action), 3),
        }
        steps.append(record)
        if (byte_count := byte_count + len(str(record))) > MAX_BYTES:
            break
    move_columns = get_move_columns(sample)
    return {
        "steps": steps,
        "size": [agent.env_info.width, agent.env_info.height],
        "formulas": _label_terms(list(formulas), agent.policy_text),
        "actions": [
            {
                "name": name,
                "color": get_action_color(index),
                "vector": sample.move_vectors[index].tolist(),
                "isMove": index in move_columns,
            }
            for index, name in zip(columns, actions, strict=True)
        ],
        "objects": list(assign_object_colors(kind.name for kind in agent.encoder.scene.kinds).items()),
        "fields": find_fields(agent.policy),
        "rewards": np.flatnonzero(Outcome.REWARD.get_weights(sample)[: len(steps)]).tolist(),
        "losses": [step for step in _find_loss_steps(sample, strategy) if step < len(steps)],
    }
