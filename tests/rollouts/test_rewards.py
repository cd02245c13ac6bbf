import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insight_toolkit.config.schema import TrainOptions
from insight_toolkit.envs.vector import StepResult
from insight_toolkit.rollouts.rewards import UNIT_SAMPLE_COUNT, RewardTransform

REWARDS = st.lists(st.integers(-10_000, 10_000), min_size=2, max_size=20, unique=True)


def make_result(*rewards, life_lost=False):
    all_false = np.zeros(len(rewards), bool)
    return StepResult(None, np.array(rewards, float), all_false, all_false | life_lost, all_false, None)


@settings(derandomize=True, deadline=None)
@given(REWARDS)
def test_the_default_transform_is_strictly_increasing(rewards):
    assert (np.diff(RewardTransform(TrainOptions())(make_result(*sorted(rewards)))) > 0).all()


@settings(derandomize=True, deadline=None)
@given(REWARDS, st.sampled_from([1e-6, 0.01, 3, 1e6]))
def test_the_default_transform_does_not_depend_on_the_scale_of_rewards(rewards, scale):
    original = RewardTransform(TrainOptions())(make_result(*rewards))
    scaled = RewardTransform(TrainOptions())(make_result(*np.multiply(rewards, scale)))
    np.testing.assert_allclose(scaled, original, rtol=1e-5)


def test_the_unit_is_fixed_after_the_first_rewards_and_survives_a_checkpoint():
    transform, restored = (RewardTransform(TrainOptions(reward_scale=1)) for _ in range(2))
    transform(make_result(*[10] * UNIT_SAMPLE_COUNT))
    restored.load_state_dict(transform.state_dict())
    for each in (transform, restored):
        assert each(make_result(*[1000] * 2 * UNIT_SAMPLE_COUNT, -40, 0))[-3:].tolist() == [10, -2, 0]


def test_clipping_limits_every_reward_and_a_lost_life_is_subtracted():
    transform = RewardTransform(TrainOptions(reward_transform="clip"))
    assert transform(make_result(10, 800, 0, life_lost=True)).tolist() == pytest.approx([-0.7, -0.7, -1])
