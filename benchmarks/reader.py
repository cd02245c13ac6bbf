"""Tests whether a reader of the opening can predict the agent's move from a described state.

python benchmarks/reader.py zoo:pong                     # prints the questions
python benchmarks/reader.py zoo:pong --answers UP NONE   # scores one answer for each question
python benchmarks/reader.py zoo:pong --llm MODEL         # asks a model, named as for `insight explain`

A move is the direction of an action, whether or not it fires. States are drawn from the half in which the
best move leads the second by most.
"""

import argparse
import json

import numpy as np

from insight_toolkit import registry
from insight_toolkit.agent import load_agent
from insight_toolkit.cli.explain import parse_llm
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.text.strategy import render_opening
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.policy.records import DIRECTIONS

MAX_DESCRIBED_INSTANCES = 2


def describe_vector(vector: np.ndarray) -> str:
    names = (("left", "right"), ("up", "down"))
    return (
        ", ".join(
            f"{abs(x):.0f} {sides[int(x > 0)]}"
            for x, sides in zip(vector, names, strict=True)
            if abs(x) > 0.5
        )
        or "0"
    )


def describe_state(sample: Sample, row: int) -> str:
    scenes = sample.scenes.select_rows(np.array([row]))
    (player,), (velocity,) = scenes.get_motion(PLAYER, scenes.get_slots(PLAYER)[:1])
    parts = [f"Player at x={player[0]:.0f}, y={player[1]:.0f}, velocity {describe_vector(velocity)}"]
    if blocked := [x for x in DIRECTIONS if sample.states.values.get(f"blocked_{x}", np.zeros(row + 1))[row]]:
        parts.append(f"blocked: {', '.join(blocked)}")
    for name in sample.classes:
        count = min(scenes.get_presence(name).sum(), MAX_DESCRIBED_INSTANCES)
        for slots in scenes.rank_slots(name).T[:count]:
            (center,), (velocity,) = scenes.get_motion(name, slots)
            motion = f" (velocity {describe_vector(velocity)})" * bool(abs(velocity).max() > 0.5)
            parts.append(f"{name} {describe_vector(center - player)}{motion}")
    return "; ".join(parts)


def select_states(sample: Sample, count: int) -> tuple[list[int], list[str], list[str]]:
    """Return the rows, the move that is played in each, and all moves."""
    moves = np.array(
        [
            (("", "DOWN", "UP")[y] + ("", "RIGHT", "LEFT")[x]) or "NONE"
            for x, y in sample.move_vectors.astype(int)
        ]
    )
    options = list(
        dict.fromkeys(moves[np.isin(sample.policy.actions, sample.policy.played_actions)].tolist())
    )
    best = np.sort([sample.states.logits[:, moves == move].max(1) for move in options], axis=0)
    leads, visible_mask = best[-1] - best[-2], sample.get_visible_mask(PLAYER)
    rows = sample.draw_rows(visible_mask & (leads >= np.median(leads[visible_mask])))[:count]
    return rows.tolist(), moves[sample.states.actions[rows]].tolist(), options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--answers", nargs="+")
    parser.add_argument("--llm")
    arguments = parser.parse_args()
    explainer = Explainer(load_agent(arguments.run))
    sample, answers = explainer.test_sample, arguments.answers
    if not sample.move_axes:
        parser.error("the agent has no player that moves")
    rows, expected, options = select_states(sample, arguments.count)
    env_info = explainer.agent.env_info
    prompt = (
        f"An agent plays a game. {render_opening(explainer.strategy)}\nThe screen is {env_info.width} by "
        f"{env_info.height} px. Offsets are from the player. Which move does it make: {', '.join(options)}?"
    )
    questions = [describe_state(sample, row) for row in rows]
    if arguments.llm:
        config = parse_llm(arguments.llm, [])
        llm = registry.create_component("llm", config.name, config.options)
        schema = {
            "type": "object",
            "properties": {"move": {"type": "string", "enum": options}},
            "required": ["move"],
            "additionalProperties": False,
        }
        messages = (
            [{"role": "user", "content": f'{prompt}\n{x}\nReply as {{"move": MOVE}}.'}] for x in questions
        )
        answers = [json.loads(llm.complete_json(each, schema))["move"] for each in messages]
    if not answers:
        print(prompt, *(f"{number}. {text}" for number, text in enumerate(questions, 1)), sep="\n")
        return
    correct_count = sum(answer == move for answer, move in zip(answers, expected, strict=True))
    print(f"{correct_count} of {len(rows)} correct. The commonest move: {max(map(expected.count, options))}.")


if __name__ == "__main__":
    main()
