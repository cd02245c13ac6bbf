"""Resolves a component's name to its class, and instantiates it."""

import importlib
import pkgutil
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.options import Options
from insight_toolkit.common.validation import validate_data
from insight_toolkit.registry.discovery import Component, discover_components, format_exception
from insight_toolkit.registry.manifest import INTERFACES


def find_component(kind: str, name: str) -> Component:
    """Return the manifest entry of `name`, importing nothing. Raises `UserError` unless there is one."""
    installed = discover_components()
    matches = installed.find_components(kind, name)
    if len(matches) > 1:
        distributions = " and ".join(sorted(match.distribution for match in matches))
        raise UserError(
            f"The {kind} '{name}' is defined by {distributions}. Uninstall or rename one of them."
        )
    if not matches:
        names = sorted({entry.name for entry in installed.components if entry.kind == kind})
        hint = format_suggestion(name, names) or f" Installed: {', '.join(names) or 'none'}."
        if broken := ", ".join(failure.distribution for failure in installed.failures):
            hint += f" These plugins failed to load (see `insight plugins list`): {broken}."
        raise UserError(f"There is no {kind} named '{name}'.{hint}")
    return matches[0]


def describe_missing_requirements(component: Component) -> str:
    """Describe what to install before `component` can be used, or return "" when nothing is missing."""
    missing = ", ".join(module for module in component.requires if not find_spec(module))
    if missing and component.extra:
        return f"needs {missing}: install {component.distribution} with its [{component.extra}] extra"
    return missing and f"needs {missing}, which is not installed"


def load_component(kind: str, name: str) -> Any:
    """Import the class of `name`. Raises `UserError` unless it implements the interface of `kind`."""
    component = find_component(kind, name)
    if missing := describe_missing_requirements(component):
        raise UserError(f"The {kind} '{name}' {missing}.")
    subject = f"The {kind} '{name}' of {component.distribution}"
    try:
        target = pkgutil.resolve_name(component.target)
    except (Exception, SystemExit) as error:
        raise UserError(f"{subject} failed to load: {format_exception(error)}") from error
    interface = getattr(importlib.import_module("insight_toolkit.api"), INTERFACES[kind])
    if not _is_subclass(target, interface):
        raise UserError(f"{subject} does not derive from insight_toolkit.api.{interface.__name__}.")
    if not _is_subclass(target.Options, Options):
        raise UserError(f"{subject} has Options that do not derive from insight_toolkit.api.Options.")
    if target.__abstractmethods__:
        raise UserError(f"{subject} does not define {', '.join(sorted(target.__abstractmethods__))}.")
    return target


def create_component(kind: str, name: str, options: Mapping[str, Any], *arguments: object) -> Any:
    """Instantiate `name` with `options` and the run-time `arguments` that its interface declares."""
    target = load_component(kind, name)
    return target(validate_data(target.Options, options, f"The {kind} '{name}'"), *arguments)


def _is_subclass(target: object, base: type) -> bool:
    return isinstance(target, type) and issubclass(target, base)
