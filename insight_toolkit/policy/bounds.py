"""Finds the operations that can overflow, so that exported formulas saturate only those.

The analysis is interval arithmetic on log2 of the magnitudes of nonzero values. It assumes that variables are
in the range of float32, which the observation encoder produces.
"""

import math
from collections.abc import Iterable, Mapping

from insight_toolkit.policy.syntax import (
    Aggregate,
    Attribute,
    Call,
    Comparison,
    Name,
    Node,
    Number,
    Operation,
    Record,
)

Bounds = tuple[float, float]

_FLOAT32_BOUNDS = -149.0, 128.0
_MIN_EXPONENT, _MAX_EXPONENT = -1074.0, 1024.0
_MANTISSA_BITS = 53
_MAX_INSTANCE_COUNT_BITS = 32


class OverflowAnalysis:
    """Bounds the magnitudes of expressions over the variables `inputs` and `lines`.

    A parameter or a call can have any magnitude. So can `exp`, unless `is_exp_bounded`, which assumes that
    its result is in the range of a variable.
    """

    def __init__(
        self, inputs: Iterable[str], lines: Mapping[str, Node], is_exp_bounded: bool = False
    ) -> None:
        self._is_exp_bounded = is_exp_bounded
        self._bounds: dict[Node, Bounds] = {Name(name): _FLOAT32_BOUNDS for name in inputs}
        for name, node in lines.items():
            self._bounds[Name(name)] = self._get_saturated_bounds(node)

    def can_overflow(self, node: Node) -> bool:
        """Return whether the outermost operation of `node` can exceed the largest float."""
        is_arithmetic = isinstance(node, Operation | Aggregate) and node.operator in (
            "+",
            "*",
            "/",
            "**",
            "sum",
        )
        return is_arithmetic and self._compute_bounds(node)[1] >= _MAX_EXPONENT - 1

    def _get_saturated_bounds(self, node: Node) -> Bounds:
        if node not in self._bounds:
            low, high = (
                min(max(bound, _MIN_EXPONENT), _MAX_EXPONENT) for bound in self._compute_bounds(node)
            )
            self._bounds[node] = low, high
        return self._bounds[node]

    def _compute_bounds(self, node: Node) -> Bounds:
        match node:
            case Number(value):
                exponent = math.log2(abs(value) or 1)
                return exponent, exponent
            case Attribute():
                return _FLOAT32_BOUNDS
            case Operation("exp") if self._is_exp_bounded:
                return _FLOAT32_BOUNDS
            case Name() | Call() | Record() | Operation("exp"):
                return self._bounds.get(node, (_MIN_EXPONENT, _MAX_EXPONENT))
            case Comparison() | Operation("not"):
                return 0, 0
        lows, highs = zip(*map(self._get_saturated_bounds, node.operands), strict=True)
        match node:
            case Operation("+"):
                # After cancellation, a nonzero sum can be as small as the last bit of an operand.
                return min(lows) - _MANTISSA_BITS, max(highs) + math.log2(len(highs))
            case Aggregate("sum"):
                return lows[0] - _MANTISSA_BITS, highs[0] + _MAX_INSTANCE_COUNT_BITS
            case Operation("*"):
                # Factors below 1 are left out of the upper bound, which must cover each partial product.
                return sum(lows), sum(max(high, 0) for high in highs)
            case Operation("/"):
                return lows[0] - highs[1], highs[0] - lows[1]
            case Operation("**", (_, Number(exponent))):
                low, high = sorted([lows[0] * exponent, highs[0] * exponent])
                return low, high
            case Operation("**"):
                high = max(-lows[0], highs[0]) * 2 ** min(highs[1], _MAX_EXPONENT - 1)
                return -high, high
        return min(lows), max(highs)
