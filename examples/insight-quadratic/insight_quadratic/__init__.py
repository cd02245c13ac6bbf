"""Locates the plugin's manifest. Every `insight` command may import this module, so avoid slow imports."""

from pathlib import Path

import pluggy


@pluggy.HookimplMarker("insight_toolkit")
def insight_manifest() -> Path:
    return Path(__file__).with_name("manifest.yaml")
