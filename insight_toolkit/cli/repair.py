"""The commands that find and repair a policy's flaws: `insight audit` and `insight tune`."""

import json
import math
import shlex
from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.scoring import EpisodesOption, JsonOption, SeedOption
from insight_toolkit.cli.terminal import RunArgument, print_error, print_result, show_table
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.text import format_score


class InterventionGroup(StrEnum):
    INPUTS = "inputs"
    LINES = "lines"
    NOISE = "noise"
    VARIANTS = "variants"


def audit_run(
    run: RunArgument,
    only: Annotated[
        list[InterventionGroup] | None,
        typer.Option(case_sensitive=False, help="Play only this group of interventions. May be repeated."),
    ] = None,
    episodes: Annotated[
        int, typer.Option(metavar="N", help="The number of episodes for each intervention.")
    ] = 10,
    max_episode_steps: Annotated[
        int, typer.Option(metavar="N", help="An episode is cut off after this many steps.")
    ] = 3000,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Processes for an Atari game. By default one a core, up to 8."),
    ] = None,
    seed: SeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure what the score depends on, and record the last steps before each loss.

    Hides and freezes each object class, removes each line, adds noise and delay, and plays other game modes.
    """
    from insight_toolkit.agent import load_agent
    from insight_toolkit.pipeline.auditing.runner import audit_agent
    from insight_toolkit.pipeline.comparison.aggregation import describe_small_sample
    from insight_toolkit.pipeline.comparison.paired import describe_protocol
    from insight_toolkit.runs.audit import AUDIT, LOSS_IMAGE
    from insight_toolkit.runs.directory import OutputStore

    agent = load_agent(run)
    with show_progress():
        audit = audit_agent(agent, episodes, max_episode_steps, seed, only or (), jobs)
    outputs = OutputStore(agent.directory)
    if as_json:
        print_result(audit.model_dump_json(exclude_none=True))
    else:
        protocol = f"{describe_protocol(audit.baseline)}, of at most {max_episode_steps:,} steps"
        print_result("\n".join([f"Score {audit.baseline} over {protocol}.", *audit.findings, ""]))
        if audit.effects:
            rows = [
                (
                    each.description,
                    format_score(each.mean),
                    each.format_difference(),
                    "*" * each.is_significant,
                )
                for each in audit.effects
            ]
            show_table(["Intervention", "Score", "Change", ""], rows)
            print_result(
                "\nChanges are paired by seed, with 95% bootstrap intervals. * marks a significant one."
            )
        if audit.losses:
            counts = Counter(loss.cause for loss in audit.losses)
            summary = ", ".join(f"{cause}: {count}" for cause, count in counts.items())
            print_result(f"The last steps before losses ({summary}): {outputs.get_path(LOSS_IMAGE)}")
    for note in (*describe_small_sample(episodes, "episode"), f"Wrote {outputs.get_path(AUDIT)}."):
        print_error(note)


def _parse_step_count(text: str) -> int:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not value.is_integer():
        raise UserError(f"--steps must be a whole number, such as 200000 or 2e5, not '{text}'.")
    return int(value)


def tune_run(
    run: RunArgument,
    steps: Annotated[str, typer.Option(metavar="N", help="The number of environment steps.")] = "500000",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Tune a copy of the run in this new directory [default: in place]"),
    ] = None,
    episodes: EpisodesOption = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="The seed of training and of the scores [default: the run's]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Refit the numbers of policy.txt on reward, keeping its form, names and comments.

    The previous text is kept in the run, and both are scored on the same seeds.
    """
    step_count = _parse_step_count(steps)
    from insight_toolkit.agent import load_agent
    from insight_toolkit.pipeline.comparison.aggregation import describe_small_sample
    from insight_toolkit.pipeline.comparison.paired import describe_protocol
    from insight_toolkit.pipeline.tuning import tune_agent

    agent = load_agent(run)
    with show_progress():
        result = tune_agent(agent, step_count, out, episodes, seed)
    backup = result.backup_path and str(result.backup_path)
    if as_json:
        before = result.before.model_dump(exclude_none=True) | {"file": backup}
        after = result.after.model_dump(exclude_none=True) | {"file": str(result.path), "policy": result.text}
        print_result(json.dumps({"before": before, "after": after, "difference": asdict(result.difference)}))
    else:
        print_result(result.text.rstrip() + "\n")
        print_result(f"Mean of {describe_protocol(result.after)}, with a 95% bootstrap interval:")
        print_result(f"before      {result.before}" + f", kept in {backup}" * bool(backup))
        print_result(f"after       {result.after}, in {result.path}")
        print_result(f"difference  {result.difference}, paired by seed")
    notes = describe_small_sample(len(result.after.returns), "episode")
    if lines := ", ".join(map(str, result.sign_change_lines)):
        notes.append(
            f"Lines on which a number changed its sign: {lines}. Check that their comments still hold."
        )
    if backup and result.difference.mean < 0:
        notes.append(
            f"The score fell. To restore the previous text: {shlex.join(['cp', backup, str(result.path)])}"
        )
    for note in notes:
        print_error(note)
