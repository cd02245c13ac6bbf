"""The schema of a run's config."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, PositiveInt, PrivateAttr, model_validator

from insight_toolkit.common.options import Options
from insight_toolkit.common.text import check_variable_name

MAX_EPISODES = 10_000

Seed = Annotated[int, Field(ge=0, lt=2**31)]
ClassName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", max_length=40)]

PIXEL_SECTIONS = frozenset(
    {"segmenter", "tracker", "backbone", "symbolic", "algorithm", "record", "pretrain", "train", "extract"}
)
STATE_SECTIONS = frozenset({"search", "teacher"})
"""Each kind of run ignores the other's sections."""


class ObjectOptions(Options):
    classes: dict[ClassName, Annotated[int, Field(ge=1, le=256)]] = Field(default_factory=dict, max_length=64)
    """The maximum number of instances of each class. The category `PowerPill` is the class `power_pill`, and
    the class that the actions move is `player`. Other categories are ignored."""
    width: int = Field(160, ge=16, le=16384)
    """The size of the screen, in the units of the boxes."""
    height: int = Field(210, ge=16, le=16384)

    @property
    def capacities(self) -> dict[str, int]:
        """`classes` in slot order, which does not depend on the order in a file."""
        return dict(sorted(self.classes.items()))


class EnvOptions(Options):
    """The environment's preprocessing, shared by training, scoring and `Agent.wrap`."""

    noops: int = Field(30, ge=0, le=1000)
    """An Atari episode starts with a random number of no-op frames, below this."""
    max_frames: int = Field(108_000, ge=4)
    """An episode is truncated after this many frames. An Atari step is four frames; any other is one."""
    merge_actions: bool = True
    """Whether FIRE is held down, which leaves fewer actions, if it rarely has an effect in random play."""
    _env_kwargs: dict[str, Any] = PrivateAttr(default_factory=dict)
    _observation: str = PrivateAttr("pixels")
    _objects: ObjectOptions = PrivateAttr(ObjectOptions())

    @property
    def env_kwargs(self) -> dict[str, Any]:
        """The `env_kwargs` of the enclosing `RunConfig`, so that this object determines the environment."""
        return self._env_kwargs

    @property
    def reads_state(self) -> bool:
        """Whether the `observation` of the enclosing `RunConfig` is `state`."""
        return self._observation == "state"

    @property
    def reads_objects(self) -> bool:
        return self._observation == "objects"

    @property
    def objects(self) -> ObjectOptions:
        """The `objects` of the enclosing `RunConfig`."""
        return self._objects


class RecordOptions(Options):
    clips: int = Field(256, ge=1, le=2048)
    """The number of clips of random play. An Atari frame takes 100 KB of memory."""
    steps: int = Field(24, ge=4, le=128)
    """Consecutive steps in each clip."""
    skip: int = Field(16, ge=0, le=10_000)
    """Steps discarded before each clip, so that the clips reach far into an episode."""


class LabelOptions(Options):
    every: int = Field(1, ge=1, le=128)
    """The keyframe interval. The tracker fills in the frames between. The paper has 10."""
    card: bool | Path = True
    """What names the objects: true for the game's built-in card, false for their appearance, or a file."""
    max_kinds: int = Field(8, ge=1, le=64)
    """The maximum number of object classes discovered in the recording, beside those of a card."""
    spares: int = Field(1, ge=0, le=16)
    """Classes reserved for objects that first appear during training. A complete card needs none."""
    cpu_frames: int = Field(48, ge=4)
    """The number of frames that a large model such as SAM 2 labels when there is no GPU."""


class VariableOptions(Options):
    """The variables that a policy may read."""

    style: Literal["motion", "frames", "relational"] = "motion"
    """`motion` gives positions, velocities and offsets from the player. `frames` gives the paper's `x_ball_1`
    to `x_ball_4`. `relational` adds the direction records `up`, `down`, `left` and `right` to `motion`."""
    last_action: bool = True
    """Whether there are previous-action variables such as `last_UP`."""
    surroundings: bool = True
    """Whether there are proximity variables such as `near_ghost_left`. `frames` has none."""
    angles: bool = False
    """With `relational`, whether there are variables such as `angle_pole`, for objects that rotate."""
    names: tuple[Annotated[str, AfterValidator(check_variable_name)], ...] = ()
    """With `observation: state`, a name for each entry of the state. They replace those of the card."""
    exclude: tuple[str, ...] = ()
    """Variables, direction attributes and object classes that neither the policy nor the neural actor reads.
    A class stands for every variable computed from it, and for its collection."""


