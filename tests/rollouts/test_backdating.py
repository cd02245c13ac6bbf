import pytest
import torch

from insight_toolkit.api import Rollout
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.rollouts.backdating import LossBackdater, measure_loss_delay
from insight_toolkit.rollouts.inspection import inspect_env


@pytest.mark.parametrize("delay", [0, 3, 8, 13])
def test_each_loss_moves_back_by_the_delay_and_everything_else_stays(delay):
    torch.manual_seed(delay)
    horizon, penalty, total = 8, 2, 40 + delay
    states = torch.arange((total + 1) * 3.0).view(-1, 3, 1)
    life_lost, truncated = torch.zeros(2, total, 3, dtype=torch.bool)
    life_lost[[15, 16, 39], [0, 1, 0]] = truncated[[5, 30], [2, 2]] = True
    points, actions = torch.rand(total, 3), torch.randint(4, (total, 3))
    backdater, start, results = LossBackdater(delay, penalty), 0, []
    while start < total:
        end = start + horizon + backdater.missing_step_count
        columns = (each[start:end] for each in (actions, points - penalty * life_lost, life_lost, truncated))
        rollout = Rollout(states[start : end + 1], *columns, -states[start:end][truncated[start:end]])
        results.append(backdater.backdate_losses(rollout, life_lost[start:end]))
        start = end

    for index, result in enumerate(results):
        steps = slice(index * horizon, (index + 1) * horizon)
        expected_losses = life_lost[delay:][steps]
        assert result.terminated.equal(expected_losses)
        assert result.rewards.allclose(points[steps] - penalty * expected_losses, atol=1e-6)
        assert result.actions.equal(actions[steps])
        assert result.variables.equal(states[steps.start : steps.stop + 1])
        assert result.final_variables.equal(-states[steps][truncated[steps]])


@pytest.mark.slow
@pytest.mark.parametrize(("game", "expected_delays"), [("Seaquest", (20, 24)), ("Pong", (0,))])
def test_the_delay_is_the_length_of_the_animation(game, expected_delays):
    options = EnvOptions(merge_actions=False)
    assert measure_loss_delay(inspect_env(f"ALE/{game}-v5", options), options) in expected_delays
