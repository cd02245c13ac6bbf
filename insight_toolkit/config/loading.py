"""Merges the layers of a config and validates the result, reporting all errors at once."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.validation import combine_errors, format_errors
from insight_toolkit.common.yaml_io import Locate, make_locator
from insight_toolkit.config.layers import (
    DEFAULT_RECIPE,
    Layer,
    make_layer_locator,
    merge_layers,
    read_file_layer,
    read_recipe_layer,
)
from insight_toolkit.config.metadata import load_metadata
from insight_toolkit.config.schema import ComponentConfig, RunConfig

Source = str | Path | Mapping[str, Any] | Layer


def load_config(
    layers: Sequence[Layer], recipe: str | None = None, resolve_env: Callable[[str], str] = str
) -> tuple[RunConfig, Locate]:
    """Merge `layers` over `recipe`, fill in every component option, and validate the result.

    Returns the config, with its `env` passed through `resolve_env`, and the function that locates its keys.
    Raises `UserError` with one line for each error.
    """
    location = make_layer_locator(layers)(("recipe",)) if recipe is None else "--recipe"
    base = read_recipe_layer(
        merge_layers(layers).get("recipe", DEFAULT_RECIPE) if recipe is None else recipe, location
    )
    data = merge_layers([base, *layers])
    data.pop("recipe", None)
    if "env" not in data:
        raise UserError(f"{layers[0].locate(())}: 'env' is missing. Name the game, as in `env: pong`.")
    locate = make_layer_locator([base, *layers])
    return _validate_config(data, locate, resolve_env), locate


def make_source_layer(source: Source) -> Layer:
    """Return the layer for `source`: a mapping, the path of a config file, or an environment name."""
    if isinstance(source, Layer):
        return source
    if isinstance(source, Mapping):
        return Layer(source, make_locator("The config"))
    path = Path(source)
    if isinstance(source, Path) or path.suffix.lower() in (".yaml", ".yml", ".json"):
        return read_file_layer(path)
    with suppress(OSError):
        if path.suffix and path.is_file():
            return read_file_layer(path)
        if (path / "config.yaml").is_file() and len(path.parts) > 1:
            raise UserError(
                f"{path} is a run directory. To continue it: insight run {path / 'config.yaml'} --out {path}"
            )
    return Layer({"env": source}, make_locator("The game"))


def _validate_config(data: dict[str, Any], locate: Locate, resolve_env: Callable[[str], str]) -> RunConfig:
    errors: list[str] = []
    filled: dict[str, Any] = {}
    if isinstance(data["env"], str):
        try:
            filled["env"] = resolve_env(data["env"])
        except UserError as error:
            errors.append(f"{locate(('env',))}: {error}".removeprefix("The game: "))
    for kind in registry.KINDS:
        value = data.get(kind, RunConfig.model_fields[kind].default)
        with suppress(ValidationError):  # The whole model reports a malformed component below.
            filled[kind] = _fill_options(kind, ComponentConfig.model_validate(value), locate, errors)
    try:
        config = RunConfig.model_validate(data | filled)
    except ValidationError as error:
        raise combine_errors([*format_errors(RunConfig, error, locate), *errors]) from None
    try:
        load_metadata(config.env, config.label.card)
    except UserError as error:
        errors.append(f"{locate(('label', 'card'))}: {error}")
    for extra in ("tensorboard", "wandb"):
        # W&B writes to ./wandb, which Python finds as a namespace package: one without an origin.
        if getattr(config, extra) and not getattr(importlib.util.find_spec(extra), "origin", None):
            errors.append(f"{locate((extra,))}: install insight-toolkit with its [{extra}] extra.")
    if errors:
        raise combine_errors(errors)
    return config


def _fill_options(
    kind: str, component: ComponentConfig, locate: Locate, errors: list[str]
) -> ComponentConfig:
    """Return `component` with all of its options filled in, appending any errors to `errors`."""
    try:
        model = registry.load_component(kind, component.name).Options
        options = model.model_validate(component.options).model_dump(mode="json")
    except UserError as error:
        errors.append(f"{locate((kind, 'name'))}: {error}")
    except ValidationError as error:
        errors.extend(format_errors(model, error, locate, (kind, "options")))
    else:
        return ComponentConfig(name=component.name, options=options)
    return component
