"""`insight card`: writes a card from the classes of a run."""

from pathlib import Path
from typing import Annotated

import typer

from insight_toolkit.cli.terminal import RunArgument, print_result
from insight_toolkit.common.errors import UserError

app = typer.Typer(help="Write a game card.", no_args_is_help=True)


@app.command("init")
def write_card(
    run: RunArgument,
    output_path: Annotated[Path, typer.Option("--out", help="A new file.")] = Path("card.yaml"),
) -> None:
    """Write the classes that a run's label stage found as a card, to edit and pass as label.card."""
    from insight_toolkit.common.yaml_io import dump_yaml
    from insight_toolkit.perception.labeling.catalog import ClassCatalog
    from insight_toolkit.runs import RunDirectory, artifacts

    catalog = artifacts.read_model(RunDirectory.open(run), artifacts.CATALOG, ClassCatalog)
    objects = {
        name: spec.model_dump(mode="json", exclude_defaults=True)
        for name, spec in catalog.things.items()
        if spec.looks
    }
    try:
        with output_path.open("x", encoding="utf-8") as file:
            file.write(dump_yaml({"goal": "", "complete": True, "objects": objects}))
    except OSError as error:
        raise UserError(f"Cannot write {output_path}: {error.strerror}. Choose another --out.") from None
    print_result(f"Edit {output_path}, then start a run with --set label.card={output_path}")
