"""The built-in components."""

from pathlib import Path

import pluggy


@pluggy.HookimplMarker("insight_toolkit")
def insight_manifest() -> Path:
    package = Path(__file__).parent
    installed = package / "registry.yaml"
    # In an editable install the manifest is still at the root of the repository.
    return installed if installed.exists() else package.parents[1] / "registry.yaml"
