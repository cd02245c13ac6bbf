import numpy as np
import pytest
import torch

from insight_toolkit.explanation.analysis.decision import compute_contributions
from insight_toolkit.explanation.report.overlay import compute_pulls, find_fields
from insight_toolkit.explanation.report.paths import PathTracer
from insight_toolkit.explanation.report.replay import _label_terms
from insight_toolkit.observations.maps import THUMBNAIL_STRIDE

TEXT = """\
def field(objects, length, width):
    return max((exp(-x.ahead/length - x.aside/width) for x in objects if x.ahead > 0), default=0)
def score(move):
    return (
        2*exp(-move.path_pill/20)
        - 1.5*field(move.sharks, 30, 5)  # keep away from sharks
    )
logit_NOOP = 0
logit_UP = score(up)
logit_DOWN = score(down)
logit_LEFT = score(left)
logit_RIGHT = score(right)
logit_FIRE = None
"""


def test_a_path_goes_around_a_wall_and_has_the_length_of_its_variable(make_sample):
    walkable = torch.ones(16, 16, dtype=torch.bool)
    walkable[:12, 8] = False
    level = {
        "thumbnail": torch.zeros(len(range(0, 64, THUMBNAIL_STRIDE)) ** 2, dtype=torch.int16),
        "visited": torch.ones(64, 64, dtype=torch.bool),
        "walkable": walkable,
    }

    def place_objects(positions):
        positions[:, 1:4] = 0
        positions[:, 0], positions[:, 1] = [1, 22 / 64, 10 / 64], [1, 46 / 64, 10 / 64]

    sample = make_sample(TEXT, row_count=2, edit=place_objects, level=level)
    tracer = PathTracer(sample)
    points = np.reshape(tracer.trace_paths("pill", "down")[0], (-1, 2))
    assert points[[0, -1]].tolist() == [[22, 10], [46, 10]]
    assert points[:, 1].max() == 50
    assert abs(np.diff(points, axis=0)).sum() == sample.states.values["path_pill_down"][0]
    assert tracer.trace_paths("pill", "up") == {}


def test_attracting_paths_pull_and_avoided_objects_push(make_sample):
    pulls = [pull for own in compute_pulls(make_sample(TEXT, row_count=100)) for pull in own]
    assert {pull["name"] for pull in pulls} == {"pill", "shark"}
    assert all(pull["amount"] > 0 and pull["range"] == 20 for pull in pulls if pull["name"] == "pill")
    assert np.mean([pull["amount"] < 0 for pull in pulls if pull["name"] == "shark"]) == pytest.approx(
        1, abs=0.05
    )


def test_a_field_has_the_ranges_of_its_decay(make_sample):
    fields = find_fields(make_sample(TEXT, row_count=2).policy)
    assert len(fields) == 4
    assert {"name": "shark", "vector": (0, -1), "ahead": 30, "aside": 5} in fields


def test_an_inlined_call_is_labeled_with_the_comment_of_its_line(make_sample):
    states = make_sample(TEXT, row_count=20).states
    terms = [each.term for row in range(20) for each in compute_contributions(states, row)]
    assert {comment for text, comment in _label_terms(terms, TEXT) if "sharks" in text} == {
        "keep away from sharks"
    }
