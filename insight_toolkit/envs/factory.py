"""Resolves environment names, and creates the Atari or the generic implementation."""

import importlib
import json
import os
import re
import sys

import ale_py
import gymnasium as gym
import numpy as np
from ale_py.env import AtariEnv
from ale_py.registration import rom_id_to_name
from gymnasium.envs.registration import EnvSpec

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs import functions
from insight_toolkit.envs.atari import AtariVectorEnv, AtariWrapper
from insight_toolkit.envs.generic import GymnasiumVectorEnv, PixelWrapper
from insight_toolkit.envs.vector import VectorEnv

gym.register_envs(ale_py)
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)

TRUSTED_MODULES_VARIABLE = "INSIGHT_TRUSTED_MODULES"
"""The environment variable that lists, comma-separated, the modules that a run directory may import."""
ATARI_ENTRY_POINTS = ("ale_py.env:AtariEnv", "ale_py:AtariEnv", AtariEnv)
LEGACY_SUFFIXES = ("-v0", "-v4", "NoFrameskip-v0", "NoFrameskip-v4")


def strip_module(env_id: str) -> str:
    """Return the id under which Gymnasium registers `env_id`, which may be `module:id`."""
    return env_id.rpartition(":")[2]


def is_atari(env_id: str) -> bool:
    """Return whether `env_id` is registered with ale-py's entry point, so its vector environment applies.

    Raises `UserError` if `env_id` names a module that is neither imported nor trusted.
    """
    spec = gym.registry.get(strip_module(resolve_env_id(env_id)) if ":" in env_id else env_id)
    return spec is not None and _is_atari_spec(spec)


def _is_atari_spec(spec: EnvSpec) -> bool:
    # The vector environment cannot run registered wrappers.
    return spec.entry_point in ATARI_ENTRY_POINTS and not spec.additional_wrappers


def resolve_env_id(name: str, allow_import: bool = False) -> str:
    """Return the id for `name`: `ms_pacman` gives `ALE/MsPacman-v5`, and `module:id` keeps its module.

    The module is imported only if `allow_import` is set, which must not be for a `name` from a run directory,
    or if `TRUSTED_MODULES_VARIABLE` lists it. Raises `UserError` otherwise, and for an unknown `name`.
    """
    module, separator, name = name.strip().rpartition(":")
    if not separator and name.startswith(functions.ID_PREFIX):
        return _resolve_factory_id(name, allow_import)
    if separator:
        _import_env_module(module, name, allow_import)
    standard_ids: dict[str, str] = {}
    other_specs: dict[str, EnvSpec] = {}
    for spec in sorted(gym.registry.values(), key=lambda spec: -(spec.version or 0)):
        if spec.id.startswith(functions.ID_PREFIX):
            continue
        if not _is_standard_atari(spec):
            other_specs[spec.id] = spec
        elif spec.namespace == "ALE":
            standard_ids[_normalize(spec.name)] = spec.id
    stem = re.sub(r"^ale/|(noframeskip|deterministic)?-v\d+$", "", name.casefold())
    normalized = _normalize(name)
    matches = (
        [name] if name in other_specs else [each for each in other_specs if _normalize(each) == normalized]
    )
    # A misspelled id of another module must not become the Atari game of the same name.
    if (
        not matches
        and _normalize(stem) in standard_ids
        and (module in ("", "ale_py") or name in gym.registry)
    ):
        return standard_ids[_normalize(stem)]
    matches += [each for each in other_specs if _normalize(re.sub(r"-v\d+$", "", each)) == normalized]
    if matches:
        return module + separator + matches[0]
    # Calling a function is more than an import, so a module that happens to be imported is not enough.
    if separator and _is_trusted(module, allow_import) and (factory := functions.find_factory(module, name)):
        return functions.register_factory(factory)
    hint = format_suggestion(stem, standard_ids if module in ("", "ale_py") else ())
    hint = hint or format_suggestion(name, other_specs)
    default = " Name an Atari game such as pong, a Gymnasium id, or MODULE:ID if a module registers it."
    raise UserError(f"There is no game '{module}{separator}{name}'.{hint or default}")


