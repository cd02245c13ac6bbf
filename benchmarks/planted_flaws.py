"""Plants ten flaws in shipped policies, and counts those that the opening names.

A flaw is named if the opening says that the agent ignores the danger, or reacts to the irrelevant object. The
same check on the unaltered policy must be negative.

python benchmarks/planted_flaws.py
"""

import argparse
import re
from typing import NamedTuple

from insight_toolkit.agent import Agent, load_agent
from insight_toolkit.explanation.analysis import findings
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.text.strategy import render_opening, write_opening
from insight_toolkit.policy.source import PolicySource


class Flaw(NamedTuple):
    game: str
    class_name: str
    control: str = ""
    """If set, `expression` is added to its logit. Otherwise the policy loses its inputs from the class."""
    expression: str = ""
    """It is scaled to the standard deviation of the logits."""


FLAWS = (
    Flaw("mspacman", "ghost"),
    Flaw("seaquest", "shark"),
    Flaw("freeway", "car"),
    Flaw("spaceinvaders", "bullet"),
    Flaw("beamrider", "enemy_shot"),
    Flaw("enduro", "car"),
    Flaw("qbert", "snake"),
    Flaw("beamrider", "torpedo", "LEFT", "has_torpedo"),
    Flaw("qbert", "green_thing", "LEFT", "has_green_thing_1"),
    Flaw("seaquest", "enemy_torpedo", "UP", "has_enemy_torpedo_1"),
)


def alter_policy(flaw: Flaw, original: Explainer) -> str:
    agent, states = original.agent, original.fit_sample.states
    source = PolicySource(agent.policy_text)
    if flaw.control:
        played = states.logits[:, [agent.policy.actions.index(x) for x in agent.policy.played_actions]]
        values = states.evaluate_expression(states.parse_condition(flaw.expression))
        weight = played.std(1).mean() / (values.std() or 1)
        term = f"{weight:.4f}*({flaw.expression} - {values.mean():.4f})"
        return re.sub(
            rf"^(logit_{flaw.control} = )", rf"\g<1>{term} + ", agent.policy_text, flags=re.MULTILINE
        )
    attribute = re.compile(rf"\.(?:[a-z]+_{flaw.class_name}|{flaw.class_name}s)\b")
    text = source.apply_edits((x.start, x.end, "0") for x in source.lines if attribute.search(x.code))
    names = [each.name for each in agent.variables if each.object_class == flaw.class_name]
    return re.sub(rf"\b({'|'.join(names)})\b", "0", text)


def is_flaw_named(flaw: Flaw, explainer: Explainer) -> bool:
    kinds = (
        (findings.Attraction, findings.Trigger, findings.Dependence)
        if flaw.control
        else (findings.Omission, findings.Indifference)
    )
    return any(
        isinstance(each, kinds) and flaw.class_name == getattr(each, "class_name", getattr(each, "name", ""))
        for sentence in write_opening(explainer.strategy)
        for each in sentence.findings
    )


def load_altered_agent(run: str, text: str) -> Agent:
    agent = load_agent(run)
    agent.policy_text, agent.policy = text, agent.encoder.task.parse(text)
    return agent


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    originals = {game: Explainer(load_agent(f"zoo:{game}")) for game in {flaw.game for flaw in FLAWS}}
    named_count = false_count = 0
    for flaw in FLAWS:
        original = originals[flaw.game]
        altered = Explainer(load_altered_agent(f"zoo:{flaw.game}", alter_policy(flaw, original)))
        is_named, is_false = is_flaw_named(flaw, altered), is_flaw_named(flaw, original)
        named_count, false_count = named_count + is_named, false_count + is_false
        label = f"{flaw.game}, {'depends on' if flaw.control else 'ignores'} {flaw.class_name}"
        print(f"{label}: named {is_named}, in the unaltered policy {is_false}")
        print(f"  {render_opening(altered.strategy)}", flush=True)
    print(f"{named_count} of {len(FLAWS)} flaws named, and {false_count} in the unaltered policies.")


if __name__ == "__main__":
    main()
