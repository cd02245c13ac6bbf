"""Writes explanation.md: verified statements about the policy."""

import logging

from insight_toolkit.agent import Agent
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.metadata import load_metadata
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.llm.explainer import LlmExplainer
from insight_toolkit.explanation.llm.templates import load_prompts
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import CARD, EXPLANATION

logger = logging.getLogger(__name__)


def run_stage(directory: RunDirectory) -> None:
    config = directory.config
    metadata = load_metadata(config.env, config.label.card)
    directory.write_json(CARD, metadata and metadata.model_dump(mode="json"))
    explainer = Explainer(Agent(directory))
    # Written before the model is called, so that it survives an interruption.
    directory.write_text(EXPLANATION, explainer.explain_policy())
    if config.llm is None:
        return
    try:
        llm = LlmExplainer(config.llm, load_prompts(config.explain.prompts), explainer.outputs)
    except UserError as error:
        logger.warning("The model was not called. %s", error)
    else:
        directory.write_text(EXPLANATION, explainer.explain_policy(llm))