def _resolve_factory_id(env_id: str, allow_import: bool) -> str:
    """Return `env_id`, after registering its factory function if that can be imported and is trusted."""
    if env_id in gym.registry:
        return env_id
    module, _, name = env_id.removeprefix(functions.ID_PREFIX).removesuffix("-v0").rpartition(".")
    if not module:
        raise UserError(
            f"The environment '{env_id}' came from a function that cannot be imported. In Python, pass that "
            "function again: insight_toolkit.load(RUN, env=function). For commands, define it in a module."
        )
    _require_trust(module, name, allow_import)
    _import_env_module(module, name, allow_import)
    if not (factory := functions.find_factory(module, name)):
        raise UserError(f"The module {module} defines no function '{name}' for the environment '{env_id}'.")
    return functions.register_factory(factory)


def _is_trusted(module: str, allow_import: bool) -> bool:
    return allow_import or module in re.split(r"[,\s]+", os.environ.get(TRUSTED_MODULES_VARIABLE, ""))


def _require_trust(module: str, name: str, allow_import: bool) -> None:
    if not _is_trusted(module, allow_import):
        raise UserError(
            f"The run's environment '{module}:{name}' needs the module {module}, and importing it executes "
            f"its code. If you trust it, set the environment variable {TRUSTED_MODULES_VARIABLE}={module} "
            "and repeat the command."
        )


def _is_standard_atari(spec: EnvSpec) -> bool:
    """Return whether `spec` is one of ale-py's own ids for a game, as opposed to a registered variant."""
    game = rom_id_to_name(str(spec.kwargs.get("game")))
    return (
        spec.id in (f"ALE/{game}-v5", *(f"{game}{suffix}" for suffix in LEGACY_SUFFIXES))
        and _is_atari_spec(spec)
        and spec.kwargs.get("mode") is spec.kwargs.get("difficulty") is None
    )


def _import_env_module(module: str, name: str, allow_import: bool) -> None:
    if not all(part.isidentifier() for part in module.split(".")):
        raise UserError(f"There is no game '{module}:{name}'. In MODULE:ID, MODULE must be a Python module.")
    if module in sys.modules:
        return
    _require_trust(module, name, allow_import)
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        hint = ". Install it, or add its directory to PYTHONPATH." if is_missing else ""
        raise UserError(
            f"The module of '{module}:{name}' cannot be imported: {type(error).__name__}: {error}{hint}"
        ) from error


def require_trusted_kwargs(env_kwargs: object) -> None:
    """Raise `UserError` if a string in the `env_kwargs` of a run directory might name a file or a module."""
    strings = re.findall(r'"((?:[^"\\]|\\.)*)"', json.dumps(env_kwargs, default=str))
    unsafe = [text for text in strings if not re.fullmatch(r"[\w -]*", text)]
    if unsafe and os.environ.get("INSIGHT_TRUST_ENV_KWARGS") != "1":
        raise UserError(
            f"The run's env_kwargs contain '{unsafe[0]}', which the environment might load. If you trust it, "
            "set the environment variable INSIGHT_TRUST_ENV_KWARGS=1 and repeat the command."
        )


def _normalize(name: str) -> str:
    return re.sub(r"[\s_.'*-]", "", name).casefold()


def make_vector_env(
    env_id: str,
    options: EnvOptions,
    seeds: np.ndarray,
    sticky_probability: float = 0.0,
    cpu_fraction: float = 1.0,
) -> VectorEnv:
    """Create one environment for each of `seeds`, which together may use `cpu_fraction` of the cores.

    `sticky_probability` is the probability that the previous action is repeated. A `cpu_fraction` of 0 runs
    Atari emulators in the calling thread. Raises `UserError` if the environment is unknown or unsupported.
    """
    # Gymnasium imports the module in an id like "module:Game-v0". An id from a run directory is untrusted.
    env_id = strip_module(resolve_env_id(env_id))
    if is_atari(env_id):
        return AtariVectorEnv(env_id, options, seeds, sticky_probability, cpu_fraction)
    return GymnasiumVectorEnv(env_id, options, seeds, sticky_probability)


def wrap_env(env_id: str, env: gym.Env, options: EnvOptions) -> gym.Env:
    """Give the single environment `env` the preprocessing that `make_vector_env` applies to `env_id`."""
    if isinstance(getattr(env, "unwrapped", None), AtariEnv):
        resolve_env_id(env_id)  # Whether an id is Atari is known only if it is registered.
    if is_atari(env_id):
        return AtariWrapper(env, strip_module(env_id), options)
    return PixelWrapper(env, options)
