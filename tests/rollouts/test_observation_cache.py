from unittest.mock import patch

import numpy as np
import pytest
import torch

import insight_toolkit
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.rollouts import evaluation, observation_cache
from insight_toolkit.rollouts.evaluation import EpisodeEvaluator

STEP_COUNT = 120
SERVE_STEP = 90


@pytest.mark.parametrize(("sticky_probability", "max_entry_count"), [(0.0, 2048), (0.25, 16)])
def test_cached_observations_equal_encoded_ones(monkeypatch, sticky_probability, max_entry_count):
    """Breakout's screen is static until the ball is served, which breaks the cycle in one episode."""
    monkeypatch.setattr("insight_toolkit.envs.atari.FIRE_RESET_STEPS", 0)
    monkeypatch.setattr(observation_cache, "MAX_ENTRY_COUNT", max_entry_count)
    encoder = insight_toolkit.load("zoo:breakout").encoder
    evaluator = EpisodeEvaluator(encoder.env_info, EnvOptions(max_frames=4 * STEP_COUNT), encoder)

    def play(cache_after_steps):
        monkeypatch.setattr(evaluation, "CACHE_AFTER_STEPS", cache_after_steps)
        variables = []

        def select_actions(env):
            variables.append(env.observation.variables)
            return np.array([1 if len(variables) > SERVE_STEP else 0, 2 if len(variables) % 2 else 0])

        with patch.object(encoder, "encode_step", wraps=encoder.encode_step) as encode_step:
            evaluator.run_episodes(select_actions, np.array([1, 2]), sticky_probability)
        return torch.stack(variables), encode_step.call_count

    expected, uncached_count = play(STEP_COUNT)
    actual, cached_count = play(4)
    assert torch.equal(actual, expected)
    assert not torch.equal(expected[SERVE_STEP - 1, 0], expected[-1, 0])
    assert cached_count < uncached_count - 30
