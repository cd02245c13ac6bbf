"""Reads a sweep file, and validates the config of every run in it."""

import itertools
import json
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.options import Options
from insight_toolkit.common.validation import validate_data
from insight_toolkit.common.yaml_io import Key, Locate, make_locator, read_yaml
from insight_toolkit.config import RunConfig
from insight_toolkit.config.layers import Layer, make_setting_layer, merge_layers
from insight_toolkit.config.schema import Seed, flatten
from insight_toolkit.pipeline.teachers import check_run
from insight_toolkit.pipeline.validation import load_run_config

MAX_RUNS = 5000

type OneOrMore[Item] = Annotated[
    tuple[Item, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
type Section[Item] = Annotated[dict[str, Item], BeforeValidator(lambda value: {} if value is None else value)]


class Resources(Options):
    """The CPU cores and GPUs that each run requests."""

    cpus: int = Field(2, ge=1)
    gpus: float = Field(0, ge=0, le=1)
    """With 0.5, two runs share a GPU."""


class SweepFile(Options):
    """The schema of a sweep file."""

    games: OneOrMore[str]
    seeds: OneOrMore[Seed] = (0, 1, 2)
    config: Section[Any] = Field(default_factory=dict)
    """The settings that all runs share, as in a config file."""
    by_game: Section[Section[Any]] = Field(default_factory=dict)
    """For some of `games`, overrides of `config`."""
    settings: Section[Any] = Field(default_factory=dict)
    """For each dotted key, the values to try. Every combination runs."""
    resources: Resources = Resources()


@dataclass(frozen=True)
class Cell:
    """A game under one combination of settings: a row of the results."""

    env: str
    settings: dict[str, str]
    """The value of each swept key, as text."""
    configs: tuple[RunConfig, ...]
    """One for each seed."""
    explicit_keys: frozenset[str]
    """The dotted keys that the sweep file sets for these runs."""


@dataclass(frozen=True)
class Grid:
    cells: tuple[Cell, ...]
    resources: Resources


def read_grid(path: Path) -> Grid:
    """Return the configs of the sweep file `path`. Raises `UserError`, with the line, if it is invalid."""
    sweep, locate = validate_data(SweepFile, read_yaml(path), path), make_locator(path)
    _validate_sections(sweep, locate)
    axes = _read_axes(sweep, locate)
    run_count = len(sweep.games) * len(sweep.seeds) * math.prod(map(len, axes.values()))
    if run_count > MAX_RUNS:
        raise UserError(f"{path} defines {run_count:,} runs, more than the limit of {MAX_RUNS:,}.")
    shared_layer = Layer(sweep.config, partial(_locate_in_section, locate, ("config",)))
    cells: dict[str, Cell] = {}
    for index, game in enumerate(sweep.games):
        env_layer = make_setting_layer("env", game, locate(("games", index)))
        game_layer = Layer(
            sweep.by_game.get(game, {}), partial(_locate_in_section, locate, ("by_game", game))
        )
        for combination in itertools.product(*axes.values()):
            selected = dict(zip(axes, combination, strict=True))
            # A component is named before its options are set, whatever their order in the file.
            layers = [selected[key][1] for key in sorted(axes, key=lambda key: key.count("."))]
            config = load_run_config(env_layer, overrides=[shared_layer, game_layer, *layers])
            check_run(config)
            if config.device == "cuda" and not sweep.resources.gpus:
                raise UserError(
                    f"{path} sets `device: cuda` but requests no GPU. Add `resources: {{gpus: 1}}`."
                )
            configs = tuple(config.model_copy(update={"seed": seed}) for seed in dict.fromkeys(sweep.seeds))
            labels = {key: label for key, (label, _) in selected.items()}
            explicit_keys = frozenset(flatten(merge_layers([shared_layer, game_layer, *layers])))
            cells.setdefault(config.model_dump_json(), Cell(config.env, labels, configs, explicit_keys))
    return Grid(tuple(cells.values()), sweep.resources)


def _validate_sections(sweep: SweepFile, locate: Locate) -> None:
    sections: dict[Key, dict[str, Any]] = {("config",): sweep.config, ("settings",): sweep.settings}
    for game, config in sweep.by_game.items():
        if game not in sweep.games:
            hint = format_suggestion(game, sweep.games)
            raise UserError(f"{locate(('by_game', game))}: '{game}' is not among the sweep's games.{hint}")
        sections["by_game", game] = config
    for section, (key, top_level_key) in itertools.product(sections, (("env", "games"), ("seed", "seeds"))):
        if key in sections[section]:
            raise UserError(
                f"{locate((*section, key))}: a sweep takes '{key}' from '{top_level_key}', at the top."
            )


def _locate_in_section(locate: Locate, section: Key, key: Key) -> str:
    return locate((*section, *key))


def _read_axes(sweep: SweepFile, locate: Locate) -> dict[str, list[tuple[str, Layer]]]:
    """Return, for each swept key, each value's label and the layer that sets it."""
    axes = {}
    for key, values in flatten(sweep.settings).items():
        key_path = (key,) if key in sweep.settings else key.split(".")
        if not isinstance(values, list) or not values:
            raise UserError(
                f"{locate(('settings', *key_path))}: '{key}' should be a list of the values to try. "
                "A value that all runs share belongs under 'config'."
            )
        axes[key] = [
            (_format_label(value), make_setting_layer(key, value, locate(("settings", *key_path, index))))
            for index, value in enumerate(values)
        ]
    return axes


def _format_label(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)
