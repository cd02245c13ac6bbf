import threading
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import toy_games
from processes import SHORT_RUN_OVERRIDES

import insight_toolkit
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import scoring
from insight_toolkit.pipeline.scoring import ScoringProtocol
from insight_toolkit.progress import Progress, report_progress
from insight_toolkit.runs.artifacts import Evaluation


def register_rescaled_catch(monkeypatch, catch_reward, miss_reward):
    def make_env():
        rewards = {1: catch_reward, -1: miss_reward, 0: 0.0}
        return gym.wrappers.TransformReward(toy_games.Catch(), rewards.get)

    monkeypatch.setitem(
        gym.registry, "RescaledCatch-v0", gym.envs.registration.EnvSpec("RescaledCatch-v0", make_env)
    )
    return "RescaledCatch-v0"


def test_the_default_atari_score_has_sticky_actions_and_distinct_episodes():
    protocol = ScoringProtocol.for_agent(insight_toolkit.load("zoo:mspacman"), episode_count=4)
    score = protocol.score_policy()
    assert score.sticky_probability == 0.25
    assert len(set(score.returns)) == 4
    assert score.interval[0] < score.mean < score.interval[1]


@pytest.fixture
def short_protocol(monkeypatch):
    """Two Breakout episodes of 150 steps, with two starts and a progress update after each step."""
    monkeypatch.setattr(scoring, "find_distinct_starts", lambda *_: np.array([9, 21]))
    monkeypatch.setattr("insight_toolkit.rollouts.evaluation.PROGRESS_INTERVAL_SECONDS", 0)
    agent = insight_toolkit.load("zoo:breakout")
    config = agent.directory.config
    agent.directory.config = config.model_copy(
        update={"rules": config.rules.model_copy(update={"max_frames": 600})}
    )
    return ScoringProtocol.for_agent(agent, 2)


def test_concurrent_scores_equal_sequential_ones(short_protocol):
    with short_protocol.score_distinct_starts_in_background() as wait_for_score:
        actual = short_protocol.score_policy(), wait_for_score()
    assert short_protocol.agent.policy.step_count == 2 * 150
    assert actual == (short_protocol.score_policy(), short_protocol.score_distinct_starts())
    assert min(actual[1].returns) > 0


def test_background_progress_is_reported_during_the_wait(short_protocol):
    progress = Mock(Progress)
    with short_protocol.score_distinct_starts_in_background() as wait_for_score, report_progress(progress):
        wait_for_score()
    assert progress.update.call_args.args[:2] == (2, 2)


def test_an_interrupt_cancels_the_background_episodes(short_protocol, monkeypatch):
    make_score, thread_count = Mock(), threading.active_count()
    monkeypatch.setattr(scoring, "make_score", make_score)
    with pytest.raises(KeyboardInterrupt), short_protocol.score_distinct_starts_in_background():
        raise KeyboardInterrupt
    make_score.assert_not_called()
    assert threading.active_count() == thread_count


def test_a_background_error_is_raised_by_the_wait(short_protocol, monkeypatch):
    monkeypatch.setattr(scoring, "find_distinct_starts", Mock(side_effect=UserError("No such mode.")))
    with (
        short_protocol.score_distinct_starts_in_background() as wait_for_score,
        pytest.raises(UserError, match="No such mode"),
    ):
        wait_for_score()


def test_another_seed_gives_other_episodes_and_the_same_seed_repeats(trained_run):
    agent = insight_toolkit.load(trained_run)
    first, again, other = (
        ScoringProtocol.for_agent(agent, 12, seed).score_random_policy() for seed in (1, 1, 2)
    )
    assert first.returns == again.returns != other.returns


@pytest.mark.parametrize(
    "arguments", [{"episode_count": 0}, {"sticky": 1.0}, {"sticky": np.nan}, {"seed": -1}]
)
def test_an_argument_out_of_range_is_refused(trained_run, arguments):
    with pytest.raises(UserError, match="must be"):
        ScoringProtocol.for_agent(insight_toolkit.load(trained_run), **arguments)


def test_an_episode_without_an_end_has_a_bounded_cost(trained_run, monkeypatch, caplog):
    monkeypatch.setattr(toy_games.Catch.__init__, "__defaults__", (-1,))
    monkeypatch.setattr(scoring, "MIN_EPISODE_STEP_LIMIT", 150)
    agent = insight_toolkit.load(trained_run)
    agent.directory.config = agent.directory.config.model_copy(update={"steps": 100})
    assert ScoringProtocol.for_agent(agent, 2).score_policy().returns == pytest.approx([10, 10], abs=2)
    assert "cut off after 150 steps" in caplog.text


def test_a_run_that_earns_no_reward_says_that_nothing_was_learned(tiny_config, tmp_path, monkeypatch):
    config = tiny_config | SHORT_RUN_OVERRIDES | {"env": register_rescaled_catch(monkeypatch, 0.0, 0.0)}
    evaluation = Evaluation.read(insight_toolkit.run(config, tmp_path, until="evaluate"))
    assert not evaluation.has_learned
    assert "Nothing was learned" in evaluation.summarize()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(("catch_reward", "miss_reward"), [(0.01, -0.01), (-1.0, -10.0), (5000.0, 0.0)])
def test_learning_needs_only_a_catch_to_beat_a_miss(
    tiny_config, tmp_path, monkeypatch, catch_reward, miss_reward
):
    config = tiny_config | {"env": register_rescaled_catch(monkeypatch, catch_reward, miss_reward)}
    evaluation = Evaluation.read(insight_toolkit.run(config, tmp_path, until="evaluate"))
    assert (evaluation.mean / 5 - miss_reward) / (catch_reward - miss_reward) >= 0.9
    assert evaluation.has_learned
