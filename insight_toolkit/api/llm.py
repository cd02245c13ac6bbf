"""The `llm` interface: messages in, text out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, TypedDict

from insight_toolkit.common.options import Options


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


class LlmError(Exception):
    """The model returned no usable reply. The message is shown to the user, so it must contain no key."""


class Llm(ABC):
    """A language model. Built as `cls(options)`."""

    Options: ClassVar[type[Options]] = Options

    @abstractmethod
    def complete(self, messages: Sequence[Message]) -> str:
        """Return the complete reply to the conversation `messages`, or raise `LlmError`."""

    def complete_json(self, messages: Sequence[Message], schema: Mapping[str, Any]) -> str:
        """Like `complete`, with the reply constrained to the JSON `schema`. The default ignores it."""
        return self.complete(messages)
