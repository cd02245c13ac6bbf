import zlib
from unittest.mock import Mock, patch

import gymnasium as gym
import numpy as np
import pytest
from toy_games import Catch

from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.progress import Progress, report_progress
from insight_toolkit.rollouts.evaluation import (
    EpisodeEvaluator,
    evaluate_constant_actions,
    find_distinct_starts,
    make_random_selector,
)
from insight_toolkit.rollouts.inspection import inspect_env

REWARDLESS_SEED = 99
UNMERGED = EnvOptions(merge_actions=False)


class CountingEnv(Catch):
    """An episode has as many steps as its seed. Each has the reward 1, except with `REWARDLESS_SEED`."""

    total_steps = 0

    def reset(self, *, seed=None, options=None):
        self.length, self.step_count = seed or 1, 0
        return super().reset(seed=seed)

    def step(self, action):
        CountingEnv.total_steps += 1
        self.step_count += 1
        return self.draw(), float(self.length != REWARDLESS_SEED), self.step_count == self.length, False, {}


@pytest.fixture
def evaluator(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "Counting-v0", gym.envs.registration.EnvSpec("Counting-v0", CountingEnv)
    )
    monkeypatch.setattr(CountingEnv, "total_steps", 0)
    return EpisodeEvaluator(inspect_env("Counting-v0", EnvOptions()), EnvOptions())


def select_noop(env):
    return np.zeros(env.num_envs, dtype=int)


def test_each_seed_counts_once_and_finished_episodes_stop(evaluator):
    lengths = [3, 1, 2, 60, 7, 5, 4]
    assert evaluator.run_episodes(select_noop, np.array(lengths)).tolist() == lengths
    assert CountingEnv.total_steps == 2 * (3 + 60 + 7) + 4


def test_no_reward_timeout_ends_an_episode_and_the_evaluator_is_reusable(evaluator):
    returns = evaluator.run_episodes(select_noop, np.array([2, 3, REWARDLESS_SEED]), no_reward_timeout=10)
    assert returns.tolist() == [2, 3, 0]
    assert CountingEnv.total_steps == 2 * 3 + 10
    assert evaluator.run_episodes(select_noop, np.array([6, 5, 4])).tolist() == [6, 5, 4]


def test_progress_counts_episodes_and_their_steps(evaluator, monkeypatch):
    monkeypatch.setattr("insight_toolkit.rollouts.evaluation.PROGRESS_INTERVAL_SECONDS", 0)
    progress = Mock(spec=Progress)
    with report_progress(progress):
        evaluator.run_episodes(select_noop, np.array([1, 3]))
    updates = [call.args for call in progress.update.call_args_list]
    assert (updates[0], updates[-1]) == ((1, 2, "episodes (2 steps)"), (2, 2, "episodes (4 steps)"))


def test_random_selector_is_reproducible_and_uses_every_action():
    env = Mock(num_envs=100)
    actions = make_random_selector(3, seed=0)(env)
    assert set(actions) == {0, 1, 2}
    assert np.array_equal(actions, make_random_selector(3, seed=0)(env))


def test_constant_actions_are_played_with_the_sticky_probability():
    env_info, options = inspect_env("ALE/Breakout-v5", UNMERGED), EnvOptions(max_frames=4 * 60)
    env_info = env_info.model_copy(update={"actions": env_info.actions[1:2]})
    with patch("insight_toolkit.rollouts.evaluation.make_vector_env", wraps=make_vector_env) as make_env:
        returns = evaluate_constant_actions(env_info, options, np.arange(2), sticky_probability=0.25)
    assert returns.shape == (1, 2)
    assert make_env.call_args.args[3] == 0.25


def test_reused_emulators_play_the_same_episodes():
    evaluator = EpisodeEvaluator(inspect_env("ALE/Qbert-v5", UNMERGED), EnvOptions(max_frames=4 * 100))

    def play(seeds):
        checksums = []
        evaluator.run_episodes(
            make_random_selector(6, seed=0),
            np.array(seeds),
            0.25,
            on_step=lambda env: checksums.append(zlib.crc32(env.frames)),
        )
        return checksums

    expected = play([1])
    with patch("insight_toolkit.rollouts.evaluation.make_vector_env") as make_env:
        assert play([2]) != expected
        assert play([1]) == expected
    make_env.assert_not_called()


def test_episodes_with_equal_actions_and_rewards_count_once(evaluator):
    # Episode 1 differs from episode 0 only before its first reward, and episode 2 after it.
    actions = iter(np.array([[0, 1, 0, 0], [0, 0, 1, 0], *[[0, 0, 0, 0]] * 3]))
    returns = evaluator.run_distinct_episodes(
        lambda env: next(actions)[env.episode_indices], np.array([3, 3, 3, 5])
    )
    assert returns.tolist() == [3, 3, 5]


@pytest.mark.parametrize(
    ("env_id", "expected_count"),
    [
        ("ALE/Breakout-v5", 4),  # The serve depends only on the frame number modulo 4.
        ("ALE/SpaceInvaders-v5", 4),  # The game ignores the player at first.
        ("ALE/Freeway-v5", 6),  # Cars move and the player can walk from the first frame.
    ],
)
def test_distinct_starts(monkeypatch, env_id, expected_count):
    monkeypatch.setattr("insight_toolkit.rollouts.evaluation.PROBE_STEPS", 50)
    env_info = inspect_env(env_id, UNMERGED)
    env_info = env_info.model_copy(update={"actions": env_info.actions[1:3]})
    assert len(set(find_distinct_starts(env_info, EnvOptions(noops=6)))) == expected_count