class PretrainOptions(Options):
    batches: int = Field(1500, ge=0)
    """Gradient steps on the recorded frames."""
    batch_size: int = Field(32, ge=1, le=4096)
    learning_rate: float = Field(6e-3, gt=0)
    weight_decay: float = Field(0, ge=0)
    """On the backbone, here and in the train stage."""
    validation_fraction: float = Field(0.1, gt=0, lt=1)
    """The fraction of the recording that is held out to measure the backbone."""
    mistake_share: float = Field(0.25, ge=0, le=0.5)
    """The fraction of hard examples in each batch, here and in the train stage."""

    def count_training_examples(self, example_count: int) -> int:
        return max(1, round(example_count * (1 - self.validation_fraction)))


class TrainOptions(Options):
    environments: int = Field(64, ge=2, le=4096)
    """The number of parallel environments."""
    sticky_share: float = Field(0.75, gt=0, lt=1)
    """The fraction of them that has sticky actions."""
    horizon: int = Field(64, ge=2, le=4096)
    """Steps of each environment in a rollout."""
    sticky: float = Field(0.25, ge=0, lt=1)
    """The probability that an environment with sticky actions repeats the previous frame's action."""
    label_every: int = Field(128, ge=1)
    """One in this many of the agent's frames is labeled, to evaluate and to train the backbone."""
    perception_learning_rate: float = Field(5e-4, ge=0)
    """Decays linearly to a tenth of this, and rises with the error rate. 0 freezes the backbone."""
    refine: bool = False
    """Whether the reward and guidance losses also train the backbone (INSIGHT, Algorithm 1)."""
    label_weight: float = Field(2, ge=0)
    """With `refine`, the weight of the label loss."""
    label_source: Literal["agent", "recording"] = "agent"
    """What the label loss draws on: a buffer that the agent's own frames refresh, or the fixed training
    split of the recording."""
    label_batch_size: int = Field(32, ge=1, le=4096)
    """Labeled examples in each of the backbone's gradient steps."""
    inputs: Literal["variables", "features"] = "variables"
    """What the neural actor and the critic read: the variables, or the backbone's hidden layer."""
    actor: Literal["neural", "symbolic"] = "neural"
    """Which actor plays and learns from reward. `symbolic` has no neural guidance."""
    symbolic_learning_rate: float = Field(6e-3, gt=0)
    """With `actor: symbolic`, that actor's learning rate."""
    guidance: float = Field(1, ge=0)
    """The weight of the symbolic learner's loss."""
    reward_transform: Literal["power", "clip"] = "power"
    """`power` divides a reward by the median size of the first ones and raises its size to `reward_exponent`,
    which keeps the order of rewards at any scale. `clip` limits it to [-1, 1]."""
    reward_exponent: float = Field(0.5, gt=0, le=1)
    """Below 1, large rewards are compressed."""
    reward_scale: float = Field(0.3, gt=0)
    """Multiplies the transformed reward."""
    life: float = Field(1, ge=0)
    """The penalty for a lost life, subtracted from the scaled reward."""
    backdate_losses: bool = False
    """Whether a lost life counts at the last step at which an action had an effect, not when the game reports
    it. Rollouts are delayed by the difference."""
    curiosity: float = Field(0.02, ge=0)
    """The coefficient of the exploration bonus in rollouts without a reward."""


class ExtractOptions(Options):
    share: float = Field(0.5, gt=0, lt=1)
    """The fraction of `steps` that goes to the formula. The neural actor gets the rest."""
    sizes: tuple[PositiveInt, ...] = Field((12, 25, 50, 100, 200), min_length=1, max_length=20)
    """The sizes, in terms, at which the best policy is stored."""
    games: int = Field(8, ge=1, le=256)
    """Episodes in each batch of the paired comparison that selects among candidate policies."""
    tolerance: float = Field(0.02, ge=0, le=1)
    """A smaller policy is selected if it scores at most this fraction below the best."""


class SearchOptions(Options):
    start: Literal["auto", "random", "neural"] = "auto"
    """Without a teacher, where the search starts: at random coefficients, or at the imitation of a network
    that PPO trains first. `auto` is `neural` if a linear policy has more than 16 terms."""
    gamma: float = Field(0.999, gt=0, lt=1)
    """The discount of that network's PPO."""
    population: int = Field(24, ge=4, le=1024)
    """Policies in each generation of CMA-ES."""
    episodes: int = Field(2, ge=1, le=256)
    """The most episodes of each policy in a generation, and twice this after the restarts. Where episodes are
    long for `steps`, it plays fewer."""
    restarts: int = Field(2, ge=1, le=64)
    """Independent runs, of which the best continues."""
    max_terms: int | None = Field(None, ge=1)
    """The largest policy that is stored. By default that of a linear policy, or 12 if that is more."""
    selection_episodes: int = Field(400, ge=2, le=MAX_EPISODES)
    """The most episodes in the paired comparison that selects among the sizes."""


