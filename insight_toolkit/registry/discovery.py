"""Reads the manifest of every installed plugin. A plugin's errors are returned as data, never raised."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pluggy

from insight_toolkit.common.errors import UserError
from insight_toolkit.registry.manifest import ManifestEntry, read_manifest

ENTRY_POINT_GROUP = "insight_toolkit"


class HookSpecs:
    @pluggy.HookspecMarker(ENTRY_POINT_GROUP)(firstresult=True)
    def insight_manifest(self) -> Path | None:
        """Return the path of the plugin's manifest."""


class Component(ManifestEntry):
    distribution: str


@dataclass(frozen=True)
class PluginFailure:
    distribution: str
    reason: str


@dataclass(frozen=True)
class ComponentIndex:
    components: tuple[Component, ...]
    failures: tuple[PluginFailure, ...]

    def find_components(self, kind: str, name: str) -> list[Component]:
        return [entry for entry in self.components if (entry.kind, entry.name) == (kind, name)]


@cache
def discover_components() -> ComponentIndex:
    """Return the components of all installed plugins, and the plugins that failed to load."""
    components: list[Component] = []
    failures: list[PluginFailure] = []
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        distribution = entry_point.dist.name if entry_point.dist else entry_point.name
        try:
            entries = read_manifest(_get_manifest_path(entry_point)).components
        except (Exception, SystemExit) as error:
            failures.append(PluginFailure(distribution, format_exception(error)))
        else:
            components += [Component(**dict(entry), distribution=distribution) for entry in entries]
    return ComponentIndex(tuple(components), tuple(failures))


def format_exception(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def _get_manifest_path(entry_point: EntryPoint) -> Path:
    # A manager for each plugin: a shared one stops at the first failure, and drops repeated names silently.
    manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
    manager.add_hookspecs(HookSpecs)
    manager.register(entry_point.load(), entry_point.name)
    manager.check_pending()
    path = manager.hook.insight_manifest()
    if path is None:
        raise UserError(f"{entry_point.value} has no insight_manifest hook that returns a path.")
    return Path(path)
