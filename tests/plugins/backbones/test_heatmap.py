import pytest
import torch
from insight_plugins.backbones.deduplication import MIN_ROW_COUNT, DistinctRows
from insight_plugins.backbones.heatmap import Heatmap

from insight_toolkit.api import Kind, Objects, Scene
from insight_toolkit.perception.metrics import DetectionMetrics

# The frame is no multiple of the cell, so it is padded.
SCENE = Scene(40, 60, (Kind("ring"), Kind("dot", capacity=3)), torch.device("cpu"))


def make_frames(count):
    """A hollow black square that is sometimes absent, and up to three dots."""
    frames = torch.full((count, 40, 60, 3), 90, dtype=torch.uint8)
    presence = (torch.rand(count, 4) < 0.7).float()
    corners = torch.stack([torch.randint(48, (count, 4)), torch.randint(8, (count, 4))], 2)
    corners[:, 1:, 0] = torch.randint(12, (count, 3)) + torch.tensor([0, 20, 40])
    corners[:, 1:, 1] += 26
    sizes = torch.tensor([12, 3, 3, 3])[:, None].expand(count, 4, 2)
    for frame, slot in presence.nonzero().tolist():
        (x, y), size = corners[frame, slot], sizes[frame, slot, 0]
        frames[frame, y : y + size, x : x + size] = 250 if slot else 0
        frames[frame, y + 2 : y + size - 2, x + 2 : x + size - 2] = 90
    boxes = torch.cat([corners + sizes / 2, sizes], 2) / torch.tensor([60, 40, 60, 40])
    return frames, Objects(presence, boxes)


@pytest.fixture(scope="module")
def trained_backbone():
    torch.manual_seed(0)
    backbone = Heatmap(Heatmap.Options(), SCENE)
    backbone.calibrate(*make_frames(99))
    optimizer = torch.optim.Adam(backbone.parameters())
    for batch in range(400):
        optimizer.param_groups[0]["lr"] = 5e-3 * (1 - batch / 400)
        optimizer.zero_grad()
        backbone.loss(*make_frames(12)).backward()
        optimizer.step()
    return backbone


def test_it_learns_to_detect_hollow_dark_and_repeated_objects_once_each(trained_backbone):
    frames, labels = make_frames(200)
    metrics = DetectionMetrics(SCENE)
    with torch.no_grad():
        metrics.add(trained_backbone(frames), labels)
    summary = metrics.compute_summary()
    assert summary["found"] > 0.99
    assert summary["error_px"] < 0.5
    assert summary["extra"] < 0.02


def test_an_empty_frame_has_no_detections(trained_backbone):
    frames = torch.full((2, 40, 60, 3), 90, dtype=torch.uint8)
    assert not trained_backbone(frames).presence.any()
    assert trained_backbone.loss(frames, Objects(torch.zeros(2, 4), torch.zeros(2, 4, 4))) == 0


def test_unknown_labels_add_no_loss(trained_backbone):
    frames, labels = make_frames(20)
    assert trained_backbone.loss(frames, labels._replace(presence=labels.presence * torch.nan)) == 0
    assert trained_backbone.loss(frames, labels._replace(presence=labels.presence * 0)) > 1


def test_a_crowded_batch_gives_the_same_objects_and_gradients_as_its_parts(trained_backbone):
    torch.manual_seed(1)
    frames, labels = make_frames(600)
    assert len(trained_backbone._run_network(frames)[1]) > MIN_ROW_COUNT
    parts = [trained_backbone(part) for part in frames.split(20)]
    assert torch.allclose(
        trained_backbone(frames).boxes, torch.cat([part.boxes for part in parts]), atol=1e-5
    )
    losses = [
        trained_backbone.loss(part, Objects(*part_labels))
        for part, *part_labels in zip(frames.split(20), *(each.split(20) for each in labels), strict=True)
    ]
    (expected,) = torch.autograd.grad(sum(losses) / len(losses), trained_backbone.embed.weight)
    (actual,) = torch.autograd.grad(trained_backbone.loss(frames, labels), trained_backbone.embed.weight)
    assert torch.allclose(actual, expected, atol=1e-3)


def test_rows_are_grouped_exactly_when_their_words_and_contexts_are_equal():
    torch.manual_seed(0)
    # Only the top bits differ, and there are enough groups to collide in the hash table.
    words, contexts = torch.randint(2, (20_000, 12)) << 62, torch.tensor([[0] * 12, [1] * 12, [0] * 12])
    context_indices = torch.randint(3, (len(words),))
    rows = torch.cat([words, contexts[context_indices]], 1)
    distinct = DistinctRows.from_words(words, contexts, context_indices)
    assert len(distinct.select(rows)) == len(rows.unique(dim=0))
    assert torch.equal(distinct.expand(distinct.select(rows)), rows)
