"""`insight dsl`: the tasks of Deep Symbolic Learning."""

import itertools
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import print_error, print_result
from insight_toolkit.common.errors import UserError

if TYPE_CHECKING:
    from insight_toolkit.common.files import FileStore

MODEL_FILE, PLOT_FILE, RESULT_FILE = "model.safetensors", "confusion.png", "result.json"
MAX_BUDGET = 100

Task = Literal["sum", "sum-nb", "minus", "parity", "multidigit"]
Method = Literal["exact", "published"]
Device = Literal["auto", "cpu", "cuda"]


def dsl(
    task: Annotated[Task, typer.Argument(help="The task to train on.")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The four MNIST files [default: scikit-learn's small digits]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="The random seed.")] = 0,
    method: Annotated[Method, typer.Option(help="`published` is the paper's.")] = "exact",
    budget: Annotated[float, typer.Option(metavar="X", help="Multiplies the training steps.")] = 1.0,
    perception: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For minus: the output of a sum task [default: train it first]"),
    ] = None,
    device: Annotated[Device, typer.Option(help="The torch device.")] = "auto",
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="The output directory [default: a new runs/dsl-TASK-N]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Learn symbols for digits, and rules, from answers alone."""
    if not 0 < budget <= MAX_BUDGET:
        raise UserError(f"--budget must be above 0 and at most {MAX_BUDGET}, not {budget:g}.")
    if perception is not None and task != "minus":
        raise UserError(f"--perception is for the task minus, not for {task}.")
    directory = _select_output_directory(output_directory, task)

    import torch

    from insight_toolkit.common import devices
    from insight_toolkit.dsl.digits import evaluation
    from insight_toolkit.dsl.digits.data import load_bundled_digits, read_mnist
    from insight_toolkit.dsl.digits.tasks import TASKS, TaskTrainer

    torch_device = devices.resolve_device(device)
    dataset = load_bundled_digits() if data is None else read_mnist(data)
    if data is None:
        print_error("Using the 1,797 small digits that scikit-learn bundles. For MNIST, pass --data DIR.")
    if perception is not None and perception.is_dir():
        perception /= MODEL_FILE
    train, evaluate = TASKS[task]
    torch.manual_seed(seed)
    start = time.perf_counter()
    with show_progress():
        model = train(TaskTrainer(dataset, method == "published", budget, torch_device, perception))
    seconds = time.perf_counter() - start
    result = evaluate(model, dataset.test)

    settings = {"task": task, "data": dataset.name, "method": method, "seed": seed, "budget": budget}
    record = {**settings, "training_seconds": round(seconds, 1), **evaluation.serialize_result(result)}
    # Another run may have written to the directory during training.
    directory = _select_output_directory(output_directory, task)
    directory.write_tensors(MODEL_FILE, model.state_dict())
    directory.write_bytes(PLOT_FILE, evaluation.plot_confusion(result))
    directory.write_json(RESULT_FILE, record)
    if as_json:
        print_result(json.dumps({**record, "folder": str(directory.path)}))
    else:
        print_result(f"{evaluation.format_result(result)}\n\nTrained on {dataset.name} in {seconds:.0f} s.")
        print_result(f"Saved {MODEL_FILE}, {PLOT_FILE} and {RESULT_FILE} in {directory.path}.")


def _select_output_directory(output_directory: Path | None, task: Task) -> "FileStore":
    from insight_toolkit.common.files import FileStore

    if output_directory is None:
        candidates = (FileStore(Path("runs", f"dsl-{task}-{number}")) for number in itertools.count(1))
        return next(directory for directory in candidates if not directory.list_names())
    directory = FileStore(output_directory)
    if existing := {MODEL_FILE, PLOT_FILE, RESULT_FILE}.intersection(directory.list_names()):
        raise UserError(f"{directory.path} already contains {min(existing)}. Choose another --out.")
    return directory
