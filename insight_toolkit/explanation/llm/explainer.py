"""Asks a language model to explain a policy (INSIGHT, section 3.3), and keeps what is verified."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from string import Template

from insight_toolkit import registry
from insight_toolkit.api import Llm, LlmError, Message
from insight_toolkit.common.files import FileStore
from insight_toolkit.config import ComponentConfig
from insight_toolkit.config.metadata import GameMetadata
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.llm.schema import Schema, build_reply_schema, list_target_lines
from insight_toolkit.explanation.llm.templates import render_grounding
from insight_toolkit.explanation.llm.verification import Statement, parse_reply, verify_statement
from insight_toolkit.explanation.text.phrases import describe_claim, escape_markdown
from insight_toolkit.runs.artifacts import REPLIES


@dataclass
class LlmExplainer:
    """The `llm` component of `config`, which is loaded only when a reply is not in `cache`."""

    config: ComponentConfig
    prompts: dict[str, Template]
    cache: FileStore

    @property
    def model_name(self) -> str:
        return str(self.config.options.get("model", self.config.name))

    @cached_property
    def _llm(self) -> Llm:
        return registry.create_component("llm", self.config.name, self.config.options)

    def request_reply(self, messages: Sequence[Message], schema: Schema) -> str:
        request = json.dumps([self.config.model_dump(mode="json"), messages, schema], sort_keys=True)
        filename = f"{REPLIES}/{hashlib.sha256(request.encode()).hexdigest()[:32]}.json"
        if self.cache.has_file(filename) and isinstance(reply := self.cache.read_json(filename), str):
            return reply
        reply = self._llm.complete_json(messages, schema)
        if parse_reply(reply) is not None:  # An invalid reply is not cached, so that a retry can succeed.
            self.cache.write_json(filename, reply)
        return reply

    def request_interpretation(
        self, sample: Sample, metadata: GameMetadata | None, facts: str
    ) -> dict[str, list[Statement]]:
        """Return the statements of each step, true or not: inputs to lines, lines to actions, and a summary.

        Each step is a new conversation, which is told the claims of the earlier ones that held.
        """
        statements: dict[str, list[Statement]] = {}
        verified: list[str] = []
        for step in ("lines", "actions", "interpretation"):
            fields = {
                "lines": ", ".join(list_target_lines(sample)),
                "verified": "\n".join(dict.fromkeys(verified)) or "- None.",
            }
            messages = self._make_messages(step, sample, metadata, facts=facts, **fields)
            request_reply = partial(self.request_reply, schema=build_reply_schema(step, sample))
            if step == "interpretation":
                statements[step] = request_statements(
                    request_reply, messages, self.prompts["correction"], sample.states, sample
                )
                continue
            statements[step] = parse_reply(request_reply(messages)) or []
            for statement in statements[step]:
                claims = verify_statement(statement, sample.states, sample).verified_claims
                verified += [f"- {describe_claim(claim, sample.states)}" for claim, _ in claims]
        return statements

    def request_decision(
        self, sample: Sample, metadata: GameMetadata | None, facts: str, state: PolicyStates
    ) -> list[Statement]:
        """Return the statements about the single `state`, true or not."""
        messages = self._make_messages("decision", sample, metadata, facts=facts)
        request_reply = partial(self.request_reply, schema=build_reply_schema("decision", sample))
        return request_statements(request_reply, messages, self.prompts["correction"], state)

    def _make_messages(
        self, step: str, sample: Sample, metadata: GameMetadata | None, **fields: str
    ) -> list[Message]:
        grounding = render_grounding(
            self.prompts["grounding"], sample.states, sample.agent.env_info, metadata
        )
        return [
            Message(role="system", content=grounding),
            Message(role="user", content=self.prompts[step].safe_substitute(fields)),
        ]


def request_statements(
    request_reply: Callable[[Sequence[Message]], str],
    messages: list[Message],
    correction: Template,
    states: PolicyStates,
    sample: Sample | None = None,
) -> list[Statement]:
    """Return all statements of the model, true or not, after sending its errors on `states` back once.

    Raises `LlmError` if there is no statement.
    """
    reply = request_reply(messages)
    statements = parse_reply(reply) or []
    results = [verify_statement(statement, states, sample) for statement in statements]
    errors = [
        f'- "{result.statement.text}": {"; ".join(result.errors)}' for result in results if result.errors
    ]
    if statements and not errors:
        return statements
    feedback = correction.safe_substitute(faults="\n".join(errors) or "- It had no statements in JSON form.")
    messages = [*messages, Message(role="assistant", content=reply), Message(role="user", content=feedback)]
    try:
        statements += [item for item in parse_reply(request_reply(messages)) or [] if item not in statements]
    except LlmError:
        if not statements:
            raise
    if not statements:
        raise LlmError("Neither of its two replies had statements in the requested JSON form.")
    return statements


def render_statements(
    model_name: str, statements: list[Statement], states: PolicyStates, sample: Sample | None = None
) -> str:
    """Return a Markdown section of the `statements` that hold in `states`, each with what was tested."""
    results = [verify_statement(statement, states, sample) for statement in statements]
    lines = []
    for text, result in {result.statement.text: result for result in results if not result.errors}.items():
        lines.append(f"- {escape_markdown(text)}")
        for claim, claim_result in result.verified_claims:
            lines.append(f"  - *Tested:* {describe_claim(claim, states)} ({claim_result.evidence}).")
    verified_count = sum(len(result.verified_claims) for result in results)
    claim_count = sum(len(statement.claims) for statement in statements)
    summary = f"{verified_count} of the model's {claim_count} claims held when tested against the formula."
    if rejected_count := sum(bool(result.errors) for result in results):
        summary += f" {rejected_count} of its {len(results)} statements lacked support and are not shown."
    heading = f"## In the words of {escape_markdown(model_name)}"
    return "\n\n".join(filter(None, [heading, "\n".join(lines), summary]))
