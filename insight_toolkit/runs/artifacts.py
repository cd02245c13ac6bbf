"""The name of every file in a run directory, and the schemas of its JSON files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count, filterfalse
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.common.text import format_score
from insight_toolkit.common.validation import validate_data

if TYPE_CHECKING:
    from insight_toolkit.api import Kind
    from insight_toolkit.api.perception import Gauge
    from insight_toolkit.policy import Policy

MARKER = "run.json"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
TENSORBOARD = "tensorboard"
STAGE_RECORDS = "stamps"
BACKUPS = "backups"
ORIGINAL_CONFIG = f"{BACKUPS}/config-before-upgrade.yaml"
ENV_INFO = "game.json"
RECORDING = "recording.npz"
LABELS = "labels.npz"
SAMPLES = "samples.npz"
CATALOG = "catalogue.json"
CONTACT_SHEET = "contact_sheet.png"
PRETRAINED = "pretrained.safetensors"
BACKBONE = "backbone.safetensors"
FEATURES = "features.safetensors"
ALGORITHM = "algorithm.safetensors"
SYMBOLIC = "symbolic.safetensors"
OBJECT_CLASSES = "kinds.json"
GAUGES = "gauges.json"
LABELER_STATE = "labeller-after-training.json"
REWARD_STATE = "rewards.json"
DEMONSTRATIONS = "teacher.npz"
POLICY = "policy.txt"
POLICY_INDEX = "ladder.json"
POLICIES = "ladder"
EVALUATION = "evaluation.json"
CARD = "card.json"
EXPLANATION = "explanation.md"
NARRATION = "narration.json"
REPLIES = "replies"
REPORT = "report.html"
VIDEO = "play.gif"

MAX_SLOTS = 4096


def get_checkpoint_names(stage: str) -> list[str]:
    return [f"{stage}-checkpoint-{index}.safetensors" for index in (0, 1)]


def get_stage_record_name(stage: str) -> str:
    return f"{STAGE_RECORDS}/{stage}.json"


def get_policy_name(size: int) -> str:
    return f"{POLICIES}/{size}.txt"


def read_model[Model: BaseModel](files: FileStore, name: str, model: type[Model]) -> Model:
    """Return the JSON file `name` as a `model`. Raises `UserError` if it is missing or invalid."""
    return validate_data(model, files.read_json(name), files.path / name)


class InputHash(BaseModel):
    sha256: str
    stat: str | None = None
    """For files outside the run directory, a hash of their sizes and modification times."""


class StageRecord(BaseModel):
    """What a stage writes to `STAGE_RECORDS` when it starts and when it finishes."""

    format: int | None = Field(None, ge=1)
    """The run format of `settings`. Records of formats 1 and 2 have none."""
    seconds: float = 0
    """The duration of the last attempt."""
    continued_from: int | None = None
    """The `steps` of the finished run that this one continues."""
    policy: str | None = None
    """In formats 1 and 2, the SHA-256 of the policy.txt that the stage described."""
    inputs: dict[str, InputHash] = Field(default_factory=dict)
    settings: dict[str, Any]


def read_object_classes(files: FileStore) -> tuple["Kind", ...]:
    from insight_toolkit.api import Kind

    try:
        kinds = TypeAdapter(tuple[Kind, ...]).validate_python(files.read_json(OBJECT_CLASSES))
    except ValidationError as error:
        raise UserError(f"{files.path / OBJECT_CLASSES} is damaged: {error.errors()[0]['msg']}.") from error
    capacities = [kind.capacity for kind in kinds]
    if min(capacities, default=0) < 1 or sum(capacities) > MAX_SLOTS:
        raise UserError(
            f"{files.path / OBJECT_CLASSES} is damaged: it must describe 1 to {MAX_SLOTS} objects."
        )
    return kinds


def write_object_classes(files: FileStore, kinds: Sequence["Kind"]) -> None:
    files.write_json(OBJECT_CLASSES, [asdict(kind) for kind in kinds])


def read_gauges(files: FileStore) -> tuple["Gauge", ...]:
    """Return the stored gauges, or none if the run has no such file. Raises `UserError` if it is invalid."""
    from insight_toolkit.api.perception import MAX_GAUGE_COUNT, Gauge
    from insight_toolkit.api.spaces import EnvInfo

    if not files.has_file(GAUGES):
        return ()
    prefix = f"{files.path / GAUGES} is damaged"
    try:
        gauges = TypeAdapter(tuple[Gauge, ...]).validate_python(files.read_json(GAUGES))
    except ValidationError as error:
        raise UserError(f"{prefix}: {error.errors()[0]['msg']}.") from error
    if len({gauge.name for gauge in gauges}) < len(gauges) or len(gauges) > MAX_GAUGE_COUNT:
        raise UserError(f"{prefix}: it must describe at most {MAX_GAUGE_COUNT} gauges, with distinct names.")
    env_info = read_model(files, ENV_INFO, EnvInfo)
    for index, gauge in enumerate(gauges):
        area = gauge.width * gauge.height
        checks = {
            "name": re.fullmatch(r"[a-z][a-z0-9_]{0,39}", gauge.name),
            "color": re.fullmatch(r"#[0-9a-fA-F]{6}", gauge.color),
            "left or width": 0 <= gauge.left < gauge.left + gauge.width <= env_info.width,
            "top or height": 0 <= gauge.top < gauge.top + gauge.height <= env_info.height,
            "unit_pixels": 1 <= gauge.unit_pixels <= area,
            "capacity": 1 <= gauge.capacity <= area,
        }
        for field_name, is_valid in checks.items():
            if not is_valid:
                raise UserError(f"{prefix}: the gauge at index {index} has an invalid {field_name}.")
    return gauges


def write_gauges(files: FileStore, gauges: Sequence["Gauge"]) -> None:
    files.write_json(GAUGES, [asdict(gauge) for gauge in gauges])


def _read_scores[Model: BaseModel](files: FileStore, name: str, model: type[Model]) -> Model:
    from insight_toolkit.runs.migrations import migrate_evaluation, migrate_policy_index

    migrate = migrate_evaluation if name == EVALUATION else migrate_policy_index
    data, env_info = files.read_json(name), files.read_json(ENV_INFO)
    with files.guard_read(name):
        data = migrate(data, env_info["id"].startswith("ALE/"))
    return validate_data(model, data, files.path / name)


class Score(BaseModel):
    """The unclipped `returns` of episodes, and the 95% bootstrap `interval` of their mean."""

    mean: float
    std: float
    interval: tuple[float, float]
    returns: list[float] = Field(min_length=1)
    sticky_probability: float
    action: str | None = None
    """The action of a constant policy."""

    def __str__(self) -> str:
        return format_score(self.mean, self.interval if len(self.returns) > 1 else None)


class TeacherComparison(Score):
    """The teacher's score on the policy's seeds, and how closely the policy follows it in those episodes."""

    agreement: float
    """The fraction of equal actions. For continuous ones, 1 minus the mean difference over their range."""
    is_continuous: bool = False

    def describe(self) -> str:
        if self.is_continuous:
            agreement = f"the policy's actions differ from its own by {1 - self.agreement:.1%} of their range"
        else:
            agreement = f"the policy selects its action in {self.agreement:.0%} of the states"
        return f"The teacher scores {self} on the same seeds. In its episodes, {agreement}."


class Evaluation(Score):
    """The content of evaluation.json. Its own score is the default one, with sticky actions on Atari."""

    terms: int
    policy: str
    sticky: Score
    deterministic: Score | None = None
    """On Atari, the paper's protocol: no sticky actions, and one episode for each distinct start."""
    has_repeated_starts: bool = False
    """Whether `deterministic` is from run format 1 or 2, which played the same starts several times."""
    neural: Score | None = None
    teacher: TeacherComparison | None = None
    constant: Score
    random: Score | None = None
    perception: dict[str, float]
    observation: str = "pixels"
    """What the policy read: the run's `observation`."""
    max_episode_steps: int | None = None
    ale_py_version: str | None = None

    @classmethod
    def read(cls, files: FileStore) -> Self | None:
        return _read_scores(files, EVALUATION, cls) if files.has_file(EVALUATION) else None

    def write(self, files: FileStore) -> None:
        files.write_json(EVALUATION, self.model_dump(mode="json", exclude_defaults=True))

    @property
    def has_learned(self) -> bool:
        """Whether the whole interval lies above the best constant action's and the random policy's means."""
        return all(self.interval[0] > baseline.mean for baseline in (self.constant, self.random) if baseline)

    def summarize(self) -> list[str]:
        """Return the score, its protocol and its baselines as sentences."""
        protocol = f" with sticky actions ({self.sticky_probability:g})" * bool(self.sticky_probability)
        lines = [f"Score {self} over {len(self.returns)} episodes{protocol}, in {self.terms} terms."]
        if self.deterministic:
            starts = "episodes, some of them equal" if self.has_repeated_starts else "distinct starts"
            mean, count = format_score(self.deterministic.mean), len(self.deterministic.returns)
            lines.append(f"Without sticky actions, as in the paper: {mean} over {count} {starts}.")
        if self.observation == "objects":
            lines.append("Not from pixels: the policy reads the object boxes that the environment gives.")
        if self.teacher:
            lines.append(self.teacher.describe())
        baselines = f"Always playing {self.constant.action} scores {format_score(self.constant.mean)}"
        baselines += f", and a random policy {format_score(self.random.mean)}." if self.random else "."
        if not self.has_learned:
            baselines = (
                f"Nothing was learned: the policy is not clearly better than its baselines. {baselines}"
            )
        return [*lines, baselines]

    def is_of(self, policy: "Policy") -> bool:
        """Return whether these are the scores of `policy`, ignoring comments."""
        from insight_toolkit.policy import parse

        with suppress(UserError):
            evaluated = parse(
                self.policy,
                policy.variables,
                policy.actions,
                records=policy.records,
                parts=policy.parts,
                bounds=policy.bounds,
            )
            return evaluated.lines == policy.lines
        return False


