"""SAM 2's segmenter and tracker: tiny_model random models for the adapters, and the real weights."""

import numpy as np
import pytest
import torch
from insight_plugins.segmenters.color import Color
from insight_plugins.segmenters.sam2 import Sam2
from insight_plugins.trackers.sam2_video import Sam2Video
from sprites import GREEN, RED, WHITE, draw_frame, make_footage

from insight_toolkit import testing
from insight_toolkit.common.errors import UserError
from insight_toolkit.perception.labeling.tracking import track_clip

pytestmark = pytest.mark.slow

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
SAMPLES = [
    draw_frame((RED, x, 10, 8, 8), (GREEN, 60 - x, 60, 4, 14), (WHITE, x, 40, 2, 4)) for x in range(0, 60, 2)
]


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """A directory with random weights for frames of 64 x 64, whose masks cover all that they are shown."""
    transformers = pytest.importorskip("transformers")
    hiera = {
        "model_type": "sam2_hiera_det_model",
        "image_size": [64, 64],
        "hidden_size": 8,
        "blocks_per_stage": [1, 1, 1, 1],
        "embed_dim_per_stage": [8, 16, 32, 64],
        "window_size_per_stage": [2, 2, 2, 2],
        "global_attention_blocks": [],
    }
    vision = {
        "backbone_config": hiera,
        "backbone_channel_list": [64, 32, 16, 8],
        "backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]],
    }
    config = transformers.Sam2VideoConfig(
        vision_config=vision,
        prompt_encoder_config={"image_size": 64},
        mask_decoder_config={"mlp_dim": 16},
        image_size=64,
        memory_attention_num_layers=1,
        memory_attention_feed_forward_hidden_size=16,
        memory_attention_rope_feat_sizes=[4, 4],
        max_object_pointers_in_encoder=4,
        num_maskmem=3,
    )
    torch.manual_seed(0)
    model = transformers.Sam2VideoModel(config)
    decoder = model.mask_decoder
    for layer in (decoder.upscale_conv2, decoder.pred_obj_score_head.proj_out):
        layer.bias.data.fill_(10)
    for network in decoder.output_hypernetworks_mlps:
        network.proj_out.bias.data.fill_(10)
    path = tmp_path_factory.mktemp("sam2")
    model.save_pretrained(path)
    return str(path)


@pytest.mark.parametrize("device", DEVICES)
def test_each_frame_of_a_batch_gets_a_mask_for_each_of_its_proposals(tiny_model, device):
    segmenter = Sam2(Sam2.Options(model=tiny_model, max_size=1, batch_size=2), make_footage(SAMPLES, device))
    results = segmenter.segment(
        np.stack([SAMPLES[0], draw_frame(), draw_frame((RED, 9, 9, 8, 8)), SAMPLES[1]])
    )
    assert [len(detections) for detections in results] == [3, 0, 1, 3]
    assert results[2].boxes.tolist() == [[0, 0, 80, 96]]


@pytest.mark.parametrize("device", DEVICES)
def test_memory_is_bounded_for_any_keyframe_interval(tiny_model, device):
    tracker = Sam2Video(Sam2Video.Options(model=tiny_model), make_footage(SAMPLES, device))
    tracked = track_clip(
        np.stack(SAMPLES[:12]), Color(Color.Options(), make_footage(SAMPLES)), tracker, interval=100
    )
    assert tracked.track_ids.tolist() == [0, 1, 2] * 12
    assert len(tracker.session.processed_frames) == 1
    assert {
        len(history["non_cond_frame_outputs"]) for history in tracker.session.output_dict_per_obj.values()
    } == {4}


RULES = [*testing.rules("segmenter"), *testing.rules("tracker")]
NEED_REAL_WEIGHTS = ("finds_a_plain_object", "tracks_objects_between_keyframes")


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_conforms(tiny_model, rule):
    options = {} if str(rule) in NEED_REAL_WEIGHTS else {"model": tiny_model}
    rule.check({"segmenter": "sam2", "tracker": "sam2_video"}[rule.kind], options)


def test_a_model_that_cannot_be_loaded_is_named(tiny_model, tmp_path):
    with pytest.raises(UserError, match=f"The model {tmp_path} could not be loaded"):
        Sam2(Sam2.Options(model=str(tmp_path)), make_footage(SAMPLES))


def test_the_real_model_segments_a_tiny_ball():
    pytest.importorskip("transformers")
    [results] = Sam2(Sam2.Options(), make_footage(SAMPLES)).segment(SAMPLES[10][None])
    np.testing.assert_allclose(results.boxes, [[20, 10, 28, 18], [20, 40, 22, 44], [40, 60, 44, 74]], atol=1)


def test_the_real_tracker_continues_a_track_and_starts_new_ones():
    pytest.importorskip("transformers")
    clip = np.stack([draw_frame((RED, 10, 10, 8, 8)), draw_frame((RED, 15, 12, 8, 8)), SAMPLES[10]])
    tracker = Sam2Video(Sam2Video.Options(), make_footage(SAMPLES))
    tracked = track_clip(clip, Color(Color.Options(), make_footage(SAMPLES)), tracker, interval=2)
    np.testing.assert_allclose(tracked.detections.boxes[1], [15, 12, 23, 20], atol=1)
    assert tracked.track_ids.tolist() == [0, 0, 0, 1, 2]
