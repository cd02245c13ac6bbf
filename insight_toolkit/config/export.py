"""Exports a config as commented YAML, and its schema as JSON Schema."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.yaml_io import dump_yaml
from insight_toolkit.config.layers import list_recipes
from insight_toolkit.config.schema import ComponentConfig, RunConfig


def format_commented_yaml(config: RunConfig) -> str:
    """Return `config` as YAML, with the description of each key as a comment above it."""
    return "".join(_iter_lines(config))


def _iter_lines(settings: BaseModel) -> Iterator[str]:
    values = settings.model_dump(mode="json")
    for key, field in type(settings).model_fields.items():
        yield from (f"# {line}\n" for line in textwrap.wrap(field.description or "", 100))
        section, heading, indent = getattr(settings, key), f"{key}:\n", "  "
        if isinstance(section, ComponentConfig) and section.options:
            heading, indent = f"{key}:\n  {dump_yaml({'name': section.name})}  options:\n", "    "
            section = registry.load_component(key, section.name).Options.model_validate(section.options)
        if isinstance(section, ComponentConfig):
            yield dump_yaml({key: section.name})
        elif isinstance(section, BaseModel) and values[key]:
            yield heading + textwrap.indent("".join(_iter_lines(section)), indent)
        else:
            yield dump_yaml({key: values[key]})


def build_json_schema() -> dict[str, Any]:
    """Return the schema of a config file, with the options of every component that loads here."""
    options: dict[tuple[str, str], Any] = {}
    for component in registry.discover_components().components:
        with suppress(UserError):
            key = component.kind, component.name
            options[key] = registry.load_component(*key).Options
    models = dict.fromkeys([RunConfig, *options.values()])
    references, definitions = models_json_schema([(model, "validation") for model in models])
    schema = definitions["$defs"].pop("RunConfig") | definitions
    schema["properties"]["recipe"] = {"enum": list_recipes(), "description": "The settings to start from."}
    for kind in registry.KINDS:
        field = RunConfig.model_fields[kind]
        names = [name for component_kind, name in options if component_kind == kind]
        alternatives: list[dict[str, Any]] = [{"enum": names + [None] * (field.default is None)}]
        for name in names:
            properties = {"name": {"const": name}, "options": references[options[kind, name], "validation"]}
            alternatives.append({"type": "object", "properties": properties, "additionalProperties": False})
        schema["properties"][kind] = {"description": field.description, "anyOf": alternatives}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
