"""Meta tensors emulate a GPU's: mixing them with CPU tensors, or reading their values, raises an error."""

import pytest
import torch
from insight_plugins.algorithms.ppo import Ppo
from insight_plugins.algorithms.pqn import Pqn
from insight_plugins.backbones.paper_cnn import PaperCnn
from insight_plugins.symbolic.eql import Eql

from insight_toolkit import api
from insight_toolkit.config.schema import VariableOptions
from insight_toolkit.observations.features import build_feature_extractors
from insight_toolkit.observations.features.base import FeatureInput
from insight_toolkit.observations.features.instances import InstanceFeatures
from insight_toolkit.observations.features.kinematic import KinematicFeatures
from insight_toolkit.observations.features.position_history import PositionHistoryFeatures
from insight_toolkit.observations.features.proximity import ProximityFeatures
from insight_toolkit.observations.pixels import DetectionPersistence
from insight_toolkit.testing.fixtures import KINDS, TASK

META_DEVICE = torch.device("meta")


@pytest.fixture(autouse=True)
def disable_fused_kernels(monkeypatch):
    """The fused kernels exist for real devices only."""
    initialize, clip = torch.optim.Adam.__init__, torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.optim.Adam, "__init__", lambda *args, fused, eps: initialize(*args, eps=eps))
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda weights, norm, foreach: clip(weights, norm))


@pytest.mark.parametrize("algorithm_class", [Ppo, Pqn])
def test_an_update_stays_on_the_device_and_never_synchronizes(algorithm_class):
    task = api.Task(TASK.variables, TASK.actions, META_DEVICE)
    algorithm = algorithm_class(algorithm_class.Options(epochs=1, minibatches=2), task).to(META_DEVICE)
    symbolic = Eql(Eql.Options(), task).to(META_DEVICE)
    trainer = algorithm.trainer(symbolic)
    states = torch.zeros(5, 4, len(task.variables), device=META_DEVICE)
    flags = states[1:, :, 0].bool()
    actions = torch.stack([trainer.act(row, 0.5) for row in states[1:]])
    rollout = api.Rollout(states, actions, flags.float(), flags, flags, states[0])
    scalars = trainer.update(rollout, 0.5, lambda batch, logits: symbolic.loss(batch, logits, 0.5))
    assert {scalar.device for scalar in scalars.values()} == {META_DEVICE}


@pytest.mark.parametrize("extractor_class", [KinematicFeatures, ProximityFeatures, PositionHistoryFeatures])
def test_the_papers_perception_and_the_variables_stay_on_the_device(extractor_class):
    scene = api.Scene(
        30, 20, (*KINDS, api.Kind("car", capacity=4, lanes=True), api.Kind("pill", 5)), META_DEVICE
    )
    backbone = PaperCnn(PaperCnn.Options(side=12, channels=2, hidden=8), scene).to(META_DEVICE)
    frames = backbone.prepare(torch.zeros(8, 30, 20, 3, dtype=torch.uint8, device=META_DEVICE))
    objects = backbone(frames)
    positions = torch.cat([objects.presence[..., None], objects.boxes[..., :2]], -1).unflatten(0, (2, 4))
    inputs = FeatureInput(positions, torch.zeros(2, dtype=torch.long, device=META_DEVICE))
    variables = extractor_class(scene).forward(inputs)
    (variables.sum() + backbone.loss(frames, objects)).backward()
    assert {weight.grad.device for weight in backbone.parameters()} == {META_DEVICE}


def test_persistence_and_the_relational_variables_stay_on_the_device():
    kinds = (api.Kind("player"), api.Kind("ghost", 3, flickers=True), api.Kind("pill", 70), api.Kind("fruit"))
    scene = api.Scene(30, 20, kinds, META_DEVICE)
    frames = torch.zeros(2, 30, 20, 3, dtype=torch.uint8, device=META_DEVICE)
    history, boxes = torch.zeros(2, 2, 75, 3, device=META_DEVICE), torch.zeros(2, 75, 4, device=META_DEVICE)
    actions, persistence = torch.zeros(2, dtype=torch.long, device=META_DEVICE), DetectionPersistence(scene)
    objects, _ = persistence(api.Objects(boxes[..., 0], boxes), persistence.make_initial_state(2))
    for extractor in build_feature_extractors(VariableOptions(style="relational"), scene, TASK.actions):
        readings, state = (
            extractor.read_frames(frames, history[:, 0]),
            boxes.new_zeros(2, extractor.state_size),
        )
        inputs = FeatureInput(history, actions, objects.boxes, readings, state)
        variables = extractor.forward(inputs._replace(state=extractor.update_state(inputs)))
        assert (variables.device, variables.shape) == (META_DEVICE, (2, len(extractor.variables)))
        if isinstance(extractor, InstanceFeatures):
            assert extractor.compute_instance_columns(inputs).device == META_DEVICE
