"""The rules of the `backbone` interface."""

import torch
from torch import Tensor

from insight_toolkit import api
from insight_toolkit.testing import checks
from insight_toolkit.testing.checks import Factory, require, require_equal, require_shape, rule
from insight_toolkit.testing.fixtures import CPU, HEIGHT, KINDS, WIDTH, draw_frame, make_labeled_frames

SCENE = api.Scene(HEIGHT, WIDTH, KINDS, CPU)
SLOT_COUNT = sum(kind.capacity for kind in KINDS)


def _prepare_batch(backbone: api.Backbone, frames: Tensor, labels: api.Objects) -> tuple[Tensor, api.Objects]:
    """Preprocess `frames`, and repeat each frame and its labels `backbone.history` times."""
    repeated = [
        tensor.repeat_interleave(backbone.history, 0) for tensor in (backbone.prepare(frames), *labels)
    ]
    return repeated[0], api.Objects(*repeated[1:])


def _compute_loss(backbone: api.Backbone) -> Tensor:
    return backbone.loss(*_prepare_batch(backbone, *make_labeled_frames(6)))


def _train_backbone(create: Factory, step_count: int = 2) -> api.Backbone:
    backbone = create(SCENE)
    backbone.calibrate(*make_labeled_frames(24))
    optimizer = torch.optim.Adam(backbone.parameters(), 1e-3)
    for _ in range(step_count):
        optimizer.zero_grad()
        _compute_loss(backbone).backward()
        optimizer.step()
    return backbone


@torch.no_grad()
def _detect_objects(backbone: api.Backbone, frames: Tensor) -> api.Objects:
    frames = backbone.prepare(frames).repeat_interleave(backbone.history, 0)
    objects, features = backbone.eval().encode(frames)
    require_equal(objects, backbone(frames), "`encode` and `forward` return different objects.")
    require_shape("The features", features, (len(frames) // backbone.history, backbone.features))
    require_shape("`presence`", objects.presence, (len(frames), SLOT_COUNT))
    require_shape("`boxes`", objects.boxes, (len(frames), SLOT_COUNT, 4))
    for name, values in objects._asdict().items():
        require(((values >= 0) & (values <= 1)).all(), f"`{name}` has values outside [0, 1], or NaN.")
    return objects


def _require_finite_gradients(backbone: api.Backbone, frames: Tensor, labels: api.Objects) -> None:
    backbone.zero_grad()
    loss = backbone.loss(*_prepare_batch(backbone, frames, labels))
    checks.require_finite_scalar("The loss", loss)
    loss.backward()
    for name, parameter in backbone.named_parameters():
        require(parameter.grad is None or parameter.grad.isfinite().all(), f"`{name}.grad` is not finite.")


@rule
def fills_every_slot_with_values_in_range(create: Factory) -> None:
    backbone = _train_backbone(create)
    for batch_size in (1, 5):
        _detect_objects(backbone, make_labeled_frames(batch_size)[0])


@rule
def accepts_an_empty_frame(create: Factory) -> None:
    backbone, frames = _train_backbone(create, 0), torch.from_numpy(draw_frame()[0]).repeat(2, 1, 1, 1)
    labels = api.Objects(torch.zeros(2, SLOT_COUNT), torch.zeros(2, SLOT_COUNT, 4))
    _require_finite_gradients(backbone, frames, labels)
    _detect_objects(backbone, frames)


@rule
def accepts_labels_of_unknown_presence(create: Factory) -> None:
    frames, labels = make_labeled_frames(6)
    labels.presence[::2, 1:] = torch.nan
    _require_finite_gradients(_train_backbone(create, 0), frames, labels)


@rule
def learns_from_its_loss(create: Factory) -> None:
    losses = []
    for step_count in (0, 15):
        torch.manual_seed(0)
        losses.append(_compute_loss(_train_backbone(create, step_count)).item())
    require(losses[1] < losses[0], f"15 steps of Adam took the loss from {losses[0]:.3g} to {losses[1]:.3g}.")


@rule
def does_not_modify_its_inputs(create: Factory) -> None:
    backbone, examples = _train_backbone(create, 0), make_labeled_frames(6)
    batch = _prepare_batch(backbone, *examples)
    backbone.loss(*batch)
    backbone(batch[0])
    expected = (make_labeled_frames(6), _prepare_batch(backbone, *make_labeled_frames(6)))
    require_equal((examples, batch), expected, "The backbone modified `frames` or `labels` in place.")


@rule
def is_deterministic_given_a_seed(create: Factory) -> None:
    checks.require_deterministic(lambda: _compute_loss(_train_backbone(create)))


@rule
def is_restored_by_its_state_dict(create: Factory) -> None:
    original, frames = _train_backbone(create), make_labeled_frames(6)[0]
    restored = checks.copy_state_dict(original, create(SCENE))
    expected, actual = ((_detect_objects(each, frames), _compute_loss(each)) for each in (original, restored))
    require_equal(actual, expected, "A restored copy differs. Store the results of `calibrate` in buffers.")
