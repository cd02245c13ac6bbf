"""`insight play`."""

from pathlib import Path
from typing import Annotated

import typer

from insight_toolkit.cli.explain import ForceOption
from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import RunArgument, print_result

MAX_STEP_COUNT = 5_000


def play(
    run: RunArgument,
    video: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .gif or .mp4 file [default: play.gif, with the run]"),
    ] = None,
    steps: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_STEP_COUNT, help="From pixels, 15 make a second.")
    ] = 450,
    force: ForceOption = False,
) -> None:
    """Make a video of the agent, with what it sees and its logits."""
    from insight_toolkit.agent import load_agent
    from insight_toolkit.explanation.report.video import write_video
    from insight_toolkit.pipeline.state_video import write_state_video

    agent = load_agent(run)
    with show_progress():
        path, reward = (write_state_video if agent.env_info.state else write_video)(
            agent, video, steps, force
        )
    print_result(f"Scored {reward:zg} in {steps:,} steps. Saved as {path}")
