import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

from insight_toolkit import UserError, registry
from insight_toolkit.cli import app
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import Evaluation

sb3 = pytest.importorskip("stable_baselines3")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")


def create_teacher(env_id, **options):
    env = gym.make(env_id)
    return registry.create_component("teacher", "sb3", options, env.observation_space, env.action_space)


@pytest.fixture(scope="module")
def normalized_model(tmp_path_factory):
    """A briefly trained model of CartPole, and the options that name its files."""
    directory = tmp_path_factory.mktemp("model")
    env = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: gym.make("CartPole-v1")]))
    model = sb3.A2C("MlpPolicy", env, seed=0, device="cpu").learn(50)
    options = {"model": str(directory / "model.zip"), "normalization": str(directory / "statistics.pkl")}
    model.save(options["model"])
    env.save(options["normalization"])
    return model, options


@pytest.mark.parametrize(
    ("algorithm", "env_id", "kwargs"),
    [
        ("PPO", "Pendulum-v1", {"use_sde": True}),
        ("DQN", "CartPole-v1", {"buffer_size": 10}),
        ("SAC", "Pendulum-v1", {"buffer_size": 10}),
    ],
)
def test_the_actions_equal_those_of_the_saved_model(tmp_path, algorithm, env_id, kwargs):
    model = getattr(sb3, algorithm)("MlpPolicy", env_id, policy_kwargs={"net_arch": [8]}, seed=0, **kwargs)
    model.save(tmp_path / "model.zip")
    observations = np.random.default_rng(0).normal(size=(50, *model.observation_space.shape))
    actual = create_teacher(env_id, model=str(tmp_path / "model.zip")).select_actions(
        observations, np.arange(50)
    )
    np.testing.assert_allclose(actual, model.predict(observations, deterministic=True)[0], atol=1e-5)


def test_observations_are_normalized(normalized_model):
    model, options = normalized_model
    observations = np.random.default_rng(0).normal(0, 0.05, (100, 4))
    expected = model.predict(model.env.normalize_obs(observations), deterministic=True)[0]
    assert (expected != model.predict(observations, deterministic=True)[0]).any()
    assert create_teacher("CartPole-v1", **options).select_actions(observations, np.arange(100)) == list(
        expected
    )


def test_a_mismatched_or_missing_file_is_named(normalized_model):
    _, options = normalized_model
    for env_id, changes, expected_message in [
        ("CartPole-v1", {"normalization": None}, "was trained with VecNormalize"),
        ("CartPole-v1", {"normalization": options["model"]}, "cannot be loaded as VecNormalize"),
        ("CartPole-v1", {"model": options["normalization"]}, "cannot be loaded as a Stable-Baselines3"),
        ("CartPole-v1", {"model": "missing.zip"}, "missing.zip cannot be loaded"),
        ("Acrobot-v1", {}, "reads the observations"),
    ]:
        with pytest.raises(UserError, match=expected_message):
            create_teacher(env_id, **options | changes)


def test_it_passes_the_rules_and_is_distilled_from_the_command_line(normalized_model, tmp_path):
    _, options = normalized_model
    settings = [f"--set={key}={value}" for key, value in options.items()]
    assert CliRunner().invoke(app, ["plugins", "check", "sb3", *settings]).exit_code == 0
    arguments = ["run", "CartPole-v1", "--out", str(tmp_path), "--steps=1", "--until=evaluate"]
    arguments += [
        "--teacher",
        options["model"],
        f"--set=teacher.options.normalization={options['normalization']}",
    ]
    arguments += ["--set=search.selection_episodes=2", "--set=evaluate.episodes=4"]
    result = CliRunner().invoke(app, arguments)
    assert "The teacher scores" in result.stdout, result.output
    assert Evaluation.read(RunDirectory.open(tmp_path)).teacher.agreement > 0.8
