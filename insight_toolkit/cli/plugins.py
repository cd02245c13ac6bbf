"""`insight plugins`."""

import json
import shlex
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from insight_toolkit.cli.terminal import print_error, print_result, show_table
from insight_toolkit.common.errors import UserError, format_suggestion

if TYPE_CHECKING:
    from insight_toolkit.registry import Component

app = typer.Typer(help="List, inspect, check and write components.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A component, as NAME or KIND/NAME.")]


@app.command("list")
def list_components() -> None:
    """List the installed components, and the plugins that failed to load."""
    from insight_toolkit import registry

    installed = registry.discover_components()
    rows = []
    for each in sorted(installed.components, key=lambda each: registry.KINDS.index(each.kind)):
        problem = registry.describe_missing_requirements(each)
        if len(installed.find_components(each.kind, each.name)) > 1:
            problem = "unusable: its name is claimed twice"
        rows.append((each.kind, each.name, each.distribution, each.summary + (problem and f" ({problem})")))
    show_table(("kind", "name", "from", "summary"), rows)
    for failure in installed.failures:
        print_error(f"The plugin {failure.distribution} failed to load: {failure.reason}")


@app.command("show")
def show_component(name: Name) -> None:
    """Show a component's options and their defaults."""
    from insight_toolkit import registry

    component = _find_component(name)
    print_result(f"{component.kind} {component.name}: {component.summary}")
    print_result(f"From {component.distribution}, at {component.target}")
    print_result(f"Observations: {', '.join(component.observations)}")
    print_result(f"Actions: {', '.join(component.actions)}\n")
    if missing := registry.describe_missing_requirements(component):
        print_result(f"It {missing}.")
        return
    schema = registry.load_component(component.kind, component.name).Options.model_json_schema()
    rows = [
        (key, json.dumps(field["default"]) if "default" in field else "", field.get("description", ""))
        for key, field in schema["properties"].items()
    ]
    if rows:
        show_table(("option", "default", "meaning"), rows)
    else:
        print_result("It has no options.")


@app.command("check")
def check_component(
    name: Name,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="Check it with this option.")
    ] = None,
    env: Annotated[
        str, typer.Option(metavar="ID", help="The environment that a teacher plays.")
    ] = "CartPole-v1",
) -> None:
    """Run the conformance rules of a component's interface. Exits 1 if one fails."""
    from insight_toolkit import registry, testing
    from insight_toolkit.common.validation import validate_data
    from insight_toolkit.config.layers import make_layer_locator, make_override_layer, merge_values

    component = _find_component(name)
    target = registry.load_component(component.kind, component.name)
    layers = [make_override_layer(each) for each in overrides or ()]
    values: object = reduce(merge_values, (layer.data for layer in layers), {})
    locator = make_layer_locator(layers) if layers else "Add --set OPTION=VALUE"
    options = validate_data(target.Options, values, locator)
    rules, pass_count = testing.rules(component.kind), 0
    for rule in rules:
        try:
            rule.check(target, options.model_dump(), env)
        except testing.ConformanceError as error:
            print_result(f"FAILED  {rule}: {error}")
        else:
            pass_count += 1
            print_result(f"ok      {rule}")
    print_result(f"The {component.kind} {component.name} passes {pass_count} of {len(rules)} rules.")
    if pass_count < len(rules):
        raise typer.Exit(1)


@app.command("new")
def create_plugin(
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND", help="segmenter, tracker, backbone, symbolic, algorithm, llm, teacher or game."
        ),
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The component's name in configs.")],
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="The output directory [default: insight-NAME]")
    ] = None,
) -> None:
    """Write a plugin package with a small working component and its tests."""
    from insight_toolkit.cli.scaffolding import write_plugin

    directory = write_plugin(kind, name, output_directory)
    print_result(f"Wrote {directory}. Install and test it with:")
    print_result(f'  cd {shlex.quote(str(directory))} && pip install -e ".[test]" && pytest')


def _find_component(name: str) -> "Component":
    from insight_toolkit import registry

    components = registry.discover_components().components
    kinds = {each.kind: each.name for each in components if name in (each.name, f"{each.kind}/{each.name}")}
    if len(kinds) > 1:
        raise UserError(f"Say which one: {' or '.join(f'{kind}/{name}' for kind in kinds)}.")
    if not kinds:
        hint = format_suggestion(name.rpartition("/")[2], (each.name for each in components))
        raise UserError(f"There is no component named '{name}'.{hint or ' See `insight plugins list`.'}")
    return registry.find_component(*kinds.popitem())
