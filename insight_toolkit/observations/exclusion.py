"""Removes what `variables.exclude` names from a task and from its inputs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from insight_toolkit.api import Kind, Task, Variable
from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.policy.records import INSTANCE_COLUMNS, RecordSchema


class VariableFilter:
    """Holds `task` without the variables, direction attributes and object classes in `exclude`.

    Raises `UserError` if a name is none of those, or if no variable remains.
    """

    def __init__(self, task: Task, kinds: Sequence[Kind], exclude: Sequence[str]) -> None:
        self.task = task
        self._columns: Tensor | None = None
        if not exclude:
            return
        _validate_names(task, kinds, exclude)
        excluded = set(exclude)
        excluded.update(*(task.records.attributes.get(name, ()) for name in exclude))
        columns = [
            index
            for index, variable in enumerate(task.variables)
            if excluded.isdisjoint((variable.name, *variable.sources))
        ]
        if not columns:
            raise UserError("variables.exclude removes every variable. A policy needs at least one.")
        names = {task.variables[index].name for index in columns}
        attributes = {name: own for name, own in task.records.attributes.items() if names.issuperset(own)}
        variables = tuple(_drop_references(task.variables[index], names, attributes) for index in columns)
        collections = {}
        for name, collection in task.records.collections.items():
            # Instances are measured from the player.
            if excluded.isdisjoint((collection.object_class, PLAYER)):
                collections[name] = replace(collection, first_column=len(columns))
                start = collection.first_column
                columns += range(start, start + collection.capacity * len(INSTANCE_COLUMNS))
        self.task = replace(task, variables=variables, records=RecordSchema(attributes, collections))
        self._columns = torch.tensor(columns, device=task.device)

    def select_columns(self, inputs: Tensor) -> Tensor:
        """Return the inputs of `self.task` from the (envs, inputs) of the unfiltered task."""
        return inputs if self._columns is None else inputs.index_select(1, self._columns)


def _validate_names(task: Task, kinds: Sequence[Kind], exclude: Sequence[str]) -> None:
    class_names = [kind.name for kind in kinds]
    known = [*class_names, *task.records.attributes, *(variable.name for variable in task.variables)]
    for name in exclude:
        if name not in known:
            hint = format_suggestion(name, known) or f" The object classes: {', '.join(class_names)}."
            raise UserError(
                f"variables.exclude: '{name}' is not a variable, direction attribute or class.{hint}"
            )


def _drop_references(variable: Variable, names: set[str], attributes: Collection[str]) -> Variable:
    """Return `variable` without its references to anything outside `names` and `attributes`."""
    return replace(
        variable,
        presence=variable.presence if variable.presence in names else "",
        velocity=variable.velocity if variable.velocity in names else "",
        difference_of=variable.difference_of if names.issuperset(variable.difference_of or ()) else None,
        direction=variable.direction if variable.quantity in attributes else "",
        baseline=variable.baseline if variable.baseline in attributes else "",
    )
