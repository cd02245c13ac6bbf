import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import GrayscaleObservation, ResizeObservation, TransformAction
from toy_games import Catch
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.pipeline.scoring import ScoringProtocol


def run_episode(agent, seed):
    env = agent.wrap(gym.make("Catch-v0"))
    observation, _ = env.reset(seed=int(seed))
    agent.reset()
    episode_return, done = 0, False
    while not done:
        observation, reward, done, *_ = env.step(agent.decide(observation).action)
        episode_return += reward
    return episode_return


def test_decide_reproduces_the_evaluation_episodes(run_copy):
    # A poor formula, so that the returns differ from episode to episode.
    (run_copy / "policy.txt").write_text(
        "logit_A0 = 0\nlogit_A1 = x_player - 0.6\nlogit_A2 = 0.4 - x_player\n"
    )
    agent = insight_toolkit.load(run_copy)
    expected = ScoringProtocol.for_agent(agent, 12).score_policy().returns
    assert len(set(expected)) > 1
    assert [run_episode(agent, seed) for seed in derive_seeds(0, "evaluate", 12)] == expected


def test_a_decision_holds_the_true_objects_and_the_logits_of_the_text(trained_run):
    agent = insight_toolkit.load(trained_run)
    env = agent.wrap(gym.make("Catch-v0"))
    decision = agent.decide(env.reset(seed=1)[0])
    player = next(each for each in decision.objects if each.name == "player")
    assert player.x == decision.variables["x_player"] == pytest.approx(env.unwrapped.paddle / 64, abs=1 / 64)
    assert player.width == pytest.approx(12 / 64, abs=2 / 64)
    namespace = dict(decision.variables)
    exec(agent.policy_text, {}, namespace)
    assert decision.logits == pytest.approx({name: namespace[f"logit_{name}"] for name in ("A0", "A1", "A2")})
    assert decision.action == np.argmax(list(decision.logits.values()))


def test_a_frame_of_another_shape_is_refused(trained_run):
    with pytest.raises(UserError, match=r"agent\.wrap"):
        insight_toolkit.load(trained_run).decide(np.zeros((84, 84), np.uint8))


def test_the_env_options_are_stored_with_the_agent(run_copy):
    config = run_copy / "config.yaml"
    config.write_text(config.read_text().replace("max_frames: 108000", "max_frames: 30"))
    agent = insight_toolkit.load(run_copy)
    assert max(ScoringProtocol.for_agent(agent, 4).score_policy().returns) <= 2
    env = agent.wrap(gym.make("Catch-v0"))
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(30)][-2:] == [False, True]


def test_a_trajectory_pairs_each_state_with_the_action_taken_in_it(trained_run):
    agent = insight_toolkit.load(trained_run)
    trajectory = agent.watch(20, games=3, keep_frames=True)
    assert np.array_equal(trajectory.actions, agent.policy.choose(trajectory.variables))
    assert [agent.decide(frame).action for frame in trajectory.frames[:, 1]] == trajectory.actions[
        :, 1
    ].tolist()


def test_corrupt_object_classes_raise_a_user_error(run_copy):
    (run_copy / "kinds.json").write_text(json.dumps([{"name": "player", "capacity": 10**9}]))
    with pytest.raises(UserError, match=r"kinds\.json"):
        insight_toolkit.load(run_copy)


def test_nothing_in_a_run_directory_is_pickled(trained_run):
    suffixes = {path.suffix for path in trained_run.rglob("*") if path.is_file() and path.name[0] != "."}
    assert suffixes <= {".json", ".jsonl", ".yaml", ".txt", ".safetensors", ".npz", ".png"}
    for path in trained_run.glob("*.npz"):
        with np.load(path, allow_pickle=False) as arrays:
            assert all(array.dtype != object for array in arrays.values())


@pytest.mark.parametrize(
    ("make_env", "message"),
    [
        (lambda: TransformAction(Catch(), int, Discrete(4)), r"Discrete\(4\).*Discrete\(3\)"),
        (lambda: TransformAction(Catch(), int, Discrete(3, start=1)), "start=1"),
        (lambda: ResizeObservation(Catch(), (84, 84)), r"\(84, 84\).*\(56, 64\)"),
        (lambda: GrayscaleObservation(Catch()), "grayscale"),
        (lambda: gym.make("ALE/Pong-v5", frameskip=1), r"Discrete\(6\)"),
        (lambda: gym.make("MountainCar-v0"), "render_mode='rgb_array'"),
        (lambda: gym.make_vec("Catch-v0", 2), "single gymnasium.Env"),
    ],
)
def test_wrap_rejects_an_env_with_other_actions_or_frames(trained_run, make_env, message):
    with pytest.raises(UserError, match=message):
        insight_toolkit.load(trained_run).wrap(make_env()).reset()


def test_wrap_resizes_a_tall_atari_screen_to_the_stored_height():
    agent = insight_toolkit.load("zoo:pong")
    agent.env_info = agent.env_info.model_copy(update={"id": "ALE/Pacman-v5"})
    env = agent.wrap(gym.make("ALE/Pacman-v5", frameskip=1))
    assert env.reset(seed=0)[0].shape == env.step(0)[0].shape == (210, 160, 3)


def test_a_deleted_policy_is_restored_by_the_command_in_the_error(run_copy):
    run = run_copy.rename(run_copy.with_name("my run"))
    expected = (run / "policy.txt").read_text()
    (run / "policy.txt").unlink()
    with pytest.raises(UserError, match="insight ladder") as error:
        insight_toolkit.load(run)
    result = CliRunner().invoke(app, str(error.value).rpartition(": insight ")[2])
    assert result.exit_code == 0, result.output
    assert insight_toolkit.load(run).policy_text == expected
