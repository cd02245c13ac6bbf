"""Loads a run's config with the checks that go beyond its schema, so that errors precede the first stage."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.common.validation import combine_errors
from insight_toolkit.common.yaml_io import Key, make_locator
from insight_toolkit.config import RunConfig
from insight_toolkit.config.layers import Layer, make_override_layer, make_setting_layer, merge_layers
from insight_toolkit.config.loading import Source, load_config, make_source_layer
from insight_toolkit.config.schema import PIXEL_SECTIONS, EnvOptions
from insight_toolkit.runs.artifacts import MARKER
from insight_toolkit.runs.migrations import read_config_data

logger = logging.getLogger(__name__)

DEFAULT_STATE_STEPS = 2_000_000
OBJECT_DEFAULTS = Layer(
    {"backbone": "given", "record": {"clips": 32}, "pretrain": {"batches": 0}},
    make_locator("observation=objects"),
)
"""Between the recipe and the user's settings. No detector is trained, so a short recording suffices."""


def load_run_config(
    source: Source, recipe: str | None = None, overrides: Sequence[str | Layer] = ()
) -> RunConfig:
    """Return the validated config with every option filled in, and `observation: auto` resolved.

    `source` is a game, a YAML file or a mapping. It overrides `recipe`, and each KEY=VALUE of `overrides`
    overrides it. Raises `UserError` with one line for each error.
    """
    layers = [make_source_layer(source)]
    layers += [make_override_layer(item) if isinstance(item, str) else item for item in overrides]
    allow_import = True
    if callable(factory := layers[0].data.get("env")):
        from insight_toolkit.envs.functions import register_factory

        env_id = register_factory(factory, merge_layers(layers).get("env_kwargs"))
        layers[0] = Layer({**layers[0].data, "env": env_id}, layers[0].locate)
    if isinstance(source, str | Path) and _is_in_run_directory(source):
        data = read_config_data(FileStore(Path(source).parent), Path(source).name)
        confirmed = merge_layers(layers[1:])
        if data.pop("wandb", False) and "wandb" not in confirmed:
            logger.warning("A run directory cannot enable wandb. To log to it, add --set wandb=true.")
        layers[0] = Layer(data, layers[0].locate)
        if data.pop("teacher", None) and "teacher" not in confirmed:
            raise UserError(
                f"{layers[0].locate(('teacher',))}: a teacher loads code or a pickle, so a run directory "
                "cannot name one. Name it yourself: --teacher FILE, or --set teacher=NAME and its options."
            )
        _require_consent(layers[0], confirmed)
        if data.get("env_kwargs"):
            from insight_toolkit.envs.factory import require_trusted_kwargs

            require_trusted_kwargs(data["env_kwargs"])
        allow_import = "env" in confirmed
    match merge_layers(layers):
        case {"observation": "objects"}:
            layers.insert(0, OBJECT_DEFAULTS)
        case {"objects": {"classes": classes}} as merged if (
            classes and merged.get("observation", "auto") == "auto"
        ):
            layers = [OBJECT_DEFAULTS, *layers, make_setting_layer("observation", "objects", "objects")]
    config, locate = load_config(layers, recipe, partial(_resolve_env, allow_import=allow_import))
    if config.observation == "auto":
        config = config.replace_values(observation=_infer_observation(config))
    if config.reads_state and "steps" not in merge_layers(layers):
        config = config.replace_values(steps=DEFAULT_STATE_STEPS)
    if errors := [f"{locate(key)}: {reason}" for key, reason in _find_incompatibilities(config)]:
        raise combine_errors(errors)
    return config


def _resolve_env(name: str, allow_import: bool) -> str:
    from insight_toolkit.envs.factory import resolve_env_id

    registry.discover_components()  # A plugin may register environments as it loads.
    return resolve_env_id(name, allow_import=allow_import)


def _find_pixel_components(config: RunConfig) -> list[str]:
    """Return the kinds, of those that only a run from pixels uses, whose component is not the default."""
    kinds = [kind for kind in registry.KINDS if kind in PIXEL_SECTIONS]
    return [kind for kind in kinds if getattr(config, kind).name != RunConfig.model_fields[kind].default.name]


def _infer_observation(config: RunConfig) -> str:
    from insight_toolkit.envs.factory import is_atari, strip_module
    from insight_toolkit.envs.generic import make_env
    from insight_toolkit.envs.state import is_state_space

    if is_atari(config.env) or _find_pixel_components(config):
        return "pixels"
    with closing(make_env(strip_module(config.env), config.rules)) as env:
        return "state" if is_state_space(env.observation_space) else "pixels"


def check_env(env_id: str, options: EnvOptions | None = None) -> None:
    """Open the environment `env_id`, and raise `UserError` unless its spaces are supported."""
    from insight_toolkit.common.seeding import derive_seeds
    from insight_toolkit.envs.factory import make_vector_env

    make_vector_env(env_id, options or EnvOptions(), derive_seeds(0, "check", 1)).close()


