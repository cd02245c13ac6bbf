import pytest

import insight_toolkit
from insight_toolkit.rollouts.evaluation import EpisodeEvaluator
from insight_toolkit.training.distillation import DistillationContext

CONSTANT_POLICY = "logit_A0 = 1\nlogit_A1 = 0\nlogit_A2 = 0"


@pytest.fixture(scope="module")
def agent(trained_run):
    return insight_toolkit.load(trained_run)


@pytest.fixture
def context(agent):
    """It has no collector, so its episodes cannot depend on the training environments."""
    evaluator = EpisodeEvaluator(agent.env_info, agent.directory.config.rules, agent.encoder)
    return DistillationContext(
        agent.encoder.task, None, evaluator, None, None, 0, 0.0, 0.25, lambda steps: None
    )


def test_a_trial_repeats_the_episode_of_each_start(context):
    returns = context.trial([CONSTANT_POLICY] * 8, 16 * 75, starts=[0, 1, 2, 3] * 2)
    assert returns[:4] == returns[4:] != [returns[0]] * 4


def test_select_returns_the_index_of_the_best_policy(context, agent):
    assert context.select([CONSTANT_POLICY, agent.policy_text, CONSTANT_POLICY], 3000) == 1
