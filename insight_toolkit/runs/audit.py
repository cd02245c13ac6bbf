"""The files that `insight audit` writes, and the schema of audit.json."""

from typing import Literal, Self

from pydantic import BaseModel

from insight_toolkit.common.files import FileStore
from insight_toolkit.common.text import format_score
from insight_toolkit.runs.artifacts import Score, read_model
from insight_toolkit.runs.policy_edits import strip_formatting

AUDIT = "audit.json"
LOSS_IMAGE = "audit-losses.png"

InterventionKind = Literal[
    "hide", "freeze", "freeze_variable", "remove_line", "noise", "dropout", "delay", "mode", "difficulty"
]
LossCause = Literal["lost life", "negative reward", "termination"]


class Effect(BaseModel):
    """The `returns` under one intervention, and their mean paired `difference` from the baseline's."""

    kind: InterventionKind
    target: str
    """The object class, variable, line name or number that `kind` applies to."""
    description: str
    """A phrase such as "hiding ball"."""
    line_number: int | None = None
    mean: float
    returns: list[float]
    difference: float
    interval: tuple[float, float]
    is_significant: bool
    """By a paired t-test, with the false discovery rate over all effects of the audit held at 5%."""

    def format_difference(self) -> str:
        return format_score(self.difference, self.interval)


class Snapshot(BaseModel):
    """A state `steps_before` a loss, and the `action` that was selected in it."""

    steps_before: int
    action: str
    distances: dict[str, float]
    """By visible object class, the distance in pixels from the player to its nearest instance."""


class Loss(BaseModel):
    episode: int
    step: int
    cause: LossCause
    snapshots: list[Snapshot]


class Audit(BaseModel):
    """The content of audit.json."""

    policy: str
    seed: int
    max_episode_steps: int
    baseline: Score
    unread_classes: list[str]
    """The object classes that no variable of the policy is computed from."""
    effects: list[Effect]
    losses: list[Loss]
    findings: list[str]
    """Sentences that summarize the other fields."""

    @classmethod
    def read(cls, files: FileStore) -> Self | None:
        """Return the stored audit, if there is one. Raises `UserError` if it is invalid."""
        return read_model(files, AUDIT, cls) if files.has_file(AUDIT) else None

    def write(self, files: FileStore) -> None:
        files.write_json(AUDIT, self.model_dump(mode="json", exclude_none=True))

    def is_of(self, policy_text: str) -> bool:
        """Return whether this is the audit of `policy_text`, ignoring comments and whitespace."""
        return strip_formatting(self.policy) == strip_formatting(policy_text)
