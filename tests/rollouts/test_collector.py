import numpy as np
import torch

from insight_toolkit.agent import load_encoder
from insight_toolkit.config.schema import EnvOptions, TrainOptions
from insight_toolkit.envs.vector import StepResult
from insight_toolkit.rollouts.collector import make_collector
from insight_toolkit.runs import RunDirectory


def make_test_collector(run, horizon, **rules):
    directory = RunDirectory.open(run)
    encoder = load_encoder(directory, torch.device("cpu"))
    changes = {"train": TrainOptions(environments=4, horizon=horizon), "rules": EnvOptions(**rules)}
    names = [variable.name for variable in encoder.task.variables]
    ball = next(name for name in names if name.startswith("y_") and name != "y_player")
    return make_collector(directory.config.model_copy(update=changes), encoder, "test"), names.index(ball)


def select_noop(variables):
    return torch.zeros(len(variables), dtype=torch.long)


def test_no_step_of_a_rollout_is_a_reset(trained_run):
    context, y_ball = make_test_collector(trained_run, horizon=80)
    with context as collector:
        rollout = collector.collect_rollout(select_noop)
    assert rollout.terminated.nonzero()[:, 0].unique().tolist() == [74]
    # The next episode's ball starts at the top, and has fallen one step later.
    heights = rollout.variables[75:77, :, y_ball] * 56
    assert torch.allclose(heights, torch.tensor([[3.0], [6.0]]), atol=1)


def test_a_time_limit_is_no_termination_and_keeps_the_last_state(trained_run):
    context, y_ball = make_test_collector(trained_run, horizon=12, max_frames=10)
    with context as collector:
        rollout = collector.collect_rollout(select_noop)
    assert not rollout.terminated.any()
    assert rollout.truncated[9].all()
    assert torch.allclose(rollout.final_variables[:, y_ball] * 56, torch.full((4,), 33.0), atol=1)


def test_scores_are_unclipped_episodes_while_learning_sees_scaled_rewards_and_lives(trained_run, monkeypatch):
    context, _ = make_test_collector(trained_run, horizon=75)
    with context as collector:
        for env in collector.envs:

            def step_wait(original=env.env.step_wait):
                step = original()
                return StepResult(
                    **step._asdict() | {"rewards": np.abs(step.rewards) * 100, "life_lost": step.rewards != 0}
                )

            monkeypatch.setattr(env.env, "step_wait", step_wait)
        rollout = collector.collect_rollout(select_noop)
    assert collector.score == 500
    assert rollout.terminated.sum(0).tolist() == [5] * 4
    assert torch.allclose(rollout.rewards[rollout.terminated], torch.tensor(0.3 - 1))
