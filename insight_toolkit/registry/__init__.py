"""Discovers the installed components, and loads and instantiates them by name."""

from insight_toolkit.registry.components import (
    create_component,
    describe_missing_requirements,
    find_component,
    load_component,
)
from insight_toolkit.registry.discovery import Component, discover_components
from insight_toolkit.registry.manifest import API_VERSION, INTERFACES, KINDS

__all__ = [
    "API_VERSION",
    "INTERFACES",
    "KINDS",
    "Component",
    "create_component",
    "describe_missing_requirements",
    "discover_components",
    "find_component",
    "load_component",
]
