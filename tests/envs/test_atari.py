import zlib
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import make_vector_env, wrap_env
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv

BREAKOUT = "ALE/Breakout-v5"


def play_episode(env, action):
    env.reset()
    results = [env.step(np.array([action]))]
    while not results[-1].done[0]:
        results.append(env.step(np.array([action])))
    return results


def make_wrapped_env(env_id, options, **env_kwargs):
    env = gym.make(env_id, frameskip=1, repeat_action_probability=0.0, **env_kwargs)
    return wrap_env(env_id, env, options)


@pytest.mark.parametrize("sticky_probability", [0.0, 0.25])
def test_life_loss_neither_restarts_the_episode_nor_waits_for_fire(sticky_probability):
    seeds = derive_seeds(0, "test", 1)
    with make_vector_env(BREAKOUT, EnvOptions(max_frames=8000), seeds, sticky_probability) as env:
        results = play_episode(env, action=0)
    assert sum(result.life_lost[0] for result in results) == 5
    assert not results[-1].truncated[0]


def test_wrapper_matches_the_vector_env():
    options = EnvOptions(noops=0)
    wrapped_env = make_wrapped_env(BREAKOUT, options)
    wrapped_env.reset(seed=0)
    lost_life_count = 0
    with make_vector_env(BREAKOUT, options, np.array([0])) as env:
        env.reset()
        for action in np.random.default_rng(0).choice([0, 2, 3], 150):
            result = env.step(np.array([action]))
            if result.done[0]:
                break
            frame, reward, *_ = wrapped_env.step(action)
            assert np.array_equal(frame, result.frames[0])
            assert reward == result.rewards[0]
            lost_life_count += result.life_lost[0]
    assert lost_life_count >= 2


def test_time_limit_truncates_with_the_true_final_frame():
    with make_vector_env("pong", EnvOptions(max_frames=4 * 30), np.array([3])) as env:
        limited = play_episode(env, action=0)
    with make_vector_env("pong", EnvOptions(), np.array([3])) as env:
        env.reset()
        unlimited = [env.step(np.array([0])) for _ in range(30)]
    assert len(limited) == 30
    assert limited[-1].truncated[0]
    assert not limited[-1].life_lost[0]
    assert np.array_equal(limited[-1].final_frames[0], unlimited[-1].frames[0])
    assert not np.array_equal(limited[-1].frames[0], unlimited[-1].frames[0])


def test_rewards_are_not_clipped():
    with make_vector_env("space_invaders", EnvOptions(), np.array([0])) as env:
        env.reset()
        assert max(env.step(np.array([1])).rewards[0] for _ in range(150)) >= 5


def test_max_pooling_shows_flickering_bullets():
    def has_bullet(frame):
        return (frame[20:190] == 142).all(axis=2).any()

    unpooled_env = gym.make("ALE/SpaceInvaders-v5", frameskip=4, repeat_action_probability=0.0)
    unpooled_env.reset(seed=0)
    with make_vector_env("space_invaders", EnvOptions(noops=0), np.array([0])) as env:
        env.reset()
        pooled_count = sum(has_bullet(env.step(np.array([1])).frames[0]) for _ in range(120))
    assert pooled_count > 60
    assert pooled_count > sum(has_bullet(unpooled_env.step(1)[0]) for _ in range(120))


def test_reset_survives_termination_during_the_noop_start():
    # Freeway terminates after 8,192 frames.
    env = make_wrapped_env("ALE/Freeway-v5", EnvOptions.model_construct(noops=12_000))
    seed = next(seed for seed in range(99) if np.random.default_rng(seed).integers(1, 12_001) > 9000)
    _, info = env.reset(seed=seed)
    assert info["episode_frame_number"] < 8000
    assert not env.step(0)[2]


def test_seed_zero_is_reproducible_and_later_episodes_differ():
    def get_initial_frames():
        with make_vector_env("freeway", EnvOptions(), np.array([0])) as env:
            return [env.reset().tobytes() for _ in range(4)]

    frames = get_initial_frames()
    assert frames == get_initial_frames()
    assert len(set(frames)) > 1


def test_adjacent_run_seeds_and_other_namespaces_share_no_seed():
    seeds = [derive_seeds(0, "train", 64), derive_seeds(1, "train", 64), derive_seeds(0, "evaluate", 64)]
    assert len(set(np.concatenate(seeds))) == 3 * 64


def test_staggered_episodes_are_truncated_once_at_even_intervals(monkeypatch):
    monkeypatch.setattr("insight_toolkit.envs.atari.STAGGER_STEPS", 20)
    with make_vector_env("freeway", EnvOptions(), np.arange(4)) as env:
        env.reset()
        assert env.stagger_episodes().all()
        truncated = np.array([env.step(np.zeros(4, dtype=int)).truncated for _ in range(45)])
    assert np.argwhere(truncated).tolist() == [[4, 3], [9, 2], [14, 1], [19, 0]]


def register_variant(monkeypatch, **env_kwargs):
    env_id = f"ALE/Variant{zlib.crc32(repr(env_kwargs).encode())}-v5"
    spec = gym.envs.registration.EnvSpec(env_id, "ale_py.env:AtariEnv", kwargs=env_kwargs)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return spec.id


