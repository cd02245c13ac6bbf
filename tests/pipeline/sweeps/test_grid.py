import pytest

from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline.sweeps.grid import read_grid


@pytest.fixture
def parse_grid(tmp_path):
    def parse(text):
        (tmp_path / "s.yaml").write_text(text)
        return read_grid(tmp_path / "s.yaml")

    return parse


def test_grid_is_the_product_of_games_seeds_and_settings(parse_grid):
    cells = parse_grid(
        "games: [pong, Breakout]\nseeds: [3, 4]\nconfig: {steps: 1e5}\n"
        "settings:\n  tracker.options.patience: [1, 2]\n  train: {horizon: [8, 16]}\n"
    ).cells
    runs = {
        (run.env, run.seed, run.steps, run.tracker.options["patience"], run.train.horizon)
        for cell in cells
        for run in cell.configs
    }
    assert len(runs) == 16
    assert ("ALE/Breakout-v5", 4, 100_000, 1, 16) in runs
    assert cells[1].settings == {"tracker.options.patience": "1", "train.horizon": "16"}


def test_by_game_overrides_the_shared_config(parse_grid):
    text = "games: [pong, qbert]\nconfig: {steps: 1e5, train: {life: 2}}\nby_game:\n  qbert: {steps: 3e5}\n"
    runs = [cell.configs[0] for cell in parse_grid(text).cells]
    assert [(run.steps, run.train.life) for run in runs] == [(100_000, 2), (300_000, 2)]


def test_duplicate_games_and_seeds_are_dropped(parse_grid):
    [cell] = parse_grid("games: [pong, ALE/Pong-v5]\nseeds: [1, 1]\nsettings:\n").cells
    assert [run.seed for run in cell.configs] == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("games: pong\nseed: 1", "line 2: unknown key 'seed'. Did you mean 'seeds'?"),
        ("games:\n- pong\n- brakeout", "line 3: There is no game 'brakeout'"),
        ("games: []", "line 1: 'games'"),
        ("games: pong\nconfig:\n  stpes: 1", "line 3: unknown key 'stpes'"),
        ("games: pong\nsettings:\n  train.horizon:\n  - 8\n  - 0", "line 5: 'train.horizon' should be"),
        ("games: pong\nsettings:\n  steps: 5", "line 3: 'steps' should be a list"),
        ("games: pong\nsettings:\n  seed: [1]", "line 3: a sweep takes 'seed' from 'seeds'"),
        ("games: pong\nby_game:\n  pnog: {}", "line 3: 'pnog' is not among the sweep's games. Did you"),
        ("games: pong\nby_game:\n  pong:\n    stpes: 1", "line 4: unknown key 'stpes'"),
        ("games: pong\nby_game:\n  pong:\n    seed: 1", "line 4: a sweep takes 'seed' from 'seeds'"),
        ("games: pong\nconfig: {device: cuda}", "gpus: 1"),
        ("games: pong\nsettings:\n" + "".join(f"  k{n}: [1, 2, 3]\n" for n in range(60)), "limit of 5,000"),
    ],
)
def test_an_invalid_config_is_rejected_with_its_line(parse_grid, text, message):
    with pytest.raises(UserError) as error_info:
        parse_grid(text)
    assert message in str(error_info.value)
