"""Times Deep Symbolic Learning: both algorithms to 98% on the sum, and inference against length.

python benchmarks/dsl.py --data MNIST_DIRECTORY
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from insight_toolkit.dsl import Exact, Perception, Published, Recurrent, Rules, fit
from insight_toolkit.dsl.digits.data import Dataset, read_mnist
from insight_toolkit.dsl.digits.evaluation import evaluate_sum
from insight_toolkit.dsl.digits.networks import make_default_perception, make_published_perception
from insight_toolkit.dsl.digits.problems import ProblemSampler
from insight_toolkit.dsl.digits.tasks import TRAINING_IMAGE_COUNT, make_sum_model

TARGET_ACCURACY = 0.98
EVALUATION_INTERVAL_PAIRS = 15_000
CONFIGURATIONS = {
    "published": (Published(), make_published_perception),
    "default": (Exact(), make_default_perception),
    "default, the paper's network": (Exact(steps=10_000), make_published_perception),
}


class TargetReached(Exception):
    pass


def time_training(
    data: Dataset, method: Exact | Published, perception: Callable[[int], Perception], seed: int
) -> str:
    """Train until the test accuracy first reaches the target. Evaluation time is excluded."""
    torch.manual_seed(seed)
    model = make_sum_model(perception(10))
    problems = ProblemSampler(data.train, TRAINING_IMAGE_COUNT, torch.default_generator).sample_sums()
    inputs = problems.get_inputs()
    seconds, report = 0.0, ""

    def on_step(done: int, total: int) -> None:
        nonlocal seconds, start_time, report
        if done % (EVALUATION_INTERVAL_PAIRS // method.batch) and done < total:
            return
        seconds += time.process_time() - start_time
        result = evaluate_sum(model, data.test)
        epochs = done * method.batch / len(problems.targets)
        report = f"{result.accuracy:.2%} after {seconds:5.1f} CPU s, {epochs:4.1f} epochs"
        report += f", table {'correct' if result.rules_correct else 'incorrect'}"
        if result.accuracy >= TARGET_ACCURACY:
            raise TargetReached
        start_time = time.process_time()

    start_time = time.process_time()
    with suppress(TargetReached):
        fit(model, inputs, problems.targets, method, on_step)
    return report


def time_inference(data: Dataset) -> None:
    """Ten sums of each length, from pixels to answers. The weights do not affect the time."""
    perception = make_default_perception(10)
    model = Recurrent([perception, perception], Rules((2, 10, 10), 2), Rules((2, 10, 10), 10), start=0)
    for length in (100, 1000, 4000):
        inputs = list(data.test.images[torch.randint(len(data.test.images), (2, 10, length))])
        start = time.process_time()
        model(inputs)
        seconds = time.process_time() - start
        print(f"10 sums of {length:4} digits: {seconds:.3f} CPU s, {seconds / length * 1e5:.0f} us/column")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the four MNIST files")
    parser.add_argument("--seeds", type=int, default=3, help="0 times inference alone")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = read_mnist(arguments.data)
    for seed in range(arguments.seeds):
        for name, (method, perception) in CONFIGURATIONS.items():
            print(f"seed {seed}  {name:29} {time_training(data, method, perception, seed)}", flush=True)
    time_inference(data)


if __name__ == "__main__":
    main()