@pytest.mark.parametrize(("game", "max_frames"), [("breakout", 108_000), ("qbert", 400)])
def test_serial_emulators_play_the_same_episodes_as_threads(game, max_frames):
    arguments = (game, EnvOptions(max_frames=max_frames), np.array([0, 123456789]), 0.25)
    done_count = 0
    with make_vector_env(*arguments) as threaded, make_vector_env(*arguments, cpu_fraction=0) as serial:
        assert np.array_equal(threaded.reset(), serial.reset())
        for actions in np.random.default_rng(0).integers(4, size=(260, 2)):
            expected, actual = threaded.step(actions), serial.step(actions)
            assert all(map(np.array_equal, expected, actual))
            done_count += expected.done.sum()
    assert done_count >= 1


@pytest.mark.parametrize("variant", [{"mode": 8}, {"difficulty": 1}, {"full_action_space": True}])
def test_registered_arguments_apply(monkeypatch, variant):
    env_id, options = register_variant(monkeypatch, game="breakout", **variant), EnvOptions(noops=0)
    reference = gym.make(BREAKOUT, frameskip=1, repeat_action_probability=0.0, **variant)
    wrapped_env = wrap_env(env_id, reference, options)
    wrapped_env.reset(seed=0)
    with make_vector_env(env_id, options, np.array([0])) as env:
        env.reset()
        assert list(env.action_names.values()) == reference.unwrapped.get_action_meanings()
        for action in [1] * 10 + [3] * 10 + [1] * 60:
            assert np.array_equal(env.step(np.array([action])).frames[0], wrapped_env.step(action)[0])


@pytest.mark.parametrize(
    ("env_kwargs", "message"),
    [
        ({"game": "breakout", "mode": 5}, r"no mode 5\. It has \[0, 4, 8"),
        ({"game": "breakout", "difficulty": 2}, "no difficulty 2"),
        ({"game": "breakout", "continuous": True}, "continuous=True"),
        ({"game": "brakeout"}, "'brakeout'"),
    ],
)
def test_invalid_registered_arguments_are_rejected(monkeypatch, env_kwargs, message):
    with pytest.raises(UserError, match=message):
        make_vector_env(register_variant(monkeypatch, **env_kwargs), EnvOptions(), np.array([0]))


@pytest.mark.parametrize(("env_id", "height"), [("ALE/Pacman-v5", 250), ("ALE/Carnival-v5", 214)])
def test_tall_screens_keep_their_size(env_id, height):
    options = EnvOptions(noops=0)
    wrapped_env = make_wrapped_env(env_id, options)
    wrapped_env.reset(seed=0)
    with make_vector_env(env_id, options, np.array([0])) as env:
        assert env.reset().shape == (1, height, 160, 3)
        assert np.array_equal(env.step(np.array([0])).frames[0], wrapped_env.step(0)[0])


def test_stored_frame_height_gives_the_frames_that_ale_resized():
    reference = AtariVectorEnv(
        "pacman", 1, img_height=210, img_width=160, grayscale=False, stack_num=1, use_fire_reset=False
    )
    with make_vector_env("pacman", EnvOptions(), np.array([1])) as env:
        encoded_env = EncodedVectorEnv(env, [], encoder=Mock(env_info=Mock(height=210)))
        assert np.array_equal(encoded_env.frames, reference.reset(seed=1)[0][:, 0])
        assert np.array_equal(env.step(np.array([2])).frames, reference.step(np.array([2]))[0][:, 0])


def test_wrapper_maps_actions_by_name():
    def play(**env_kwargs):
        env = make_wrapped_env("ALE/Pong-v5", EnvOptions(), **env_kwargs)
        env.reset(seed=0)
        assert env.action_space.n == 6
        return np.stack([env.step(action)[0] for action in np.arange(6).repeat(8)])

    assert np.array_equal(play(full_action_space=True), play())


def test_wrapper_starts_with_noops_in_a_game_without_that_action():
    env = make_wrapped_env("ALE/Backgammon-v5", EnvOptions(max_frames=8))
    env.reset(seed=0)
    first_frame_number = env.unwrapped.ale.getEpisodeFrameNumber()
    env.reset(seed=1)
    assert env.unwrapped.ale.getEpisodeFrameNumber() != first_frame_number
    assert [env.step(2)[3] for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("make_env", "message"),
    [
        (lambda: gym.make(BREAKOUT), "frameskip=1"),
        (lambda: gym.make("ALE/Pong-v5", frameskip=1), "plays breakout, but the environment is pong"),
        (lambda: gym.make(BREAKOUT, frameskip=1, obs_type="grayscale"), "obs_type='rgb'"),
        (lambda: gym.make(BREAKOUT, frameskip=1, obs_type="ram"), "obs_type='rgb'"),
        (lambda: gym.make(BREAKOUT, frameskip=1, continuous=True), "discrete actions"),
        (lambda: gym.make("CartPole-v1"), "CartPoleEnv is not an Atari environment"),
        (object, "object is not an Atari environment"),
    ],
)
def test_wrapper_rejects_an_env_that_the_agent_cannot_play(make_env, message):
    with pytest.raises(UserError, match=message):
        wrap_env(BREAKOUT, make_env(), EnvOptions())
