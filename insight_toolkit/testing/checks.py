"""The registry of conformance rules, and the assertions that they share."""

import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import seed_global_generators
from insight_toolkit.common.validation import validate_data

Factory = Callable[..., Any]
"""Creates an instance of the component from the arguments that follow `options` in its constructor."""
DEFAULT_ENV = "CartPole-v1"
ENV_NAME: ContextVar[str] = ContextVar("env_name", default=DEFAULT_ENV)
"""The environment of the rule that is running. A teacher is trained for one, so its rules need it."""


class ConformanceError(AssertionError):
    """A component violated a rule."""


@dataclass(frozen=True)
class Rule:
    """One conformance check for the components of `kind`. `str(rule)` is its name."""

    kind: str
    function: Callable[[Factory], None]

    def __str__(self) -> str:
        return self.function.__name__

    def check(
        self, component: str | type, options: Mapping[str, Any] | None = None, env: str = DEFAULT_ENV
    ) -> None:
        """Raise `ConformanceError` unless `component`, a name or a class, passes with `options`.

        `env` names the environment that a teacher plays.
        """
        cls: Any = registry.load_component(self.kind, component) if isinstance(component, str) else component
        validated_options = validate_data(cls.Options, options, "The options")
        seed_global_generators(0)
        ENV_NAME.set(env)
        try:
            self.function(lambda *arguments: cls(validated_options, *arguments))
        except (ConformanceError, UserError):
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
            raise ConformanceError(message) from error


RULES: dict[str, list[Rule]] = {kind: [] for kind in registry.KINDS}


def rule(function: Callable[[Factory], None]) -> Callable[[Factory], None]:
    """Register `function` as a rule for the component kind that its module is named after."""
    kind = function.__module__.rpartition(".")[2]
    RULES[kind].append(Rule(kind, function))
    return function


def require(condition: object, message: str) -> None:
    if not condition:
        raise ConformanceError(message)


def require_shape(name: str, value: Any, expected: tuple[int, ...]) -> None:
    actual = tuple(value.shape) if hasattr(value, "shape") else f"a {type(value).__name__}"
    require(actual == expected, f"{name} must have the shape {expected}, not {actual}.")


def require_finite_scalar(name: str, value: Any) -> None:
    require_shape(name, value, ())
    require(value.isfinite(), f"{name} is {value.item()}.")


def require_equal(actual: Any, expected: Any, message: str) -> None:
    """Compare arrays, strings, tensors (within a tolerance), and sequences of those."""
    if isinstance(actual, list | tuple):
        require(len(actual) == len(expected), message)
        for actual_item, expected_item in zip(actual, expected, strict=True):
            require_equal(actual_item, expected_item, message)
    elif isinstance(actual, torch.Tensor):
        require(actual.shape == expected.shape and torch.allclose(actual, expected, atol=1e-5), message)
    else:
        require(np.array_equal(actual, expected), message)


def require_deterministic(compute_result: Callable[[], Any]) -> None:
    """Results may depend on the global generators of torch, NumPy and Python, which a run seeds."""
    seed_global_generators(1)
    expected = compute_result()
    seed_global_generators(1)
    require_equal(compute_result(), expected, "Two calls with the same seed gave different results.")


def copy_state_dict(source: torch.nn.Module, target: torch.nn.Module) -> Any:
    """Load the state of `source` into `target` through serialization, as a checkpoint does."""
    tensors = {name: tensor.contiguous().clone() for name, tensor in source.state_dict().items()}
    target.load_state_dict(load(save(tensors)))
    return target
