"""`insight run`, and the arguments that every command which reads a config shares."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import print_result

if TYPE_CHECKING:
    from insight_toolkit.runs import RunDirectory

Source = Annotated[
    str, typer.Argument(metavar="GAME|CONFIG.yaml", help="A game, such as pong, or a config file.")
]
Recipe = Annotated[
    str | None, typer.Option(metavar="NAME", help="The settings to start from [default: fast]")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting, such as train.horizon=128."),
]


def run(
    source: Source,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run directory [default: runs/GAME]")
    ] = None,
    recipe: Recipe = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="All learning steps, such as 2e6.")] = None,
    seed: Annotated[str | None, typer.Option(metavar="N", help="The random seed [default: 0]")] = None,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda", help="Where networks run.")] = None,
    overrides: Overrides = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="STAGE",
            help="Stop after record, label, pretrain, train, extract, search, evaluate or explain.",
        ),
    ] = None,
    perception_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Reuse that run's record, label and pretrain stages.")
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A Stable-Baselines3 model to distill. It is a pickle: trust it."),
    ] = None,
) -> None:
    """Learn a game, from pixels or state to an explained formula.

    Running the same command again skips what is finished and resumes the rest. With a larger --steps, it
    continues training.
    """
    from insight_toolkit.common.yaml_io import parse_yaml
    from insight_toolkit.config.layers import make_setting_layer
    from insight_toolkit.pipeline import runner
    from insight_toolkit.pipeline.validation import load_run_config

    flags = [
        make_setting_layer(key, parse_yaml(value, f"--{key}"), f"--{key}")
        for key, value in {"steps": steps, "seed": seed, "device": device}.items()
        if value is not None
    ]
    # This layer is first, because selecting a component discards the options that were set before.
    component = {"name": "sb3", "options": {"model": teacher}}
    teacher_layers = [] if teacher is None else [make_setting_layer("teacher", component, "--teacher")]
    config = load_run_config(source, recipe, [*teacher_layers, *(overrides or ()), *flags])
    stages = runner.get_stages_until(until, config)
    with show_progress() as progress:
        directory = runner.run_pipeline(config, out, until, progress, perception_from)
    if "evaluate" in (stage.name for stage in stages):
        _show_result(directory)
    else:
        print_result(f"Stopped after {until}. The files are in {directory.path}. Omit --until to continue.")


def _show_result(directory: "RunDirectory") -> None:
    from insight_toolkit.runs import artifacts

    print_result(f"\n{directory.read_text(artifacts.POLICY).strip()}\n")
    if evaluation := artifacts.Evaluation.read(directory):
        print_result("\n".join(evaluation.summarize()) + "\n")
    descriptions = {
        artifacts.POLICY: "the policy, exactly as it is executed",
        artifacts.EVALUATION: "its scores",
        artifacts.EXPLANATION: "its explanation",
        artifacts.REPORT: "all results on one page",
    }
    width = max(len(str(directory.path / name)) for name in descriptions)
    for name in filter(directory.has_file, descriptions):
        print_result(f"{directory.path / name!s:<{width}}  {descriptions[name]}")
