"""Explains the current policy of a run, from episodes that it plays on demand."""

import logging
from collections.abc import Callable
from functools import cached_property

from pydantic import BaseModel, Field

from insight_toolkit.agent import Agent
from insight_toolkit.api import LlmError
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.validation import validate_data
from insight_toolkit.config.metadata import GameMetadata, find_builtin_metadata
from insight_toolkit.envs.factory import is_atari, strip_module
from insight_toolkit.explanation.analysis.episodes import Episodes, join_episodes, record_episodes
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.strategy import Strategy, find_strategy
from insight_toolkit.explanation.llm.explainer import LlmExplainer, render_statements
from insight_toolkit.explanation.llm.verification import Statement
from insight_toolkit.explanation.outputs import check_overwrite
from insight_toolkit.explanation.text import policy as policy_text
from insight_toolkit.explanation.text.decision import render_decision, render_object_effects
from insight_toolkit.explanation.text.phrases import escape_markdown
from insight_toolkit.explanation.text.strategy import render_evidence, render_opening
from insight_toolkit.runs.artifacts import CARD, NARRATION, read_model
from insight_toolkit.runs.directory import OutputStore

logger = logging.getLogger(__name__)

REPLAY_SEED_NAMESPACE = "replay"
"""Seeds the episode that `explain --step`, the report and the video all show."""


class _Narration(BaseModel):
    model: str
    policy: str
    statements: list[Statement] = Field(max_length=100)


def _read_metadata(agent: Agent) -> GameMetadata | None:
    """Return the card that the run stored. The path in its config is untrusted, so it is not read."""
    directory = agent.directory
    if not directory.has_file(CARD):
        return find_builtin_metadata(agent.env_info.id)
    data = directory.read_json(CARD)
    return None if data is None else validate_data(GameMetadata, data, directory.path / CARD)


class Explainer:
    """Explains `agent` in Markdown. If an `llm` fails, that is logged and only its section is omitted."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.metadata = _read_metadata(agent)
        self.outputs = OutputStore(agent.directory)
        self.game_name = strip_module(agent.env_info.id).removeprefix("ALE/").rsplit("-v", 1)[0]

    @cached_property
    def _strata(self) -> list[Episodes]:
        """Two sets of episodes. On Atari, where the score is measured with sticky actions, one has them."""
        config = self.agent.directory.config
        sticky_probability = config.evaluate.sticky * is_atari(self.agent.env_info.id)
        return [
            record_episodes(self.agent, config.explain.steps, config.explain.games, namespace, probability)
            for namespace, probability in (("explain", 0.0), ("explain sticky", sticky_probability))
        ]

    @cached_property
    def fit_sample(self) -> Sample:
        return Sample(self.agent, join_episodes(self._strata, slice(0, None, 2)))

    @cached_property
    def test_sample(self) -> Sample:
        """The held-out episodes. Every reported figure is measured on these."""
        return Sample(self.agent, join_episodes(self._strata, slice(1, None, 2)), self.fit_sample)

    @cached_property
    def strategy(self) -> Strategy:
        return find_strategy(self.fit_sample, self.test_sample)

    def render_facts(self) -> str:
        """Return what a language model is told of the computed explanation."""
        return f"Measured in its games: {render_opening(self.strategy)}"

    def render_sections(self, llm: LlmExplainer | None = None) -> dict[str, str]:
        """Return the sections of the policy's explanation by name, and store the statements of `llm`."""
        sample = self.test_sample
        if llm and (
            statements := self._query_llm(
                llm,
                lambda: llm.request_interpretation(sample, self.metadata, self.render_facts())[
                    "interpretation"
                ],
            )
        ):
            narration = _Narration(model=llm.model_name, policy=self.agent.policy.text, statements=statements)
            self.outputs.write_json(NARRATION, narration.model_dump(mode="json"))
        return {
            "opening": render_opening(self.strategy),
            "narration": self._render_stored_narration(),
            "overview": policy_text.render_overview(sample, self.metadata),
            "evidence": render_evidence(self.strategy),
            "objects": policy_text.render_objects(sample),
            "lines": policy_text.render_lines(sample),
            "variables": policy_text.render_variables(sample.states),
            "formula": policy_text.render_formula(sample.states),
        }

    def explain_policy(self, llm: LlmExplainer | None = None) -> str:
        verb = "controls" if self.agent.env_info.state else "plays"
        title = f"# How the agent {verb} {escape_markdown(self.game_name)}"
        return "\n\n".join(filter(None, [title, *self.render_sections(llm).values()])) + "\n"

    def explain_step(self, step: int, llm: LlmExplainer | None = None) -> str:
        """Explain the decision at the index `step` of the report's replay."""
        episodes = record_episodes(self.agent, step + 1, seed_namespace=REPLAY_SEED_NAMESPACE)
        sample = Sample(self.agent, Episodes(*(array[step:] for array in episodes)), self.fit_sample)
        facts = render_decision(sample.states, self.agent.actions, render_object_effects(sample))
        parts = [f"# Step {step:,} of {escape_markdown(self.game_name)}", facts]
        if llm and (
            statements := self._query_llm(
                llm, lambda: llm.request_decision(self.fit_sample, self.metadata, facts, sample.states)
            )
        ):
            parts.append(render_statements(llm.model_name, statements, sample.states))
        return "\n\n".join(parts) + "\n"

    def _query_llm(self, llm: LlmExplainer, request: Callable[[], list[Statement]]) -> list[Statement]:
        if self.agent.policy.bounds:
            logger.warning(
                "The model was not called: its claims need discrete actions, and these are continuous."
            )
            return []
        try:
            return request()
        except (LlmError, UserError) as error:
            reason = str(error)
        except Exception as error:  # A plugin's message is not shown, because it might contain a key.
            reason = f"Its plugin raised {type(error).__name__}."
        logger.warning(
            "The model %s gave no explanation. %s The computed one is complete.", llm.model_name, reason
        )
        return []

    def check_narration_output(self, force: bool) -> None:
        """Raise `UserError` if storing a model's statements would overwrite a file of the user's."""
        if self.agent.directory.read_only and self._read_narration() is None:
            check_overwrite(self.outputs.get_path(NARRATION), force)

    def _read_narration(self) -> _Narration | None:
        try:
            return read_model(self.outputs, NARRATION, _Narration)
        except UserError:
            return None

    def _render_stored_narration(self) -> str:
        """Stored statements are valid until the policy is edited, and are verified on every use."""
        narration = self._read_narration()
        if narration is None or narration.policy != self.agent.policy.text or self.agent.policy.bounds:
            return ""
        return render_statements(
            narration.model, narration.statements, self.test_sample.states, self.test_sample
        )
