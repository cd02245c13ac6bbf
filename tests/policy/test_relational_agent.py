"""The records reach a policy through the agent, the stored evaluation and `rename`."""

import math

import gymnasium as gym
import pytest

import insight_toolkit
from insight_toolkit.pipeline.rename import rename_object
from insight_toolkit.runs import RunDirectory, artifacts

TEXT = """\
def score(move):
    return exp(-move.path_{name}/18) + sum(each.ahead for each in move.{name}s)  # go towards {name}s
logit_A0 = None
logit_A1 = score(left) - 99
logit_A2 = score(right) - 99 + dx_{name}
"""


def test_a_relational_policy_plays_as_its_text_and_can_be_renamed(run_copy):
    name = artifacts.read_object_classes(RunDirectory.open(run_copy))[1].name
    config = run_copy / artifacts.CONFIG
    config.write_text(config.read_text().replace("style: motion", "style: relational"))
    (run_copy / artifacts.POLICY).write_text(TEXT.format(name=name))
    rename_object(RunDirectory.open(run_copy), name, "fruit")
    agent = insight_toolkit.load(run_copy)
    assert agent.policy_text == TEXT.format(name="fruit")
    evaluation = artifacts.Evaluation.read(agent.directory)
    assert evaluation.model_copy(update={"policy": agent.policy_text}).is_of(agent.policy)

    decision = agent.decide(agent.wrap(gym.make("Catch-v0")).reset(seed=1)[0])
    scope = {"exp": math.exp, **decision.namespace}
    exec(agent.policy_text, scope)
    assert len(scope["up"].fruits) == 1
    assert decision.logits == pytest.approx({"A1": scope["logit_A1"], "A2": scope["logit_A2"]})
    assert f"A{decision.action}" == max(decision.logits, key=decision.logits.get)

    trajectory = agent.watch(5, games=2)
    assert trajectory.variables.shape == (5, 2, len(agent.variables))
    assert (trajectory.variables == trajectory.inputs[..., : len(agent.variables)]).all()
    assert (agent.policy.choose(trajectory.inputs) == trajectory.actions).all()
