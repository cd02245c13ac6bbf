"""The table of stages, with what each reads and writes. Each stage is the module of its name."""

from dataclasses import dataclass, replace
from typing import Any

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.config import RunConfig
from insight_toolkit.runs import artifacts as files


@dataclass(frozen=True)
class Stage:
    name: str
    config_keys: tuple[str, ...]
    """The keys and sections of the config that no earlier stage depends on, and this one does."""
    inputs: tuple[str, ...]
    """The files of earlier stages that it cannot run without."""
    outputs: tuple[str, ...]
    """The files and directories that it writes, except checkpoints."""
    optional_inputs: tuple[str, ...] = ()
    """The files that it reads if they exist."""
    describes_policy: bool = False
    """Whether its outputs only describe the finished agent, so that they are regenerated without a backup."""

    @property
    def record_name(self) -> str:
        return files.get_stage_record_name(self.name)

    @property
    def start_record_name(self) -> str:
        """The record of an attempt that has not finished."""
        return files.get_stage_record_name(f"{self.name}-started")


_ENV_KEYS = ("env", "env_kwargs", "observation", "seed", "rules")
_LABELED_CLIPS = (files.RECORDING, files.LABELS, files.SAMPLES, files.CATALOG)
_ENCODER = (files.ENV_INFO, files.OBJECT_CLASSES, files.BACKBONE)
_AGENT = (*_ENCODER, files.POLICY)

STAGES = (
    Stage(
        "record",
        (*_ENV_KEYS, "objects", "record", "label.card"),
        inputs=(),
        outputs=(files.ENV_INFO, files.RECORDING),
    ),
    Stage(
        "label",
        ("segmenter", "tracker", "label"),
        inputs=(files.RECORDING,),
        outputs=(files.LABELS, files.SAMPLES, files.CATALOG, files.CONTACT_SHEET),
    ),
    Stage("pretrain", ("backbone", "pretrain"), inputs=_LABELED_CLIPS, outputs=(files.PRETRAINED,)),
    Stage(
        "train",
        ("steps", "variables", "algorithm", "symbolic", "train", "extract.share"),
        inputs=(*_LABELED_CLIPS, files.ENV_INFO, files.PRETRAINED),
        outputs=(
            files.OBJECT_CLASSES,
            files.GAUGES,
            files.BACKBONE,
            files.FEATURES,
            files.ALGORITHM,
            files.SYMBOLIC,
            files.LABELER_STATE,
            files.REWARD_STATE,
        ),
    ),
    Stage(
        "extract",
        ("extract", "evaluate.sticky"),
        inputs=(*_ENCODER, files.ALGORITHM, files.SYMBOLIC),
        optional_inputs=(files.REWARD_STATE, files.FEATURES, files.GAUGES),
        outputs=(files.POLICY, files.POLICY_INDEX, files.POLICIES),
    ),
    Stage(
        "evaluate",
        ("evaluate",),
        inputs=_AGENT,
        optional_inputs=(files.ALGORITHM, files.LABELER_STATE, files.SAMPLES),
        outputs=(files.EVALUATION,),
        describes_policy=True,
    ),
    Stage(
        "explain",
        ("explain", "llm"),
        inputs=_AGENT,
        outputs=(files.EXPLANATION, files.CARD, files.NARRATION),
        describes_policy=True,
    ),
    Stage(
        "report",
        (),
        inputs=_AGENT,
        optional_inputs=(files.EVALUATION, files.EXPLANATION, files.POLICY_INDEX, files.CONTACT_SHEET),
        outputs=(files.REPORT,),
        describes_policy=True,
    ),
)


STATE_STAGES = (
    Stage(
        "search",
        (*_ENV_KEYS, "label.card", "steps", "variables", "search", "teacher", "evaluate.episodes"),
        inputs=(),
        outputs=(files.ENV_INFO, files.POLICY, files.POLICY_INDEX, files.POLICIES, files.DEMONSTRATIONS),
    ),
    *(replace(stage, inputs=(files.ENV_INFO, files.POLICY)) for stage in STAGES if stage.describes_policy),
)


def get_stages(config: RunConfig | None) -> tuple[Stage, ...]:
    return STATE_STAGES if config and config.reads_state else STAGES


def get_stages_until(name: str | None, config: RunConfig | None = None) -> tuple[Stage, ...]:
    """Return the stages up to and including `name`, or all for None. Raises `UserError` if unknown."""
    stages = get_stages(config)
    names = [stage.name for stage in stages]
    if name is None:
        return stages
    if name not in names:
        hint = format_suggestion(name, names) or f" The stages: {', '.join(names)}."
        raise UserError(f"There is no stage named '{name}'.{hint}")
    return stages[: names.index(name) + 1]


def get_stage_settings(stage: Stage, config: RunConfig) -> dict[str, Any]:
    """Return all the settings that the files of `stage` depend on, through earlier stages too."""
    prefixes = tuple(
        f"{key}." for earlier in get_stages_until(stage.name, config) for key in earlier.config_keys
    )
    return {key: value for key, value in config.get_settings().items() if f"{key}.".startswith(prefixes)}