def _is_in_run_directory(source: str | Path) -> bool:
    return os.path.isfile(source) and Path(source).with_name(MARKER).exists()  # noqa: PTH113


def _require_consent(stored: Layer, confirmed: Mapping[str, object]) -> None:
    """Raise `UserError` unless `confirmed` has each unsafe component of an untrusted config: an `llm`
    names an address, and a component with its own library may load a named file, even a pickle."""
    components = merge_layers([stored])
    for kind in registry.KINDS:
        component = components.get(kind)
        if kind in confirmed or not isinstance(component, Mapping):
            continue
        name = str(component.get("name"))
        entries = registry.discover_components().find_components(kind, name)
        if kind == "llm" or any(entry.requires for entry in entries):
            raise UserError(
                f"{stored.locate((kind,))}: this run's {kind} calls or loads what its options name. "
                f"If you trust them, confirm it with --set {kind}={name}."
            )


def check_action_support(config: RunConfig) -> None:
    """Open the environment, and raise `UserError` naming each component that does not declare its actions."""
    from insight_toolkit.envs.actions import describe_action_space
    from insight_toolkit.envs.factory import is_atari, strip_module
    from insight_toolkit.envs.generic import make_env

    action_kind = "Discrete"
    if not is_atari(config.env):
        with closing(make_env(strip_module(config.env), config.rules)) as env:
            action_kind = describe_action_space(env.action_space, config.env).kind
    if entries := [entry for entry in _list_used_components(config) if action_kind not in entry.actions]:
        names = " and ".join(f"the {x.kind} '{x.name}' ({', '.join(x.actions)})" for x in entries)
        remedy = " They must be discrete. Set observation=state, or wrap it in DiscretizeAction."
        raise UserError(
            f"The {action_kind} actions of {config.env} are not supported by {names}."
            + remedy * (action_kind == "Box" and not config.reads_state)
        )


def _list_used_components(config: RunConfig) -> list[registry.Component]:
    """Return the manifest entries of the components in `config`, except defaults that the run ignores."""
    ignored_kinds = (config.unused_sections & PIXEL_SECTIONS) - set(_find_pixel_components(config))
    components = {kind: getattr(config, kind) for kind in registry.KINDS if kind not in ignored_kinds}
    return [registry.find_component(kind, each.name) for kind, each in components.items() if each]


def _find_incompatibilities(config: RunConfig) -> Iterator[tuple[Key, str]]:
    """Yield each setting that the chosen components do not support, with the reason."""
    from torch import nn

    from insight_toolkit import api
    from insight_toolkit.envs.factory import is_atari

    if is_atari(config.env) and config.observation != "pixels":
        missing = "state vector" if config.reads_state else "attribute `objects`"
        yield ("observation",), f"an Atari game has no {missing}. Set observation=pixels."
        return
    if config.objects.classes and not config.reads_objects:
        yield ("objects", "classes"), "it needs observation=objects."
    for entry in _list_used_components(config):
        if config.observation not in entry.observations:
            supported = " or ".join(entry.observations)
            yield (entry.kind, "name"), f"the {entry.kind} '{entry.name}' needs observation={supported}."
    if config.reads_state:
        return
    train, uses_features = config.train, config.train.inputs == "features"
    backbone, algorithm, symbolic = (
        registry.load_component(kind, getattr(config, kind).name)
        for kind in ("backbone", "algorithm", "symbolic")
    )
    if uses_features and backbone.encode is api.Backbone.encode:
        yield (
            ("train", "inputs"),
            f"the backbone '{config.backbone.name}' has no features for the neural actor to read. "
            "Set train.inputs=variables.",
        )
    if uses_features and config.variables.exclude:
        yield (
            ("variables", "exclude"),
            "the neural actor reads the backbone's features, from which nothing can be excluded. "
            "Set train.inputs=variables.",
        )
    if (uses_features or train.refine) and not algorithm.end_to_end:
        yield (
            ("train", "inputs" if uses_features else "refine"),
            f"the algorithm '{config.algorithm.name}' learns only from the variables as they were recorded. "
            "Set train.inputs=variables and train.refine=false.",
        )
    if (uses_features or train.actor == "symbolic") and symbolic.forward is nn.Module.forward:
        yield (
            ("train", "inputs" if uses_features else "actor"),
            f"the symbolic learner '{config.symbolic.name}' imitates a neural actor on the variables. "
            "Set train.inputs=variables and train.actor=neural.",
        )
    is_relational = config.variables.style == "relational"
    if is_relational != symbolic.relational:
        yield (
            ("variables", "style") if is_relational else ("symbolic", "name"),
            f"the symbolic learner '{config.symbolic.name}' "
            + (
                "cannot read direction records. Set variables.style=motion."
                if is_relational
                else "needs direction records. Use --recipe relational, or set variables.style=relational."
            ),
        )
    if is_relational and not algorithm.relational:
        yield (
            ("variables", "style"),
            f"the algorithm '{config.algorithm.name}' cannot take direction records.",
        )
