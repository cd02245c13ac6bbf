"""Puts a plugin on the import path with the metadata that pip would write."""

import sys
from contextlib import contextmanager

from insight_toolkit import registry

HOOK = """
from pathlib import Path
import pluggy

@pluggy.HookimplMarker("insight_toolkit")
def insight_manifest():
    return Path(__file__).with_name("manifest.yaml")
"""


def write_metadata(site, distribution, module):
    metadata = site / f"{distribution.replace('-', '_')}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[insight_toolkit]\nplugin = {module}\n")


def write_plugin(site, distribution, manifest="api: 1\ncomponents: []", hook=HOOK, parts=""):
    package = site / distribution.replace("-", "_")
    write_metadata(site, distribution, package.name)
    package.mkdir()
    (package / "__init__.py").write_text(hook)
    (package / "manifest.yaml").write_text(manifest)
    (package / "parts.py").write_text(parts)


def manifest(kind, name, target, **fields):
    entry = {"kind": kind, "name": name, "target": target, "summary": "For a test", **fields}
    return f"api: 1\ncomponents:\n  - {entry}\n"


@contextmanager
def installed(site):
    sys.path.insert(0, str(site))
    registry.discover_components.cache_clear()
    try:
        yield
    finally:
        sys.path.remove(str(site))
        registry.discover_components.cache_clear()
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(site)):
                del sys.modules[name]
