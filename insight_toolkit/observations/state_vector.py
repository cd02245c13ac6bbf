"""The encoder of a run from state: each entry of the state vector is a variable."""

import numpy as np
import torch

from insight_toolkit.api import BINARY, Objects, Scene, Task, Unit, Variable
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.config import RunConfig
from insight_toolkit.observations.encoder import EncodedObservation, EncoderInput, ObservationEncoder
from insight_toolkit.observations.exclusion import VariableFilter


class StateEncoder(ObservationEncoder):
    """Has no backbone, no objects and no memory, and always runs on the CPU."""

    def __init__(self, config: RunConfig, env_info: EnvInfo) -> None:
        self.env_info, self.device = env_info, torch.device("cpu")
        self.scene = Scene(env_info.height, env_info.width, (), self.device)
        variables = tuple(
            Variable(x.name, x.name, x.name, x.description, x.scale, unit=BINARY if x.is_binary else Unit())
            for x in env_info.state
        )
        task = Task(variables, env_info.actions, self.device)
        self._filter = VariableFilter(task, (), config.variables.exclude)
        self.task = self._filter.task

    def encode_step(self, frames: np.ndarray, *_: object, **__: object) -> EncodedObservation:
        """Encode `frames`, which here are the states (envs, entries)."""
        variables = self._filter.select_columns(torch.tensor(frames))
        empty = variables[:, :0]
        inputs = EncoderInput(empty, empty, empty, empty, empty, empty)
        return EncodedObservation(inputs, Objects(empty, empty), empty, empty, empty, variables, variables)
