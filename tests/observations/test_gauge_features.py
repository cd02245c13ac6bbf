import pytest
import torch

from insight_toolkit.api import Scene
from insight_toolkit.api.perception import Gauge
from insight_toolkit.observations.features import FeatureInput
from insight_toolkit.observations.features.gauges import BLINK_TIMEOUT_STEPS, GaugeFeatures

GAUGES = (
    Gauge("fuel", "bar", "#ff8000", 2, 1, 20, 2, 40, 1),
    Gauge("lives", "icons", "#0000ff", 0, 5, 32, 3, 9, 6),
)
EXTRACTOR = GaugeFeatures(Scene(10, 32, (), torch.device("cpu"), GAUGES))


def draw_frame(bar_length, icon_count):
    frame = torch.zeros(10, 32, 3, dtype=torch.uint8)
    frame[1:3, 2:22] = torch.tensor([255, 128, 1])
    frame[1:3, 2 : 2 + bar_length, 2] = 0
    for index in range(icon_count):
        frame[5:8, 4 * index : 4 * index + 3, 2] = 255
    return frame


def compute_values(steps):
    """Each of `steps` lists the arguments of `draw_frame` for each environment."""
    state, values = torch.zeros(len(steps[0]), EXTRACTOR.state_size), []
    for step in steps:
        readings = EXTRACTOR.read_frames(torch.stack([draw_frame(*each) for each in step]), None)
        inputs = FeatureInput(None, None, readings=readings, state=state)
        state = EXTRACTOR.update_state(inputs)
        values.append(EXTRACTOR.forward(inputs._replace(state=state)))
    return torch.stack(values)


def test_a_bar_is_a_fraction_and_a_row_is_a_count_up_to_its_capacity():
    assert compute_values([[(5, 2), (20, 8), (0, 0)]]).tolist() == [[[0.25, 2], [1, 6], [0, 0]]]
    variables = [(each.name, each.full_scale, each.direction) for each in EXTRACTOR.variables]
    assert variables == [("gauge_fuel", 1, ""), ("gauge_lives", 6, "")]


@pytest.mark.parametrize("next_count", [0, 5])
def test_a_gauge_that_disappears_keeps_its_value_until_the_timeout(next_count):
    counts = [6, *[0] * BLINK_TIMEOUT_STEPS, next_count]
    values = compute_values([[(10, count)] for count in counts])
    assert values[:, 0, 1].tolist() == [6] * (BLINK_TIMEOUT_STEPS + 1) + [next_count]
