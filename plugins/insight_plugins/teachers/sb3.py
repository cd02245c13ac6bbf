"""A teacher that is a saved Stable-Baselines3 model. Loading its files unpickles them."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import AfterValidator
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecNormalize

from insight_toolkit import api

FileName = Annotated[str, AfterValidator(lambda name: str(Path(name).expanduser()))]
TRAINING_SCHEDULES = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")
"""These are not unpickled: acting needs none, and a function from another Python version may not load."""


class Sb3(api.Teacher):
    class Options(api.Options):
        model: FileName
        """The .zip file from `model.save`, of any algorithm. It is a pickle: name only a file you trust."""
        normalization: FileName | Literal[False] | None = None
        """The file from `VecNormalize.save`, also a pickle. False states that the model needs none."""

    def __init__(self, options: Options, observation_space: gym.Space, action_space: gym.Space) -> None:
        self._policy, used_normalization = _load_policy(options.model)
        if _get_layout(self._policy.observation_space) != _get_layout(observation_space):
            raise api.UserError(
                f"The model {options.model} reads the observations {self._policy.observation_space}, "
                f"but the environment has {observation_space}."
            )
        if _get_layout(self._policy.action_space) != _get_layout(action_space):
            raise api.UserError(
                f"The model {options.model} has the actions {self._policy.action_space}, "
                f"but the environment has {action_space}."
            )
        if used_normalization and options.normalization is None:
            raise api.UserError(
                f"The model {options.model} was trained with VecNormalize. Set teacher.options.normalization "
                "to the file from VecNormalize.save, or to false if observations were not normalized."
            )
        self._normalizer = None
        if options.normalization:
            self._normalizer = _load_normalizer(options.normalization, observation_space)

    def select_actions(self, observations: Sequence[Any], episode_indices: np.ndarray) -> Sequence[Any]:
        batch: Any
        if isinstance(observations[0], dict):
            batch = {key: np.array([each[key] for each in observations]) for key in observations[0]}
        else:
            batch = np.array(observations)
        if self._normalizer:
            batch = self._normalizer.normalize_obs(batch)
        actions, hidden_state = self._policy.predict(batch, deterministic=True)
        if hidden_state is not None:
            raise api.UserError("The teacher sb3 does not support recurrent models.")
        return list(actions)


def _get_layout(space: gym.Space) -> object:
    """Return what must match between a model's space and the environment's: all but the bounds of a Box."""
    if isinstance(space, gym.spaces.Dict):
        return {key: _get_layout(subspace) for key, subspace in space.items()}
    return ("Box", space.shape) if isinstance(space, gym.spaces.Box) else space


def _load_policy(path: str) -> tuple[BasePolicy, bool]:
    """Return the policy in `path` without its algorithm, and whether it shows the use of `VecNormalize`."""
    try:
        with Path(path).open("rb") as file:
            data, parameters, _ = load_from_zip_file(
                file, custom_objects=dict.fromkeys(TRAINING_SCHEDULES), device="cpu"
            )
        if data is None:
            raise ValueError("it has no entry 'data'")
        kwargs = dict(data["policy_kwargs"])
        if issubclass(data["policy_class"], ActorCriticPolicy):
            kwargs["use_sde"] = data["use_sde"]
        policy = data["policy_class"](data["observation_space"], data["action_space"], lambda _: 0, **kwargs)
        policy.load_state_dict(parameters["policy"])
    except Exception as error:
        raise api.UserError(
            f"{path} cannot be loaded as a Stable-Baselines3 model: {type(error).__name__}: {error}"
        ) from error
    # An off-policy algorithm sets `_last_original_obs` without VecNormalize too, so it gives no evidence.
    return policy, data.get("_last_original_obs") is not None and "replay_buffer_class" not in data


def _load_normalizer(path: str, observation_space: gym.Space) -> VecNormalize:
    try:
        with Path(path).open("rb") as file:
            normalizer = pickle.load(file)
    except Exception as error:
        raise api.UserError(
            f"{path} cannot be loaded as VecNormalize statistics: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(normalizer, VecNormalize):
        raise api.UserError(f"{path} holds a {type(normalizer).__name__}, not VecNormalize statistics.")
    if _get_layout(normalizer.observation_space) != _get_layout(observation_space):
        raise api.UserError(
            f"{path} normalizes the observations {normalizer.observation_space}, "
            f"but the environment has {observation_space}."
        )
    return normalizer
