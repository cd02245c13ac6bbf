import math

import pytest
import torch
from insight_plugins.backbones.paper_cnn import (
    PaperCnn,
    compute_distance_loss,
    compute_focal_loss,
    compute_label_weights,
)

from insight_toolkit.api import Kind, Objects, Scene

SCENE = Scene(30, 20, (Kind("player"), Kind("ball", capacity=2)), torch.device("cpu"))


def make_backbone():
    torch.manual_seed(0)
    return PaperCnn(PaperCnn.Options(side=12, channels=2, hidden=8), SCENE)


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def test_label_weights_match_a_worked_example():
    # Slots filled 10 and 2 times have inverse frequencies 0.1 and 0.5, whose mean is 0.3.
    weights = compute_label_weights(torch.tensor([[True, True], [False, True]]), torch.tensor([10.0, 2.0]))
    ratios = [1 / 6, 5 / 6, 1 / 5, 1]
    assert weights.flatten().tolist() == pytest.approx([0.1 + sigmoid(10 * (each - 0.3)) for each in ratios])


def test_the_focal_loss_matches_a_worked_example():
    probs, present = torch.tensor([[0.8, 0.4], [0.5, 0.5]]), torch.tensor([[True, False], [True, True]])
    loss = compute_focal_loss(probs.logit(), present, torch.tensor([[1.0, 0.5], [0.0, 2.0]]), gamma=2)
    first = 0.2**2 * math.log(0.8) + 0.5 * 0.4**2 * math.log(0.6)
    assert loss == pytest.approx(-(first + 2 * 0.5**2 * math.log(0.5)) / 2)


def test_the_coordinate_loss_counts_present_objects_only():
    predicted = torch.tensor([[[0.5, 0.5], [0.9, 0.9]], [[0.2, 0.1], [0.3, 0.3]]])
    present = torch.tensor([[True, False], [True, True]])
    assert compute_distance_loss(predicted, torch.full((2, 2, 2), 0.3), present) == pytest.approx(
        (0.4 + 0.3) / 2
    )


def test_the_loss_is_the_sum_of_presence_coordinates_and_the_newest_frames_sizes():
    backbone = make_backbone()
    for head, value in ((backbone.presence, 0.0), (backbone.coordinates, 0.5), (backbone.sizes, 0.1)):
        head[2].weight.data.zero_()
        head[2].bias.data.fill_(value)
    presence = torch.tensor([[1.0, torch.nan, torch.nan]]).repeat(4, 1)
    boxes = torch.tensor([0.25, 0.5, 0.9, 0.9]).repeat(4, 3, 1)
    boxes[3, :, 2:] = 0.3
    loss = backbone.loss(torch.zeros(4, 12, 12, dtype=torch.uint8), Objects(presence, boxes))
    assert loss.item() == pytest.approx(0.6 * 0.25 * math.log(2) + 0.25 + 0.4)


def test_the_order_of_instances_in_the_labels_does_not_matter():
    backbone, frames = make_backbone(), torch.zeros(4, 12, 12, dtype=torch.uint8)
    labels = Objects(torch.ones(4, 3), torch.rand(4, 3, 4))
    swapped = Objects(*(tensor[:, [0, 2, 1]] for tensor in labels))
    assert backbone.loss(frames, labels) == backbone.loss(frames, swapped)


def test_the_default_encoder_has_the_papers_shape():
    backbone = PaperCnn(PaperCnn.Options(hidden=4), SCENE)
    frames = backbone.prepare(torch.zeros(4, 210, 160, 3, dtype=torch.uint8))
    assert frames.shape == (4, 84, 84)
    assert backbone.convolutions(frames[None].float()).shape == (1, 64, 21, 21)
