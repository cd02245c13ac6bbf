import pytest
import torch

from insight_toolkit.api import Kind, Objects, Scene
from insight_toolkit.perception.metrics import DetectionMetrics

SCENE = Scene(100, 100, (Kind("player"), Kind("ghost", capacity=2)), torch.device("cpu"))


def make_objects(presence, *centers):
    return Objects(torch.tensor([presence]), torch.tensor([[(x, y, 1, 1) for x, y in centers]]) / 100)


def test_predictions_match_within_their_class_in_any_order():
    metrics = DetectionMetrics(SCENE)
    labels = make_objects([1.0, 1, 1], (10, 10), (50, 50), (80, 80))
    error_mask = metrics.add(make_objects([1.0, 1, 1], (50, 50), (80, 80), (53, 54)), labels)
    assert error_mask.tolist() == [True]
    expected = {"found": 2 / 3, "error_px": 2.5, "extra": 1, "mae": (0.4 + 0.035) / 3, "frames": 1}
    assert {name: metrics.compute_summary()[name] for name in expected} == pytest.approx(expected)


def test_predictions_of_a_class_with_unknown_labels_are_not_errors():
    metrics = DetectionMetrics(SCENE)
    labels = make_objects([1.0, torch.nan, torch.nan], (10, 10), (0, 0), (0, 0))
    assert not metrics.add(make_objects([1.0, 1, 0], (10, 10), (80, 80), (0, 0)), labels).any()


def test_f_mae_counts_only_the_classes_that_the_policy_reads():
    metrics = DetectionMetrics(SCENE, policy_classes={"ghost"})
    labels = make_objects([1.0, 1, 0], (10, 10), (50, 50), (0, 0))
    metrics.add(make_objects([1.0, 1, 0], (30, 10), (53, 51), (0, 0)), labels)
    assert (metrics.compute_summary()["mae"], metrics.compute_summary()["f_mae"]) == pytest.approx(
        (0.06, 0.02)
    )


def test_recall_names_the_classes_that_it_does_not_cover():
    metrics = DetectionMetrics(Scene(100, 100, (*SCENE.kinds, Kind("spare_1", spare=True)), SCENE.device))
    labels = make_objects([1.0, 0, 0, 0], (10, 10), (0, 0), (0, 0), (0, 0))
    metrics.add(labels, labels)
    assert (metrics.compute_summary()["found"], metrics.compute_summary()["unmeasured_class_count"]) == (1, 1)
    assert str(metrics).endswith("never labeled: ghost")


def test_a_frequent_class_does_not_hide_a_missed_one():
    metrics, centers = DetectionMetrics(SCENE), [(10, 10), (50, 50), (80, 80)]
    metrics.add(make_objects([0.0, 1, 1], *centers), make_objects([1.0, 1, 1], *centers))
    assert (
        metrics.compute_summary()["min_class_recall"],
        metrics.compute_summary()["unmeasured_class_count"],
    ) == (
        0,
        0,
    )
    assert "66.7% (lowest: player, 0.0%)" in str(metrics)


def test_metrics_without_data_are_omitted():
    metrics, centers = DetectionMetrics(SCENE), [(10, 10), (50, 50), (80, 80)]
    empty = make_objects([0.0, 0, 0], *centers)
    metrics.add(empty, empty)
    assert metrics.compute_summary() == {}
    assert "not measured" in str(metrics)
    metrics.add(empty, make_objects([1.0, 1, 1], *centers))
    assert metrics.compute_summary()["found"] == 0
    assert "error_px" not in metrics.compute_summary()
    assert "px" not in str(metrics)
