"""Exports an EQL network as policy text, in the variables' own units."""

import math

import torch
from torch import Tensor

from insight_plugins.symbolic.eql.network import ACTIVATIONS, EqlNetwork
from insight_toolkit import api


@torch.no_grad()
def export_policy(network: EqlNetwork, task: api.Task, states: Tensor) -> str:
    """Return the policy text of `network`, rounded so that it keeps its actions in `states`."""
    inputs, weights = network.compute_inputs(states).cpu(), (network.weights * network.mask).cpu()
    input_count, argument_count = network.input_count, network.argument_count
    active_fractions = (inputs @ weights[:input_count] > 0).float().mean(0)
    saliencies = weights[: input_count - 1] * inputs[:, :-1].std(0, correction=0)[:, None]
    weights[: input_count - 1] /= network.scales.cpu()[:, None]
    units = network.get_active_unit_mask().nonzero()[:, 0].tolist()
    unit_columns = {unit: (network.argument_units == unit).nonzero()[:, 0].tolist() for unit in units}
    row_names = dict(enumerate([*(variable.name for variable in task.variables), ""]))
    row_names |= {input_count + unit: f"t{number}" for number, unit in enumerate(units, 1)}

    def list_terms(column: int) -> list[tuple[float, str]]:
        """The variables come first, by decreasing saliency, then the units and the bias."""
        rows = saliencies[:, column].abs().argsort(descending=True, stable=True).tolist()
        rows += [*(input_count + unit for unit in units), input_count - 1]
        values = weights[:, column].tolist()
        return [(values[row], row_names[row]) for row in rows if values[row]]

    # For readability, each argument's first coefficient becomes 1 or -1, and the outputs' stay below 100.
    for unit, columns in unit_columns.items():
        for column in columns:
            scale = abs(list_terms(column)[0][0])
            weights[:, column] /= scale
            weights[input_count + unit] *= scale ** network.units[unit].degree
    max_weight = max(float(weights[:, argument_count:].abs().max()), 1.0)
    weights[:, argument_count:] /= 10 ** max(0, math.floor(math.log10(max_weight)) - 1)
    outputs = {name: list_terms(column) for column, name in enumerate(network.control_names, argument_count)}
    action_names = {action.name for action in task.actions}
    names = {name: f"logit_{name}" if name in action_names else f"press_{name}" for name in outputs}

    def add_lines(builder: api.PolicyBuilder) -> None:
        for unit, columns in unit_columns.items():
            if network.units[unit] is ACTIVATIONS["gate"]:
                causes = _describe_causes(task, saliencies[:, columns[0]])
                builder.add_comment(f"Active in {active_fractions[columns[0]]:.0%} of steps{causes}.")
            arguments = (builder.format_sum(list_terms(column)) for column in columns)
            builder.add_line(row_names[input_count + unit], network.units[unit].template.format(*arguments))
        builder.end_section()
        for name, terms in outputs.items():
            builder.add_line(names[name], builder.format_sum(terms))
        for action in task.actions:
            if action.name not in outputs:
                parts = [(1.0, names[part]) for part in action.parts if outputs[part]]
                builder.add_line(f"logit_{action.name}", builder.format_sum(parts))

    actions = network(states).argmax(1).cpu().numpy()
    return api.PolicyBuilder.build_rounded(add_lines, task.parse, states.cpu().numpy(), actions)


def _describe_causes(task: api.Task, saliencies: Tensor) -> str:
    """Describe the one or two variables that most increase a gate's argument."""
    magnitudes = saliencies.abs()
    rows = [row for row in magnitudes.argsort(descending=True)[:2] if magnitudes[row] > magnitudes.max() / 3]
    causes = " and ".join(task.variables[row].describe_extreme(bool(saliencies[row] > 0)) for row in rows)
    return causes and f", more so as {causes}"
