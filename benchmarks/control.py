"""Returns, sizes and CPU time on control tasks, beside Stable-Baselines3's PPO. One process, one thread.

python benchmarks/control.py formulas [ROW...]   `insight run` with default settings, on three seeds
python benchmarks/control.py ppo [ROW...]        PPO, timed until it first reaches the row's return
python benchmarks/control.py distill             formulas from the LunarLander agents that `ppo` saved
python benchmarks/control.py table               the results so far, as Markdown

A row and seed that has a result is skipped. It needs the `sb3` extra and `gymnasium[box2d,mujoco]`.
"""

import json
import shutil
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

import insight_toolkit
from insight_toolkit.runs.artifacts import Evaluation

EPISODE_COUNT = 100
PROBE_EPISODE_COUNT = 10
CHECK_COUNT = 20
"""PPO is scored this many times during its published number of steps. Scoring is not timed."""
TARGETS = {
    "CartPole-v1": 500,
    "Acrobot-v1": -80,
    "MountainCar-v0": -105,
    "MountainCarContinuous-v0": 94,
    "Pendulum-v1": -160,
    "LunarLander-v3": 250,
    "LunarLanderContinuous-v3": 250,
    "InvertedDoublePendulum-v5": 9300,
    "Hopper-v5": 2500,
    "CartPole-v1-pixels": 475,
}
TEACHER_ENV = "LunarLander-v3"
PPO_SETTINGS = json.loads(Path(__file__).with_name("control_ppo.json").read_text())
"""The tuned settings in hyperparams/ppo.yml of rl-zoo3 2.9.2, which has MuJoCo's for earlier versions."""

Rows = Annotated[list[str] | None, typer.Argument(help="By default all.")]
Output = Annotated[Path, typer.Option("--out", help="Holds the runs, the models and results.jsonl.")]
DEFAULT_OUTPUT = Path("runs/control")

app = typer.Typer()


def read_results(output_directory: Path) -> list[dict[str, Any]]:
    path = output_directory / "results.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append_result(output_directory: Path, **result: Any) -> None:
    with (output_directory / "results.jsonl").open("a") as file:
        print(json.dumps(result), file=file)
    print(result, flush=True)


def iter_pending(
    output_directory: Path, method: str, rows: list[str], seeds: int
) -> Iterator[tuple[str, int]]:
    if unknown := set(rows) - set(TARGETS):
        raise typer.BadParameter(f"There is no row {unknown.pop()}. The rows: {', '.join(TARGETS)}.")
    torch.set_num_threads(1)
    output_directory.mkdir(parents=True, exist_ok=True)
    finished = {(x["row"], x["seed"]) for x in read_results(output_directory) if x["method"] == method}
    return (pair for pair in product(rows, range(seeds)) if pair not in finished)


def learn_formula(output_directory: Path, method: str, row: str, seed: int, **settings: Any) -> None:
    path = output_directory / f"{method}-{row}-{seed}"
    shutil.rmtree(path, ignore_errors=True)  # A resumed run would be timed in part.
    config = {"env": row.removesuffix("-pixels"), "seed": seed, "evaluate": {"episodes": EPISODE_COUNT}}
    config |= {"observation": "pixels"} if row.endswith("-pixels") else {}
    start = time.process_time()
    insight_toolkit.run(config | settings, path, until="extract" if row.endswith("-pixels") else "search")
    seconds = round(time.process_time() - start)
    evaluation = Evaluation.read(insight_toolkit.run(config | settings, path, until="evaluate"))
    result = {"score": evaluation.mean, "terms": evaluation.terms, "seconds": seconds}
    if teacher := evaluation.teacher:
        result |= {"teacher_score": teacher.mean, "agreement": teacher.agreement}
    append_result(output_directory, method=method, row=row, seed=seed, **result)