class PolicyEntry(BaseModel):
    """The best policy of at most `size` terms, and its mean return in the episodes that selected it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: int
    terms: int
    score: float


class PolicyIndex(BaseModel):
    """The content of ladder.json. `chosen` is the size that was last written to policy.txt."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    chosen: int
    rungs: tuple[PolicyEntry, ...] = Field(min_length=1)

    @classmethod
    def read(cls, files: FileStore) -> Self:
        return _read_scores(files, POLICY_INDEX, cls)

    def write(self, files: FileStore) -> None:
        files.write_json(POLICY_INDEX, self.model_dump(mode="json"))


def activate_policy(files: FileStore, size: int) -> str | None:
    """Copy the stored policy of `size` to policy.txt. If that was edited, return the name of its backup."""
    index = PolicyIndex.read(files)
    contents = {entry.size: files.read_bytes(get_policy_name(entry.size)) for entry in index.rungs}
    if size not in contents:
        raise UserError(f"There is no policy of size {size}. The sizes: {', '.join(map(str, contents))}.")
    backup = None
    if files.has_file(POLICY) and files.read_bytes(POLICY) not in contents.values():
        backup = next(filterfalse(files.has_file, (f"{POLICIES}/edited-{number}.txt" for number in count(1))))
        files.write_bytes(backup, files.read_bytes(POLICY))
    files.write_bytes(POLICY, contents[size])
    index.model_copy(update={"chosen": size}).write(files)
    return backup
