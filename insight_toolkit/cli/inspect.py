"""The commands on a trained agent: `insight export`, `ladder`, `rename` and `zoo`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from insight_toolkit.cli.terminal import RunArgument, print_result, show_table
from insight_toolkit.common.text import format_score

zoo_app = typer.Typer(help="List the agents that ship with the package, or copy one.", no_args_is_help=True)


class ExportFormat(StrEnum):
    PYTHON = "python"
    LATEX = "latex"
    SYMPY = "sympy"


def export_policy(
    run: RunArgument,
    export_format: Annotated[
        ExportFormat, typer.Option("--format", case_sensitive=False, help="The output format.")
    ] = ExportFormat.PYTHON,
) -> None:
    """Print the policy as a Python module, LaTeX or SymPy expressions."""
    from insight_toolkit.agent import load_agent
    from insight_toolkit.policy.export import to_latex, to_python

    agent = load_agent(run)
    policy = agent.policy
    if export_format is ExportFormat.SYMPY:
        from insight_toolkit.policy.algebra import format_sympy

        print_result(format_sympy(policy).rstrip())
    elif export_format is ExportFormat.PYTHON and agent.env_info.state:
        from insight_toolkit.pipeline.controller import export_controller

        print_result(export_controller(agent).rstrip())
    else:
        print_result((to_latex if export_format is ExportFormat.LATEX else to_python)(policy).rstrip())


def list_policies(
    run: RunArgument,
    use: Annotated[
        int | None, typer.Option(metavar="SIZE", help="Copy the policy of this size to policy.txt.")
    ] = None,
) -> None:
    """Show the best policy's score at each size, or switch size."""
    from insight_toolkit.runs import RunDirectory, artifacts
    from insight_toolkit.runs.policy_edits import find_learned_size, read_current_policy

    directory = RunDirectory.open(run)
    if use is not None:
        with directory.lock():
            if backup := artifacts.activate_policy(directory, use):
                print_result(f"Your edited policy is kept in {directory.path / backup}")
    index, rows = artifacts.PolicyIndex.read(directory), []
    active_size = find_learned_size(directory, read_current_policy(directory))
    for entry in index.rungs:
        name, status = artifacts.get_policy_name(entry.size), "in use" * (entry.size == active_size)
        rows.append((entry.size, entry.terms, format_score(entry.score), name, status))
    show_table(["Size", "Terms", "Score", "File", ""], rows)
    print_result(
        "\nScores are means over the selection episodes. `insight evaluate` plays held-out episodes."
    )
    if active_size is None:
        state = "was edited" if directory.has_file(artifacts.POLICY) else "is missing"
        print_result(f"{artifacts.POLICY} {state}. `--use {index.chosen}` restores the learned policy.")
    evaluation = artifacts.Evaluation.read(directory)
    if (
        evaluation
        and not evaluation.has_learned
        and (size := find_learned_size(directory, evaluation.policy))
    ):
        print_result(
            f"Nothing was learned: size {size} is not clearly better than a constant or random policy."
        )


def rename_object_class(
    run: RunArgument,
    old: Annotated[str, typer.Argument(help="An object's name, as on the contact sheet: red_small_1.")],
    new: Annotated[str, typer.Argument(help="Its new name: ball.")],
) -> None:
    """Rename an object and its variables, without training again."""
    from insight_toolkit.pipeline.rename import rename_object
    from insight_toolkit.runs import RunDirectory, artifacts

    directory = RunDirectory.open(run)
    rename_object(directory, old, new)
    print_result(f"{old} is now {new}.")
    if directory.has_file(artifacts.POLICY):
        print_result("Run `insight explain` and `insight report` to update their output.")


@zoo_app.command("list")
def list_agents() -> None:
    """Show each agent's size and score."""
    from insight_toolkit.runs import RunDirectory, artifacts, zoo

    rows = []
    for name in zoo.list_agents():
        directory = RunDirectory.open(f"zoo:{name}")
        if evaluation := artifacts.Evaluation.read(directory):
            rows.append((f"zoo:{name}", evaluation.terms, evaluation, f"{directory.config.steps:,}"))
    show_table(["Agent", "Terms", "Score", "Steps"], rows)
    print_result("\nMean scores with sticky actions, with 95% bootstrap intervals.")


@zoo_app.command("copy")
def copy_agent(
    game: Annotated[str, typer.Argument(help="Such as pong or zoo:pong.")],
    directory: Annotated[Path, typer.Argument(help="A new or empty directory.")],
) -> None:
    """Copy an agent to a directory in which you can edit its policy."""
    from insight_toolkit.runs import artifacts, zoo

    zoo.copy_agent(game, directory)
    print_result(f"Edit {directory / artifacts.POLICY}, then: insight evaluate {directory}")
