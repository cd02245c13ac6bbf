import numpy as np
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.validation import load_run_config


def test_a_written_card_reproduces_the_labels_and_is_not_overwritten(tiny_config, tmp_path):
    path = tmp_path / "card.yaml"
    first = runner.run_pipeline(load_run_config(tiny_config), tmp_path / "first", "label")
    arguments = ["card", "init", str(first.path), "--out", str(path)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    config = load_run_config(tiny_config | {"label": {"card": str(path)}})
    boxes = runner.run_pipeline(config, tmp_path / "second", "label").read_arrays("labels.npz")["boxes"]
    np.testing.assert_array_equal(boxes, first.read_arrays("labels.npz")["boxes"][:, :, :2])
    assert "File exists" in CliRunner().invoke(app, arguments).output
