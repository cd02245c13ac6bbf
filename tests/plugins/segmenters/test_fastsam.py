"""The adapter, on untrained weights that are biased to give masks. This says nothing of FastSAM's quality."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from insight_plugins.segmenters.fastsam import ENVIRONMENT, FastSam
from sprites import HEIGHT, RED, WIDTH, draw_frame, make_footage

from insight_toolkit import testing
from insight_toolkit.common.errors import UserError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fastsam")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (ENVIRONMENT | {"YOLO_CONFIG_DIR": directory}).items():
            patch.setenv(name, str(value))
        tasks = pytest.importorskip("ultralytics.nn.tasks")
        torch.manual_seed(0)
        model = tasks.SegmentationModel("yolov8n-seg.yaml", nc=1, verbose=False)
        head = model.model[-1]
        for layer in (*(branch[-1] for branch in (*head.cv3, *head.cv4)), head.proto.cv3.bn):
            layer.bias.data.fill_(2)
        torch.save({"model": model, "train_args": {"task": "segment"}}, directory / "biased.pt")
        yield str(directory / "biased.pt")


def segment_frames(weights, **options):
    frames = [draw_frame(background=RED)] * 3
    options = FastSam.Options(weights=weights, image_size=96, batch_size=2, **{"max_size": 1} | options)
    return FastSam(options, make_footage(frames)).segment(np.stack(frames))


@pytest.mark.parametrize(
    "rule", [r for r in testing.rules("segmenter") if str(r) != "finds_a_plain_object"], ids=str
)
def test_conforms_except_for_quality(weights, rule):
    rule.check("fastsam", {"weights": weights, "image_size": 96, "max_size": 1})


def test_masks_become_boxes_in_frame_coordinates(weights):
    results = segment_frames(weights)
    assert len(results) == 3
    for detections in results:
        assert detections.boxes.min() == 0
        assert detections.boxes[:, 2:].max(axis=0).tolist() == [WIDTH, HEIGHT]
        assert (detections.colors == RED).all()


def test_a_frame_with_no_masks_is_valid(weights):
    assert [len(detections) for detections in segment_frames(weights, confidence=1)] == [0, 0, 0]


def test_large_masks_are_scenery(weights):
    assert [len(detections) for detections in segment_frames(weights, max_size=0.05)] == [0, 0, 0]


@pytest.mark.parametrize("content", [None, b"not a model"])
def test_weights_that_cannot_be_loaded_are_named(weights, tmp_path, content):
    path = tmp_path / "mine.pt"
    if content:
        path.write_bytes(content)
    with pytest.raises(UserError, match=r"The weights .*mine\.pt could not be loaded"):
        segment_frames(str(path))


def test_code_in_a_weights_file_is_not_executed(weights, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"model": Marker()}, tmp_path / "mine.pt")
    with pytest.raises(UserError, match="could not be loaded"):
        segment_frames(str(tmp_path / "mine.pt"))
    assert not (tmp_path / "ran").exists()


THREAD_SCRIPT = """
import os, sys, cv2, numpy, torch
from insight_plugins.segmenters.fastsam import FastSam
from insight_toolkit.api import Footage

def get_settings():
    variables = {name: value for name, value in os.environ.items() if "THREADS" in name}
    return variables, torch.get_num_threads(), cv2.getNumThreads()

torch.set_num_threads(9)
cv2.setNumThreads(3)
expected, frames = get_settings(), numpy.zeros((1, 32, 32, 3), numpy.uint8)
options = FastSam.Options(weights=sys.argv[1], image_size=32)
FastSam(options, Footage(frames, torch.device("cpu"))).segment(frames)
assert get_settings() == expected, (get_settings(), expected)
"""


def test_thread_settings_are_unchanged(weights):
    """It needs a new process, because ultralytics changes the settings on its first import."""
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    command = [sys.executable, "-c", THREAD_SCRIPT, weights]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
