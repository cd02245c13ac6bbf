from types import SimpleNamespace

import numpy as np
import pytest
import torch

from insight_toolkit.api import Action, Kind, Scene, Task
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.explanation.analysis.episodes import Episodes
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.scenes import Scenes
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.observations.features import FeatureInput
from insight_toolkit.observations.features.kinematic import KinematicFeatures
from insight_toolkit.pipeline.validation import load_run_config

ACTIONS = (Action("NOOP", 0, ()), Action("UP", 1, ("UP",), "moves up"), Action("DOWN", 2, ("DOWN",)))
CPU = torch.device("cpu")


@pytest.fixture
def env_info():
    return EnvInfo(id="Rally-v0", height=200, width=100, actions=ACTIONS)


@pytest.fixture
def sample_states():
    """Return a function from policy text to random states of a player, an enemy and a ball."""
    extractor = KinematicFeatures(Scene(200, 100, (Kind("player"), Kind("enemy"), Kind("ball")), CPU))
    size = np.array([100, 200])

    def sample_states(text, seed=0, count=3000):
        rng = np.random.default_rng(seed)
        current = rng.integers(0.2 * size, 0.8 * size, (count, 3, 2))
        present = rng.random((count, 3, 1)) < np.array([[1], [1], [0.9]])
        history = [
            torch.tensor(np.dstack([present, present * centers / size]), dtype=torch.float32)
            for centers in (current - rng.integers(-6, 7, current.shape), current)
        ]
        values = extractor.forward(FeatureInput(torch.stack(history, 1), None)).numpy()
        return PolicyStates(Task(extractor.variables, ACTIONS, CPU).parse(text), extractor.variables, values)

    return sample_states


@pytest.fixture
def follower(sample_states):
    """The states of a policy that follows the ball three steps ahead, and plays NOOP within 10 px of it."""
    return sample_states(
        "gap = dy_ball + 3*vy_ball\nlogit_NOOP = 1.01\nlogit_UP = -20*gap\nlogit_DOWN = 20*gap"
    )


@pytest.fixture
def make_sample():
    """Return a function from policy text to a `Sample` of motionless objects at random positions.

    The slots are a player, three pills, two sharks and a coin. `edit` may change the positions,
    which are (rows, slots, 3).
    """
    parts = [(), ("UP",), ("DOWN",), ("LEFT",), ("RIGHT",), ("FIRE",)]
    actions = tuple(Action("".join(each) or "NOOP", index, each) for index, each in enumerate(parts))
    kinds = (Kind("player"), Kind("pill", 3), Kind("shark", 2), Kind("coin"))
    config = load_run_config(
        {"env": "Catch-v0", "variables": {"style": "relational"}, "symbolic": "relational"}
    )

    def make_sample(
        text, seed=0, reference=None, edit=None, rewards=None, row_count=300, size=64, level=None
    ):
        env_info = EnvInfo(id="Maze-v0", height=size, width=size, actions=actions)
        encoder = ObservationEncoder(config, env_info, kinds, CPU)
        if level:
            encoder.load_state_dict(
                encoder.state_dict() | {f"PathFeatures.0.{key}": level[key] for key in level}
            )
        positions = np.ones((row_count, 7, 3), np.float32)
        positions[..., 1:] = (
            np.random.default_rng(seed).integers(size // 6, size - size // 6, (row_count, 7, 2)) / size
        )
        if edit:
            edit(positions)
        frames, flags = np.zeros((row_count, 1, size, size, 3), np.uint8), np.zeros((row_count, 1), bool)
        first = encoder.encode_step(frames[0]).inputs
        context = (first.previous_actions, first.readings, first.feature_state)
        episodes = Episodes(
            None,
            positions[:, None, None].repeat(2, 2),
            np.full((row_count, 1, 7, 4), 2 / size, np.float32),
            *(each.numpy()[None].repeat(row_count, 0) for each in context),
            frames,
            flags.astype(int),
            flags.astype(np.float32) if rewards is None else rewards[:, None],
            *(flags.copy() for _ in range(3)),
        )
        episodes = episodes._replace(inputs=Scenes.from_episodes(encoder, episodes).compute_inputs()[:, None])
        policy, variables = encoder.task.parse(text), encoder.task.variables
        agent = SimpleNamespace(
            encoder=encoder, env_info=env_info, actions=actions, policy=policy, variables=variables
        )
        return Sample(agent, episodes, reference)

    return make_sample
