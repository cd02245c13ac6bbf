"""The run directories that ship with the package."""

import re
from pathlib import Path

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs.artifacts import MARKER

ZOO = Path(__file__).parents[1] / "zoo"


def list_agents() -> list[str]:
    return sorted(marker.parent.name for marker in ZOO.glob(f"*/{MARKER}"))


def get_agent_path(name: str) -> Path:
    normalized = re.sub(r"^zoo:|[-_ ]", "", name.lower())
    if normalized not in list_agents():
        hint = format_suggestion(normalized, list_agents()) or f" It has: {', '.join(list_agents())}."
        raise UserError(f"The zoo has no agent named '{name.removeprefix('zoo:')}'.{hint}")
    return ZOO / normalized


def copy_agent(name: str, path: Path) -> None:
    source, target = FileStore(get_agent_path(name)), FileStore(path.expanduser())
    if target.list_names():
        raise UserError(f"{target.path} is not empty. Choose a new directory.")
    names = [str(file.relative_to(source.path)) for file in source.path.rglob("*") if file.is_file()]
    # The marker is copied last, so that an interrupted copy is not a run directory.
    for file in sorted(names, key=lambda file: file == MARKER):
        target.copy(file, source)
