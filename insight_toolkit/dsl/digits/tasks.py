"""The model, training phases and hyperparameters of each task, for both algorithms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from insight_toolkit.dsl import Direct, Exact, Model, Perception, Published, Recurrent, Rules, fit
from insight_toolkit.dsl.digits import evaluation
from insight_toolkit.dsl.digits.data import Dataset, Digits
from insight_toolkit.dsl.digits.networks import make_default_perception, make_published_perception
from insight_toolkit.dsl.digits.problems import Problems, ProblemSampler
from insight_toolkit.progress import get_progress

TRAINING_IMAGE_COUNT = 60_000
"""One epoch of MNIST, which gives the paper's 30,000 pairs. A smaller dataset is repeated."""

EXACT_METHODS = {
    "sum": Exact(),
    "sum-nb": Exact(search_steps=800, steps=3500, spare=2, tolerance=0.05),
    "minus": Exact(steps=200, batch=100, rule_rate=0.5),
    "parity": Exact(steps=1200, batch=32),
    "last digit": Exact(),
    "multidigit": Exact(steps=300, rule_rate=0.3),
}
PUBLISHED_METHODS = {
    "sum": Published(),
    "sum-nb": Published(epochs=300, rule_rate=0.0688, symbol_epsilon=0.5448, rule_epsilon=0.0589),
    "minus": Published(epochs=300, rule_rate=1e-3, symbol_epsilon=0.2, rule_epsilon=0.2),
    "parity": Published(epochs=500, rule_rate=1e-3, symbol_epsilon=0.1084, rule_epsilon=0.6332),
    "last digit": Published(epochs=400, rule_rate=0.1, symbol_epsilon=0, rule_epsilon=0.2),
    "multidigit": Published(epochs=400, rule_rate=0.1, symbol_epsilon=0, rule_epsilon=0.2),
}


@dataclass(frozen=True)
class TaskTrainer:
    data: Dataset
    published: bool
    budget: float
    """Multiplies the number of training steps."""
    device: torch.device
    sum_model_path: Path | None
    """A saved model of the sum, from which `minus` takes its perception."""

    def make_perception(self, symbols: int) -> Perception:
        return (make_published_perception if self.published else make_default_perception)(symbols)

    def make_sampler(self, digit_count: int = 10) -> ProblemSampler:
        digits = self.data.train.filter_below(digit_count)
        return ProblemSampler(digits, TRAINING_IMAGE_COUNT, torch.default_generator)

    def train_phase(self, model: Model, phase: str, problems: Problems) -> None:
        method = (PUBLISHED_METHODS if self.published else EXACT_METHODS)[phase]
        lengths = method.model_dump(include={"epochs", "steps", "search_steps"})
        method = method.model_copy(update={name: math.ceil(n * self.budget) for name, n in lengths.items()})
        get_progress().start(phase)
        on_step = partial(get_progress().update, unit="batches")
        fit(model.to(self.device), problems.get_inputs(), problems.targets, method, on_step)

    def train_sum(self) -> Direct:
        model = make_sum_model(self.make_perception(10))
        self.train_phase(model, "sum", self.make_sampler().sample_sums())
        return model

    def train_sum_without_bias(self) -> Direct:
        """Train two separate networks, each with up to 20 symbols."""
        model = Direct([self.make_perception(20), self.make_perception(20)], Rules((20, 20), 19))
        self.train_phase(model, "sum-nb", self.make_sampler().sample_sums())
        return model

    def train_minus(self) -> Direct:
        if self.sum_model_path is None:
            source = self.train_sum()
        else:
            source = make_sum_model(self.make_perception(10))
            source.load(self.sum_model_path)
        # The paper fine-tunes the perception. The default freezes it, because it would overfit 100 examples.
        perception = source.perceptions[0].requires_grad_(self.published)
        model = Direct([perception, perception], Rules((perception.symbols, perception.symbols), 19))
        self.train_phase(model, "minus", self.make_sampler().sample_one_difference_per_pair())
        return model

    def train_parity(self) -> Recurrent:
        model = Recurrent([self.make_perception(2)], Rules((2, 2), 2))
        self.train_phase(model, "parity", self.make_sampler(digit_count=2).sample_parities(4))
        return model

    def train_multidigit(self) -> Recurrent:
        """Follow the paper's curriculum: the last digit of one-digit sums, then whole two-digit sums."""
        perception, sampler = self.make_perception(10), self.make_sampler()
        model = Recurrent([perception, perception], Rules((2, 10, 10), 2), Rules((2, 10, 10), 10), start=0)
        self.train_phase(model, "last digit", sampler.sample_multidigit_sums(1, padded=False))
        # A third of the next phase's images are padding zeros, which would bias the trained perception.
        perception.requires_grad_(self.published)
        self.train_phase(model, "multidigit", sampler.sample_multidigit_sums(2))
        return model


def make_sum_model(perception: Perception) -> Direct:
    return Direct([perception, perception], Rules((10, 10), 19))


TASKS: dict[str, tuple[Callable[[TaskTrainer], Model], Callable[[Model, Digits], evaluation.Result]]] = {
    "sum": (TaskTrainer.train_sum, evaluation.evaluate_sum),
    "sum-nb": (TaskTrainer.train_sum_without_bias, evaluation.evaluate_sum),
    "minus": (TaskTrainer.train_minus, evaluation.evaluate_minus),
    "parity": (TaskTrainer.train_parity, evaluation.evaluate_parity),
    "multidigit": (TaskTrainer.train_multidigit, evaluation.evaluate_multidigit),
}
"""The training function and the evaluation function of each task."""
