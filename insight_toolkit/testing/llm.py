"""The rules of the `llm` interface. Each sends the model one short request."""

import copy

from insight_toolkit import api
from insight_toolkit.testing.checks import Factory, require, rule

CONVERSATION: list[api.Message] = [
    {"role": "system", "content": "Answer in one word."},
    {"role": "user", "content": "What color is grass?"},
    {"role": "assistant", "content": "Green."},
    {"role": "user", "content": "And {the sky}, at 100% of noon, in 東京?"},
]


def _require_reply(reply: object) -> None:
    require(isinstance(reply, str), f"The reply is a {type(reply).__name__}, not a str.")
    require(str(reply).strip(), "The reply is empty. Raise `LlmError` when there is none.")


@rule
def answers_one_message_with_text(create: Factory) -> None:
    _require_reply(create().complete([{"role": "user", "content": "Say hello."}]))


@rule
def answers_a_conversation_without_modifying_it(create: Factory) -> None:
    messages = copy.deepcopy(CONVERSATION)
    _require_reply(create().complete(messages))
    require(messages == CONVERSATION, "`complete` modified `messages` in place.")
