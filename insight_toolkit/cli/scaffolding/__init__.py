"""Writes a new plugin package, with a small working component or game to start from."""

import keyword
import re
from importlib.metadata import version
from pathlib import Path

import jinja2

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.files import FileStore
from insight_toolkit.registry.manifest import NAME_PATTERN

PACKAGE_DIRECTORY = Path(__file__).parent
OUTPUT_PATHS = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hook.py": "{package}/__init__.py",
    "manifest.yaml": "{package}/manifest.yaml",
}
GAME = "game"
KINDS = (*registry.KINDS, GAME)
"""A game is not a component: its plugin registers a Gymnasium id."""


def write_plugin(kind: str, name: str, output_directory: Path | None = None) -> Path:
    """Write the package to `output_directory`, by default insight-NAME, and return its path.

    Raises `UserError` for an unknown `kind`, an invalid or taken `name`, or a directory that is not empty.
    """
    if kind not in KINDS:
        hint = format_suggestion(kind, KINDS) or f" The kinds: {', '.join(KINDS)}."
        raise UserError(f"There is no kind of component named '{kind}'.{hint}")
    name = name.replace("-", "_")
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError(
            f"'{name}' cannot name a component. Use up to 40 lowercase letters, digits and underscores, "
            "starting with a letter."
        )
    if existing := registry.discover_components().find_components(kind, name):
        raise UserError(f"{existing[0].distribution} already has a {kind} named '{name}'.")
    package, target = f"insight_{name}", name.title().replace("_", "")
    if package in ("insight_toolkit", "insight_plugins") or name in ("null", "true", "false"):
        raise UserError(f"The name '{name}' is reserved.")
    if keyword.iskeyword(target) or target in ("Field", "Tensor", "Sequence", "F", "Options"):
        target += registry.INTERFACES.get(kind, "Game")
    if kind == GAME:
        _require_unused_env_id(f"{target}-v0")
    distribution = package.replace("_", "-")
    files = FileStore(output_directory or Path(distribution))
    if files.list_names():
        raise UserError(f"{files.path} is not empty. Choose another directory with --out.")

    loader = jinja2.FileSystemLoader(PACKAGE_DIRECTORY / "templates")
    templates = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True
    )
    fields = {"kind": kind, "name": name, "package": package, "distribution": distribution, "target": target}
    fields |= {"api": str(registry.API_VERSION), "toolkit": version("insight-toolkit")}
    test_name = "test_game.py" if kind == GAME else "test_conformance.py"
    for template, path in (OUTPUT_PATHS | {test_name: f"tests/{test_name}"}).items():
        files.write_text(path.format_map(fields), templates.get_template(f"{template}.jinja").render(fields))
    source = (PACKAGE_DIRECTORY / "components" / f"{kind}.py").read_text(encoding="utf-8")
    files.write_text(f"{package}/{kind}.py", source.replace("Template", target))
    return files.path


def _require_unused_env_id(env_id: str) -> None:
    import gymnasium as gym

    from insight_toolkit.envs import factory  # noqa: F401 (it registers the Atari games)

    if any(spec.name == env_id.removesuffix("-v0") and not spec.namespace for spec in gym.registry.values()):
        raise UserError(f"There already is an environment named '{env_id}', or another version of it.")
