"""Atari emulators that run in the calling thread.

ale-py's threaded vector environment takes no game mode or difficulty. `SerialEmulators` does, and plays the
same episode for the same seed.
"""

from typing import Any

import ale_py
import numpy as np
from ale_py import roms

from insight_toolkit.common.errors import UserError

FRAME_SKIP = 4


def load_game(ale: ale_py.ALEInterface, env_kwargs: dict[str, Any]) -> None:
    """Load the `game`, `mode` and `difficulty` in `env_kwargs`. Raises `UserError` if one does not exist."""
    game = env_kwargs.get("game")
    if game not in roms.get_all_rom_ids():
        raise UserError(f"The environment is registered with game={game!r}, which is not one of ale-py's.")
    ale.loadROM(roms.get_rom_path(game))  # type: ignore[arg-type]
    for name, available, apply in (
        ("mode", ale.getAvailableModes(), ale.setMode),
        ("difficulty", ale.getAvailableDifficulties(), ale.setDifficulty),
    ):
        if (value := env_kwargs.get(name)) is not None:
            if value not in available:
                raise UserError(f"The game {game} has no {name} {value!r}. It has {available}.")
            apply(value)


def draw_noop_count(rng: np.random.RandomState, noop_max: int) -> int:
    """Draw a count below `noop_max` as ale-py's threads do on Linux, from a `std::mt19937` like `rng`."""
    return int(rng.randint(2**32, dtype=np.uint32)) * noop_max >> 32


class SerialEmulators:
    """The part of `ale_py.vector_env.AtariVectorEnv` that `AtariVectorEnv` uses, with its settings."""

    def __init__(
        self,
        env_kwargs: dict[str, Any],
        actions: list[ale_py.Action],
        num_envs: int,
        noop_max: int,
        sticky_probability: float,
    ) -> None:
        self._env_kwargs, self._actions, self._noop_max = env_kwargs, actions, noop_max
        self._emulators = [ale_py.ALEInterface() for _ in range(num_envs)]
        self._rngs = [np.random.RandomState() for _ in range(num_envs)]
        for ale in self._emulators:
            ale.setFloat("repeat_action_probability", sticky_probability)

    def reset(
        self, *, seed: np.ndarray | None = None, options: dict[str, np.ndarray] | None = None
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Reset all emulators, or those in `options["reset_mask"]`. The first call needs `seed`."""
        if seed is not None:
            for ale, rng, value in zip(self._emulators, self._rngs, seed.tolist(), strict=True):
                rng.seed(value)
                ale.setInt("random_seed", value)
                load_game(ale, self._env_kwargs)
            self._frames = np.empty((len(seed), 1, *self._emulators[0].getScreenDims(), 3), np.uint8)
        self._frames = self._frames.copy()
        for index in (
            np.flatnonzero(options["reset_mask"]).tolist() if options else range(len(self._emulators))
        ):
            self._start_episode(index)
        return self._frames, self._get_info()

    def send(self, actions: np.ndarray) -> None:
        self._action_indices = actions.tolist()

    def recv(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, None, dict[str, np.ndarray]]:
        self._frames = np.empty_like(self._frames)
        rewards, terminated = np.zeros(len(self._frames)), np.zeros(len(self._frames), dtype=bool)
        for index, ale in enumerate(self._emulators):
            action, frame = self._actions[self._action_indices[index]], self._frames[index, 0]
            for frame_index in range(FRAME_SKIP):
                rewards[index] += ale.act(action)
                if ale.game_over():
                    terminated[index] = True
                    self._start_episode(index)
                    break
                if frame_index == FRAME_SKIP - 2:
                    ale.getScreenRGB(frame)
            else:
                np.maximum(frame, ale.getScreenRGB(), out=frame)
        return self._frames, rewards, terminated, None, self._get_info()

    def _start_episode(self, index: int) -> None:
        ale = self._emulators[index]
        ale.reset_game()
        for _ in range(draw_noop_count(self._rngs[index], self._noop_max)):
            ale.act(ale_py.Action.NOOP)
            if ale.game_over():
                ale.reset_game()
        ale.getScreenRGB(self._frames[index, 0])

    def _get_info(self) -> dict[str, np.ndarray]:
        return {"lives": np.array([ale.lives() for ale in self._emulators])}
