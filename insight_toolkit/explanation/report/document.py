"""Assembles report.html."""

import base64
import hashlib
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np
from markdown_it import MarkdownIt
from markupsafe import Markup

from insight_toolkit.agent import Agent
from insight_toolkit.common.text import format_score
from insight_toolkit.explanation.analysis.episodes import record_episodes
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.explainer import REPLAY_SEED_NAMESPACE, Explainer
from insight_toolkit.explanation.outputs import check_output, write_output
from insight_toolkit.explanation.report import charts
from insight_toolkit.explanation.report.replay import make_data_url, record_replay
from insight_toolkit.explanation.report.typesetting import typeset_policy
from insight_toolkit.explanation.text.phrases import describe_quantity, describe_topic
from insight_toolkit.runs.artifacts import (
    CONFIG,
    CONTACT_SHEET,
    POLICY_INDEX,
    REPORT,
    Evaluation,
    PolicyIndex,
)
from insight_toolkit.runs.audit import LOSS_IMAGE, Audit
from insight_toolkit.runs.policy_edits import find_learned_size

PAGE_DIRECTORY = Path(__file__).parent / "page"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["link", "image", "autolink"])


def write_report(agent: Agent, force: bool = False) -> Path:
    """Write the page for the current policy of `agent`, without calling a model, and return its path.

    Raises `UserError` if a file of the user's would be overwritten without `force`.
    """
    check_output(agent.directory, REPORT, force)
    return write_output(agent.directory, REPORT, _render_page(Explainer(agent)).encode())


def _plot_episode(agent: Agent, states: PolicyStates) -> str:
    episodes = record_episodes(
        agent, agent.directory.config.explain.steps, seed_namespace=REPLAY_SEED_NAMESPACE
    )
    step_count = int(min(np.flatnonzero(episodes.done), default=len(episodes.done) - 1)) + 1
    return charts.plot_episode(
        states.with_states(episodes.inputs[:step_count]), episodes.rewards[:step_count, 0]
    )


def _render_page(explainer: Explainer) -> str:
    agent, states = explainer.agent, explainer.test_sample.states
    directory, is_state = agent.directory, bool(agent.env_info.state)
    script = (PAGE_DIRECTORY / "replay.js").read_text(encoding="utf-8")
    audit = Audit.read(explainer.outputs)
    has_loss_image = audit and audit.losses and explainer.outputs.has_file(LOSS_IMAGE)
    evaluation, metrics = Evaluation.read(directory), directory.read_metrics()
    index = PolicyIndex.read(directory) if directory.has_file(POLICY_INDEX) else None
    active_size = find_learned_size(directory, agent.policy_text) if index else None
    active_entry = (
        next((entry for entry in index.rungs if entry.size == active_size), None) if index else None
    )
    is_actor_symbolic = directory.config.train.actor == "symbolic"
    svgs = {
        "episode": _plot_episode(agent, states) if is_state else None,
        "map": charts.plot_action_map(states),
        "learning": charts.plot_search_curve(metrics)
        if is_state
        else charts.plot_learning_curve(metrics, is_actor_symbolic),
        "perception": charts.plot_detection_error(metrics),
        "ladder": charts.plot_policy_sizes(index.rungs, active_entry) if index else None,
    }
    preview = directory.read_bytes(CONTACT_SHEET) if directory.has_file(CONTACT_SHEET) else None
    describe = describe_quantity if is_state else describe_topic
    topics = [describe(states.variables[name]) for name in charts.select_map_variables(states)]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE_DIRECTORY), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("report.html").render(
        name=explainer.game_name,
        env_info=agent.env_info,
        policy=agent.policy,
        lines=typeset_policy(agent.policy),
        evaluation=evaluation,
        is_evaluated=evaluation is not None and evaluation.is_of(agent.policy),
        is_edited=index is not None and active_entry is None,
        is_actor_symbolic=is_actor_symbolic,
        format_score=format_score,
        is_state=is_state,
        audit=audit,
        is_audited=audit is not None and audit.is_of(agent.policy_text),
        loss_image=has_loss_image and make_data_url(explainer.outputs.read_bytes(LOSS_IMAGE), "image/png"),
        text={name: Markup(_MARKDOWN.render(text)) for name, text in explainer.render_sections().items()},
        map_topics=[Markup(_MARKDOWN.renderInline(topic)) for topic in topics],
        charts={name: svg and make_data_url(svg.encode(), "image/svg+xml") for name, svg in svgs.items()},
        label_preview=preview and make_data_url(preview, "image/png"),
        config=directory.read_text(CONFIG),
        replay=None if is_state else record_replay(explainer.strategy),
        version=version("insight-toolkit"),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