class EvaluateOptions(Options):
    episodes: int = Field(30, ge=1, le=MAX_EPISODES)
    """Episodes behind each score."""
    sticky: float = Field(0.25, ge=0, lt=1)
    """The probability of sticky actions: in the score on Atari, and in a second figure elsewhere."""


class ExplainOptions(Options):
    games: int = Field(8, ge=2, le=64)
    """Environments observed without sticky actions, and as many with them. Half are held out for testing."""
    steps: int = Field(600, ge=10, le=10_000)
    """Steps of each of those environments."""
    prompts: Path | None = None
    """A directory of prompt templates. Each file in it replaces the built-in one of the same name."""


class ComponentConfig(Options):
    """A component and its options. A string is taken as the name."""

    name: str
    """As `insight plugins list` shows it."""
    options: dict[str, Any] = Field(default_factory=dict)
    """As `insight plugins show NAME` lists them."""

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class RunConfig(Options):
    env: str
    """The game: its name, any Gymnasium id, or MODULE:FUNCTION for a function that returns an environment."""
    env_kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for `gymnasium.make`. Atari games take `mode` and `difficulty`."""
    observation: Literal["auto", "pixels", "state", "objects"] = "auto"
    """What the policy reads. `auto` takes a numeric vector as `state`, and an image as `pixels`."""
    objects: ObjectOptions = ObjectOptions()
    """For an environment that gives object boxes. Setting `classes` selects `observation: objects`."""
    seed: Seed = 0
    """The same seed on the same machine gives the same policy."""
    steps: int = Field(3_000_000, ge=1, le=10**10)
    """All learning steps: the neural actor's, then the formula's."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the networks run. `auto` takes a GPU when there is one."""
    tensorboard: bool = False
    """Whether metrics also go to TensorBoard files. Needs the `tensorboard` extra."""
    wandb: bool = False
    """Whether metrics and settings also go to Weights & Biases. Needs the `wandb` extra."""
    segmenter: ComponentConfig = ComponentConfig(name="color")
    """Finds the objects in a frame, for labels."""
    tracker: ComponentConfig = ComponentConfig(name="hungarian")
    """Follows those objects from frame to frame."""
    backbone: ComponentConfig = ComponentConfig(name="heatmap")
    """Learns from the labels to detect objects quickly."""
    symbolic: ComponentConfig = ComponentConfig(name="eql")
    """Writes the policy."""
    algorithm: ComponentConfig = ComponentConfig(name="ppo")
    """Learns from reward."""
    llm: ComponentConfig | None = None
    """A language model that adds to the computed explanation."""
    teacher: ComponentConfig | None = None
    """With `observation: state`, a trained policy that the formula imitates before it is tuned on reward."""
    rules: EnvOptions = EnvOptions()
    record: RecordOptions = RecordOptions()
    label: LabelOptions = LabelOptions()
    variables: VariableOptions = VariableOptions()
    pretrain: PretrainOptions = PretrainOptions()
    train: TrainOptions = TrainOptions()
    extract: ExtractOptions = ExtractOptions()
    search: SearchOptions = SearchOptions()
    """With `observation: state`, it replaces the stages from record to extract."""
    evaluate: EvaluateOptions = EvaluateOptions()
    explain: ExplainOptions = ExplainOptions()

    @model_validator(mode="after")
    def _bind_rules(self) -> Self:
        rules = self.rules.model_copy()
        rules._env_kwargs, rules._objects = self.env_kwargs, self.objects
        rules._observation = "pixels" if self.observation == "auto" else self.observation
        self.__dict__["rules"] = rules
        return self

    @property
    def reads_state(self) -> bool:
        return self.observation == "state"

    @property
    def reads_objects(self) -> bool:
        return self.observation == "objects"

    @property
    def unused_sections(self) -> frozenset[str]:
        if self.reads_objects:
            return STATE_SECTIONS | {"segmenter", "tracker"}
        return (PIXEL_SECTIONS if self.reads_state else STATE_SECTIONS) | {"objects"}

    def replace_values(self, **values: Any) -> Self:
        """Return a validated copy with `values`. Unlike `model_copy`, it keeps `rules` consistent."""
        return self.model_validate(dict(self) | values)

    def get_settings(self) -> dict[str, Any]:
        """Return the values that affect results, by dotted key. All others may change during a run."""
        excluded = {"device", "tensorboard", "wandb", *self.unused_sections}
        return flatten(self.model_dump(mode="json", exclude=excluded))


def flatten(data: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in data.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()})
        else:
            flat[key] = value
    return flat