@app.command("formulas")
def learn_formulas(rows: Rows = None, seeds: int = 3, output_directory: Output = DEFAULT_OUTPUT) -> None:
    for row, seed in iter_pending(output_directory, "formula", rows or list(TARGETS), seeds):
        learn_formula(output_directory, "formula", row, seed)


@app.command("distill")
def distill_agents(seeds: int = 3, output_directory: Output = DEFAULT_OUTPUT) -> None:
    for row, seed in iter_pending(output_directory, "distilled", [TEACHER_ENV], seeds):
        teacher = {"name": "sb3", "options": {"model": str(output_directory / f"ppo-{row}-{seed}.zip")}}
        learn_formula(output_directory, "distilled", row, seed, teacher=teacher)


@app.command("ppo")
def train_agents(rows: Rows = None, seeds: int = 3, output_directory: Output = DEFAULT_OUTPUT) -> None:
    rows = [row for row in rows or TARGETS if not row.endswith("-pixels")]
    for row, seed in iter_pending(output_directory, "ppo", rows, seeds):
        result = train_ppo(row, seed, output_directory / f"ppo-{row}-{seed}.zip")
        append_result(output_directory, method="ppo", row=row, seed=seed, **result)


def train_ppo(env_id: str, seed: int, path: Path) -> dict[str, Any]:
    """Train until the target return or the published number of steps, and save the model to `path`."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

    settings = dict(PPO_SETTINGS[env_id])
    total_steps, env = settings.pop("n_timesteps"), make_vec_env(env_id, settings.pop("n_envs"), seed)
    scoring_env = make_vec_env(env_id, PROBE_EPISODE_COUNT, seed + 1000)
    if settings.pop("normalize", False):
        env, scoring_env = (
            VecNormalize(env, gamma=settings["gamma"]),
            VecNormalize(scoring_env, training=False),
        )
    for key in settings.pop("linear_schedules", ()):
        settings[key] = lambda remaining, initial=settings[key]: remaining * initial
    if activation := settings.get("policy_kwargs", {}).get("activation_fn"):
        settings["policy_kwargs"] = settings["policy_kwargs"] | {
            "activation_fn": getattr(torch.nn, activation)
        }
    model = PPO("MlpPolicy", env, seed=seed, device="cpu", **settings)
    next_check, scoring_seconds, score = total_steps / CHECK_COUNT, 0.0, None

    def compute_score(episode_count: int) -> float:
        sync_envs_normalization(env, scoring_env)
        return float(evaluate_policy(model, scoring_env, episode_count)[0])

    def is_below_target(*_: Any) -> bool:
        nonlocal next_check, scoring_seconds, score
        if model.num_timesteps >= next_check:
            next_check, scoring_start = next_check + total_steps / CHECK_COUNT, time.process_time()
            if compute_score(PROBE_EPISODE_COUNT) >= TARGETS[env_id]:
                score = value if (value := compute_score(EPISODE_COUNT)) >= TARGETS[env_id] else None
            scoring_seconds += time.process_time() - scoring_start
        return score is None

    start = time.process_time()
    model.learn(total_steps, ConvertCallback(is_below_target))
    seconds = round(time.process_time() - start - scoring_seconds)
    model.save(path)
    score = compute_score(EPISODE_COUNT) if score is None else score
    return {"score": score, "seconds": seconds, "steps": model.num_timesteps}


@app.command("table")
def print_table(output_directory: Output = DEFAULT_OUTPUT) -> None:
    results = sorted(read_results(output_directory), key=lambda result: result["seed"])
    print("| Environment | Method | Target | Returns | Terms | CPU seconds |\n|---|---|--:|--:|--:|--:|")
    for row, method in product(TARGETS, ("formula", "distilled", "ppo")):
        if group := [each for each in results if (each["row"], each["method"]) == (row, method)]:
            keys = ("score", "terms", "seconds")
            cells = (", ".join(f"{each[key]:.4g}" for each in group if key in each) for key in keys)
            print(f"| {row} | {method} | {TARGETS[row]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    app()
