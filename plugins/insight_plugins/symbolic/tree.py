"""The `tree` symbolic learner: a decision tree distilled as in VIPER (Bastani, Pu and Solar-Lezama, 2018)."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor

from insight_plugins.symbolic.state_buffer import StateBuffer, resize_state_buffer
from insight_toolkit import api

BUFFER_CAPACITY = 65_536
MAX_DEPTH = 30
INVERSE_TEMPERATURE = 30.0
"""Scales the tree's logits of 0 and 1, so that sampling from them is greedy."""


@dataclass(frozen=True)
class Split:
    variable: str
    threshold: str
    below: "Node"
    above: "Node"


Node = Split | int
"""A leaf is the index of an action."""


class Tree(api.SymbolicLearner):
    """Fits a decision tree to the teacher's actions by DAgger."""

    class Options(api.Options):
        repeats: int = Field(2, ge=1, le=100)
        """The number of rounds at each of `extract.sizes`."""
        iterations: int = Field(4, ge=1, le=100)
        """DAgger iterations in a round: the tree plays, and is refitted with the states that it visited."""

    batches: Tensor
    """The number of batches of states collected so far."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self._options, self._task = options, task
        self.buffer = StateBuffer(task, BUFFER_CAPACITY)
        self.register_buffer("batches", torch.tensor(0))
        self.register_load_state_dict_pre_hook(resize_state_buffer)

    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        return [size for size in sorted(set(sizes), reverse=True) for _ in range(self._options.repeats)]

    def refine(self, coach: api.Coach, terms: int) -> str:
        steps = min(coach.steps // self._options.iterations, BUFFER_CAPACITY // 4)
        for _ in range(self._options.iterations):
            actor = self._fit_actor(coach, terms) if len(self.buffer.states) else coach.teacher
            self.batches += 1
            # The minimum fraction lets the states of earlier, larger trees decay.
            self.buffer.add_states(coach.visit(actor, steps), 1 / min(int(self.batches), 8))
        return self._fit_tree(coach, terms)

    def _fit_actor(self, coach: api.Coach, terms: int) -> api.Actor:
        policy = self._task.parse(self._fit_tree(coach, terms))
        return lambda states: INVERSE_TEMPERATURE * states.new_tensor(policy.logits(states.cpu().numpy()))

    def _fit_tree(self, coach: api.Coach, terms: int) -> str:
        """Return the text of the tree with the most leaves that fits in `terms`."""
        logits, states = coach.teacher(self.buffer.states).cpu(), self.buffer.states.cpu().numpy()
        # VIPER's weight of a state: the cost of the worst action, with log-probabilities as Q-values.
        weights = (logits.amax(1) - logits.amin(1)).numpy() + 1e-6
        # A split and its leaf take at most 3 terms, but fewer where siblings agree, so the tree is oversized.
        classifier = DecisionTreeClassifier(max_leaf_nodes=max(2, terms), max_depth=MAX_DEPTH, random_state=0)
        tree = classifier.fit(states, logits.argmax(1).numpy(), sample_weight=weights).tree_
        sorted_values = [np.unique(column) for column in states.T]

        def convert_node(index: int, node_count: int) -> Node:
            """Growth is best-first, so the first `node_count` nodes are the tree of that size."""
            if not 0 < tree.children_right[index] < node_count:
                return int(classifier.classes_[tree.value[index].argmax()])
            below = convert_node(tree.children_left[index], node_count)
            above = convert_node(tree.children_right[index], node_count)
            if below == above:
                return below
            column = tree.feature[index]
            threshold = api.PolicyBuilder().format_threshold(tree.threshold[index], sorted_values[column])
            return Split(self._task.variables[column].name, threshold, below, above)

        for node_count in range(tree.node_count, 0, -2):
            text = export_policy(convert_node(0, node_count), self._task)
            if self._task.parse(text).terms <= terms:
                break
        return text


def export_policy(root: Node, task: api.Task) -> str:
    """Return the tree as policy text. The most frequent leaf action gets the code 0, which is not a term."""
    codes = {action: code for code, (action, _) in enumerate(Counter(_list_leaves(root)).most_common())}

    def format_node(node: Node) -> list[str]:
        if isinstance(node, int):
            return [f"{codes[node]}  # {task.actions[node].name}"]
        # The smaller branch goes first, so that the larger one continues without another indent.
        first, relation, second = node.below, "<=", node.above
        if len(_list_leaves(first)) > len(_list_leaves(second)):
            first, relation, second = second, ">", first
        condition = f"if {node.variable} {relation} {node.threshold} else"
        if isinstance(first, int):
            return [f"{codes[first]} {condition}  # {task.actions[first].name}", *format_node(second)]
        return ["(", *(f"    {line}" for line in format_node(first)), f") {condition}", *format_node(second)]

    builder = api.PolicyBuilder()
    if isinstance(root, Split):
        builder.add_line("action", "\n".join(format_node(root)))
        builder.end_section()
    for index, action in enumerate(task.actions):
        logit = "0" if index not in codes else "1" if index == root else f"action == {codes[index]}"
        builder.add_line(f"logit_{action.name}", logit)
    return builder.text


def _list_leaves(node: Node) -> list[int]:
    return [node] if isinstance(node, int) else _list_leaves(node.below) + _list_leaves(node.above)
