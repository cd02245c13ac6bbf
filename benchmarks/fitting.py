"""Measures the CPU time of eql's fitting and pruning, on a synthetic task of Pong's size with no emulator.

python benchmarks/fitting.py --seed 0
"""

import json
import time

import numpy as np
import torch
import typer
from insight_plugins.symbolic.eql import Eql

from insight_toolkit import api

NAMES = [f"{name}_{index}" for name in ("player", "ball", "enemy") for index in range(7)]
TASK = api.Task(
    tuple(api.Variable(name, "", name.split("_")[0], "", 1.0) for name in NAMES),
    tuple(api.Action(name, index, ()) for index, name in enumerate(("NOOP", "UP", "DOWN"))),
    torch.device("cpu"),
)


class SyntheticCoach:
    """Has correlated Gaussian states and a random MLP as its teacher. `reinforce` trains nothing."""

    steps, rounds_left = 93_750, 0

    def __init__(self) -> None:
        self._mixing = torch.eye(len(NAMES)) + 0.1 * torch.randn(len(NAMES), len(NAMES))
        self._hidden = torch.randn(len(NAMES), 64) * torch.rand(len(NAMES), 1) ** 4
        self._output = 0.4 * torch.randn(64, len(TASK.actions))

    def teacher(self, variables):
        return (variables @ self._hidden).tanh() @ self._output

    def visit(self, actor, steps):
        return torch.randn(steps, len(NAMES)) @ self._mixing

    def reinforce(self, student, steps, learning_rate):
        return self.visit(student, 32_768)

    def select(self, policies, steps):
        return int(np.argmin([self.compute_regret(text) for text in policies]))

    def compute_regret(self, text):
        """Return the mean gap from the teacher's largest logit to its logit for the action of `text`."""
        states = self.visit(None, 20_000)
        logits, actions = self.teacher(states), torch.from_numpy(TASK.parse(text).choose(states.numpy()))
        return float((logits.amax(1) - logits.gather(1, actions[:, None])[:, 0]).mean())


def main(seed: int = 0, drafts: int = 7) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    coach, learner = SyntheticCoach(), Eql(Eql.Options(drafts=drafts), TASK)
    for terms in dict.fromkeys(learner.plan((12, 25, 50, 100, 200))):
        start = time.process_time()
        text = learner.refine(coach, terms)
        seconds, regret = round(time.process_time() - start, 1), round(coach.compute_regret(text), 4)
        print(json.dumps({"terms": terms, "cpu_seconds": seconds, "regret": regret}), flush=True)


if __name__ == "__main__":
    typer.run(main)
