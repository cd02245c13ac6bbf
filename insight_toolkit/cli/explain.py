"""`insight explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import RunArgument, escape_control_characters, print_error, print_result
from insight_toolkit.common.errors import UserError

if TYPE_CHECKING:
    from insight_toolkit.config import ComponentConfig

ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite the output file even if it is your own.")
]
MAX_STEP = 30_000


def explain(
    run: RunArgument,
    step: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=MAX_STEP, help="Explain one step of the report's replay instead."
        ),
    ] = None,
    llm: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Add a model's words: a LiteLLM name, or transformers:NAME."),
    ] = None,
    llm_options: Annotated[
        list[str] | None,
        typer.Option("--llm-option", metavar="KEY=VALUE", help="An option of the model, such as timeout=30."),
    ] = None,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A directory of prompts to use in place of the built-in ones."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Say what the policy does, in words that are tested against it.

    No model is called unless --llm names one, whatever the run's config says.
    """
    from insight_toolkit.agent import load_agent
    from insight_toolkit.explanation.explainer import Explainer
    from insight_toolkit.explanation.llm.explainer import LlmExplainer
    from insight_toolkit.explanation.llm.templates import load_prompts
    from insight_toolkit.explanation.outputs import check_output, write_output
    from insight_toolkit.runs.artifacts import EXPLANATION

    if llm is None and (llm_options or prompts):
        raise UserError("--llm-option and --prompts need a model. Name one with --llm.")
    agent = load_agent(run)
    explainer, model = Explainer(agent), None
    if llm is not None:
        model = LlmExplainer(parse_llm(llm, llm_options or []), load_prompts(prompts), explainer.outputs)
    if step is None:
        check_output(agent.directory, EXPLANATION, force)
        if model:
            explainer.check_narration_output(force)
    with show_progress():
        text = explainer.explain_policy(model) if step is None else explainer.explain_step(step, model)
    _show_markdown(text)
    if step is None:
        print_error(f"Saved as {write_output(agent.directory, EXPLANATION, text.encode())}")


def parse_llm(model: str, settings: list[str]) -> "ComponentConfig":
    """`PLUGIN` and `PLUGIN:MODEL` select an installed llm. Any other `model` is passed to LiteLLM."""
    from insight_toolkit import registry
    from insight_toolkit.common.validation import validate_data
    from insight_toolkit.config import ComponentConfig

    plugin, _, name = model.partition(":")
    if not registry.discover_components().find_components("llm", plugin):
        plugin, name = "litellm", model
    options = {"model": name} if name else {}
    for setting in settings:
        key, equals, options[key] = setting.partition("=")
        if not equals:
            raise UserError("--llm-option takes KEY=VALUE, such as timeout=30.")
    validated = validate_data(registry.load_component("llm", plugin).Options, options, f"The llm '{plugin}'")
    return ComponentConfig(name=plugin, options=validated.model_dump(mode="json"))


def _show_markdown(text: str) -> None:
    if not sys.stdout.isatty():
        print_result(text.rstrip())
        return
    from rich.console import Console
    from rich.markdown import Markdown

    console = Console()
    console.print(Markdown(escape_control_characters(text), hyperlinks=False), width=min(console.width, 100))
