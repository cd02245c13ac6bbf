"""A config is a stack of layers: the recipe, the user's file, then each setting from the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.options import Options
from insight_toolkit.common.yaml_io import MAX_DEPTH, Key, Locate, make_locator, parse_yaml, read_yaml
from insight_toolkit.config.schema import RunConfig
from insight_toolkit.registry import KINDS

RECIPES = Path(__file__).parents[1] / "recipes"
DEFAULT_RECIPE = "fast"
SECTIONS = [key for key, field in RunConfig.model_fields.items() if isinstance(field.default, Options)]


@dataclass(frozen=True)
class Layer:
    """Partial config `data`, and the function that gives the source location of its keys."""

    data: Mapping[str, Any]
    locate: Locate


def list_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def read_recipe_layer(name: object, location: str) -> Layer:
    names = list_recipes()
    if name not in names:
        hint = format_suggestion(str(name), names) or f" Recipes: {', '.join(names)}."
        raise UserError(f"{location}: There is no recipe named '{name}'.{hint}")
    return read_file_layer(RECIPES / f"{name}.yaml")


def read_file_layer(path: Path) -> Layer:
    data = read_yaml(path)
    if not isinstance(data, dict):
        raise UserError(f"{path} should contain a mapping, such as `env: pong`.")
    return Layer(data, make_locator(path))


def make_setting_layer(key: str, value: Any, location: str) -> Layer:
    """Return a layer that sets one dotted `key`."""
    names = key.split(".")
    if not all(names) or len(names) > MAX_DEPTH:
        raise UserError(f"{location}: '{key}' is not a key. Write it like train.horizon.")
    for name in reversed(names):
        value = {name: value}
    return Layer(value, make_locator(location))


def make_override_layer(override: str) -> Layer:
    location = f"--set {override:.100}"
    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"{location}: write KEY=VALUE, as in --set train.horizon=128.")
    return make_setting_layer(key.strip(), parse_yaml(value, location), location)


def merge_layers(layers: Sequence[Layer]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.data.items():
            if key in KINDS:
                default = RunConfig.model_fields[key].default
                merged[key] = _merge_component(merged.get(key, default and default.model_dump()), value)
            else:
                merged[key] = merge_values(merged.get(key, {} if key in SECTIONS else None), value)
    return merged


def make_layer_locator(layers: Sequence[Layer]) -> Locate:
    """Locate a key in the last of the `layers` that contain its longest prefix."""

    def locate(key: Key) -> str:
        return max(reversed(layers), key=lambda layer: _get_prefix_length(layer.data, key)).locate(key)

    return locate


def _get_prefix_length(data: Any, key: Key) -> int:
    for depth, name in enumerate(key):
        if not isinstance(data, Mapping):
            return len(key) if isinstance(name, int) or name == "name" else depth
        if name not in data:
            return depth
        data = data[name]
    return len(key)


def merge_values(old: Any, new: Any) -> Any:
    """Return `new` merged into `old`: mappings recursively, and any other value by replacement."""
    if isinstance(old, Mapping) and new is None:
        return old  # A section whose lines are all commented out changes nothing.
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: merge_values(old.get(key), value) for key, value in new.items()}}
    return new


def _merge_component(old: Any, new: Any) -> Any:
    """Options belong to their component, so selecting another component discards them."""
    if isinstance(new, str):
        new = {"name": new}
    if not isinstance(new, Mapping):
        return new
    name = old.get("name") if isinstance(old, Mapping) else None
    if not isinstance(old, Mapping) or (name is not None and new.get("name", name) != name):
        old = {"options": {}}
    return merge_values(old, new)
