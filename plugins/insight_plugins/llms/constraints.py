"""Constrains the decoding of a local model to a JSON schema, with llguidance."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import LlmError

_JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
"""With free whitespace, a greedy model can emit spaces until its token limit."""


@lru_cache(maxsize=1)
def _convert_tokenizer(tokenizer: Any, eos_token_id: int | None) -> llguidance.LLTokenizer:
    return llguidance.hf.from_tokenizer(tokenizer, eos_token=eos_token_id)


class SchemaConstraint:
    """A logits processor for one sequence, which masks the tokens that cannot continue a valid reply."""

    def __init__(
        self, tokenizer: Any, eos_token_ids: int | list[int] | None, schema: Mapping[str, Any]
    ) -> None:
        eos_token_id = eos_token_ids[0] if isinstance(eos_token_ids, list) else eos_token_ids
        try:
            grammar = llguidance.LLMatcher.grammar_from_json_schema(dict(schema), overrides=_JSON_STYLE)
            self._matcher = llguidance.LLMatcher(
                _convert_tokenizer(tokenizer, eos_token_id), grammar, log_level=0
            )
        except ValueError as error:
            raise LlmError(f"Its reply cannot be constrained: {str(error).partition(chr(10))[0]}") from None
        self._is_first_token = True

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not self._is_first_token:
            self._matcher.consume_token(int(input_ids[0, -1]))
        self._is_first_token = False
        bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), bitorder="little")
        if self._matcher.is_error():
            raise LlmError(
                f"Its reply cannot be constrained: {self._matcher.get_error().partition(chr(10))[0]}"
            )
        allowed_mask = np.zeros(scores.shape[1], bool)  # A model may pad its vocabulary.
        allowed_mask[: len(bits)] = bits[: len(allowed_mask)]
        return scores.masked_fill(~torch.from_numpy(allowed_mask).to(scores.device), -torch.inf)
