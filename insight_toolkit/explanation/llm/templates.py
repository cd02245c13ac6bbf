"""Prompt templates. They are filled by string substitution, so a template runs no code."""

import re
from pathlib import Path
from string import Template

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.files import FileStore
from insight_toolkit.config.metadata import GameMetadata
from insight_toolkit.explanation.analysis.sample import group_actions_by_control
from insight_toolkit.explanation.analysis.states import PolicyStates

BUILTIN_DIRECTORY = Path(__file__).parents[1] / "prompts"
FIELDS = {
    "grounding": ("game", "goal", "objects", "actions", "width", "height", "variables", "policy"),
    "lines": ("lines",),
    "actions": ("verified",),
    "interpretation": ("verified", "facts"),
    "decision": ("facts",),
    "correction": ("faults",),
}
MAX_VARIABLE_COUNT = 12
RECORDS_NOTE = (
    "\nIn `score(up)`, `move.blocked` is the variable blocked_up, and so on for each attribute and direction."
)


def load_prompts(directory: Path | None = None) -> dict[str, Template]:
    """Return each template by name, from `directory` if it has the file, or else the built-in one.

    Raises `UserError` if `directory` has none of the files, or if a template has an unknown field.
    """
    custom = FileStore(directory.expanduser() if directory else BUILTIN_DIRECTORY)
    filenames = {name: f"{name}.txt" for name in FIELDS}
    if not any(map(custom.has_file, filenames.values())):
        raise UserError(f"{custom.path} is not a directory with any of {', '.join(filenames.values())}.")
    prompts = {}
    for name, filename in filenames.items():
        store = custom if custom.has_file(filename) else FileStore(BUILTIN_DIRECTORY)
        prompts[name] = Template(store.read_text(filename))
        for field in prompts[name].get_identifiers():
            if field not in FIELDS[name]:
                hint = format_suggestion(field, FIELDS[name]) or f" It may use: {', '.join(FIELDS[name])}."
                raise UserError(f"{store.path / filename} has the unknown field ${field}.{hint}")
    return prompts


def render_grounding(
    template: Template, states: PolicyStates, env_info: EnvInfo, metadata: GameMetadata | None
) -> str:
    """Return the system prompt for concept grounding: the task, the coordinate system and the policy."""
    observed = {
        name: states.get_observed_values(name) for name in list(states.importances)[:MAX_VARIABLE_COUNT]
    }
    objects = {name: spec.description for name, spec in metadata.objects.items()} if metadata else {}
    classes = [variable.object_class for variable in states.variables.values() if variable.sources]
    actions = group_actions_by_control(
        [x for x in env_info.actions if x.name in states.policy.played_actions]
    )
    return template.safe_substitute(
        game=env_info.id,
        goal=metadata.goal if metadata and metadata.goal else "The goal is to score as much as possible.",
        objects=_format_bullets(objects or dict.fromkeys(classes, "")),
        actions=_format_bullets({action.name: action.description for action in actions}),
        width=env_info.width,
        height=env_info.height,
        variables="\n".join(
            f"- {name}: {states.variables[name].description} ({values.min():.3g} to {values.max():.3g})"
            for name, values in observed.items()
        )
        + RECORDS_NOTE * bool(states.record_classes),
        policy=_shorten_policy(states.policy.text),
    )


def _shorten_policy(text: str) -> str:
    """Omit blank lines, comment lines, left-out actions and the lines that only add up other logits."""
    pattern = re.compile(r"\s*(#.*)?|logit_\w+ = (None|logit_\w+( \+ logit_\w+)+)")
    return "\n".join(line for line in text.splitlines() if not pattern.fullmatch(line))


def _format_bullets(descriptions: dict[str, str]) -> str:
    return "\n".join(f"- {name} {text and f'({text})'}" for name, text in descriptions.items())
