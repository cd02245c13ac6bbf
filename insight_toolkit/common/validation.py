"""Validates data against a pydantic model, with one located message for each error."""

import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.yaml_io import Key, Locate, make_locator

MAX_ERROR_COUNT = 20


def validate_data[Model: BaseModel](model: type[Model], data: Any, source: str | Path | Locate) -> Model:
    """Return `data` as a `model`, or raise `UserError`. A `Path` as `source` adds line numbers."""
    try:
        return model.model_validate({} if data is None else data)
    except ValidationError as error:
        locate = source if callable(source) else make_locator(source)
        raise combine_errors(list(format_errors(model, error, locate))) from None


def combine_errors(lines: list[str]) -> UserError:
    hidden_count = len(lines) - MAX_ERROR_COUNT
    return UserError(
        "\n".join(lines[:MAX_ERROR_COUNT] + [f"... and {hidden_count} more."] * (hidden_count > 0))
    )


def format_errors(
    model: type[BaseModel], error: ValidationError, locate: Locate, prefix: Key = ()
) -> Iterator[str]:
    """Yield a located message for each error of a `model` that is nested at the key `prefix`."""
    details = error.errors(include_url=False)
    for detail in details:
        location = detail["loc"]
        if any(other["loc"][:-1] == location for other in details) and detail["type"] == "too_short":
            continue  # The list is short only because its invalid items were dropped.
        key = (*prefix, *location)
        yield f"{locate(key)}: {_format_error(model, detail, _format_key(key))}"


def _format_key(key: Key) -> str:
    return ".".join(map(str, key))


def _format_error(model: type[BaseModel], detail: ErrorDetails, key: str) -> str:
    error_type, value = detail["type"], detail["input"]
    if error_type == "extra_forbidden":
        return f"unknown key '{key}'.{_suggest_key(model, detail['loc'])}"
    if error_type == "missing":
        return f"'{key}' is missing."
    subject = f"'{key}'" if key else "the content"
    if error_type in ("model_type", "dict_type"):
        return f"{subject} should be a mapping, not {reprlib.repr(value)}."
    message = detail["msg"].removeprefix("Value error, ").rstrip(".").replace("valid tuple", "list")
    if not message.startswith("Input "):
        return f"{subject}: {message}."
    hint = ""
    if error_type == "literal_error" and isinstance(value, str):
        hint = format_suggestion(value, detail["ctx"]["expected"].split("'")[1::2])
    value_text = "these keys" if isinstance(value, Mapping) else reprlib.repr(value)
    return f"{subject} {message.removeprefix('Input ')}, not {value_text}.{hint}"


def _suggest_key(model: type[BaseModel], location: Key) -> str:
    """Suggest a key of the same section, or else one of that name in a section nested in it."""
    *parents, unknown_key = location
    for name in parents:
        field = model.model_fields.get(str(name))
        model = (field and _find_model(field.annotation)) or model
    nested_keys = [
        f"{name}.{unknown_key}"
        for name, field in model.model_fields.items()
        if (section := _find_model(field.annotation)) and unknown_key in section.model_fields
    ]
    if nested_keys:
        return f" Did you mean '{nested_keys[0]}'?"
    if suggestion := format_suggestion(str(unknown_key), model.model_fields):
        return suggestion
    if "options" in model.model_fields:
        return f" Did you mean '{_format_key((*parents, 'options', unknown_key))}'?"
    return f" Valid keys: {', '.join(model.model_fields) or 'none'}."


def _find_model(annotation: Any) -> type[BaseModel] | None:
    if inner := get_args(annotation):
        return next(filter(None, map(_find_model, inner)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
