"""Training speed beside the bare emulator and Stable-Baselines3, and the time of one decision.

    python benchmarks/speed.py pong space_invaders --device cpu

Run it on an idle machine: only the two figures in CPU time are usable on a busy one.
It needs psutil. Stable-Baselines3 is measured if it is installed.
"""

import importlib.util
import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import numpy as np
import psutil
import typer
from ale_py.vector_env import AtariVectorEnv

from insight_toolkit.agent import Agent, load_encoder
from insight_toolkit.common import devices
from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.progress import Progress
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import POLICY


class TrainingTimer(Progress):
    """Times the train stage from the end of its first rollout to the end of its last."""

    def __init__(self) -> None:
        self.stage = ""
        self.samples: list[tuple[int, float, float, float]] = []
        self.gigabytes: list[float] = []

    def start(self, stage: str) -> None:
        self.stage = stage

    def update(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        if self.stage == "train" and done < total:
            self.samples.append((done, time.perf_counter(), time.process_time(), time.thread_time()))
            self.gigabytes.append(round(psutil.Process().memory_info().rss / 2**30, 2))

    @property
    def speed(self) -> float:
        steps, seconds, _, _ = np.subtract(self.samples[-1], self.samples[0])
        return float(steps / seconds)

    @property
    def cpu_microseconds(self) -> dict[str, int]:
        """The CPU time of one step in the main thread, and in the other threads, which run the emulator."""
        steps, _, total, main = np.subtract(self.samples[-1], self.samples[0])
        return {
            "main_cpu_us": round(1e6 * main / steps),
            "emulator_cpu_us": round(1e6 * (total - main) / steps),
        }


def measure_emulator_speed(config: RunConfig, seconds: float) -> float:
    """Random actions in ale-py's vector environment with its usual settings, on every core."""
    count = config.train.environments
    env = AtariVectorEnv(gym.spec(config.env).kwargs["game"], count, num_threads=devices.get_cpu_count())
    env.reset(seed=0)
    random, steps, start_time = np.random.default_rng(0), 0, time.perf_counter()
    while time.perf_counter() - start_time < seconds:
        env.step(random.integers(env.single_action_space.n, size=count))
        steps += count
    return steps / (time.perf_counter() - start_time)


def measure_baselines3_speed(config: RunConfig) -> float | None:
    """PPO with CnnPolicy and the usual Atari settings, after one rollout to warm up."""
    if not importlib.util.find_spec("stable_baselines3"):
        return None
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    plain = {"frameskip": 1, "repeat_action_probability": 0.0}
    env = VecFrameStack(make_atari_env(config.env, n_envs=8, seed=0, env_kwargs=plain), 4)
    model = PPO(
        "CnnPolicy",
        env,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        device=devices.resolve_device(config.device),
    )
    model.learn(1024)
    start_time = time.perf_counter()
    model.learn(4096, reset_num_timesteps=False)
    return 4096 / (time.perf_counter() - start_time)


def measure_decision_milliseconds(directory: RunDirectory) -> float:
    """The median time of `decide` on one core, with a formula that reads every variable."""
    task = load_encoder(directory, devices.resolve_device("cpu")).task
    names = [variable.name for variable in task.variables]
    lines = [
        f"logit_{action.name} = " + " + ".join(f"0.5*{name}" for name in names[index :: len(task.actions)])
        for index, action in enumerate(task.actions)
    ]
    directory.write_text(POLICY, "\n".join(lines))
    agent = Agent(directory)
    env = agent.wrap(gym.make(directory.config.env, frameskip=1, repeat_action_probability=0.0))
    observation, _ = env.reset(seed=0)
    times = []
    for _ in range(500):
        start_time = time.perf_counter()
        action = agent.decide(observation).action
        times.append(time.perf_counter() - start_time)
        observation = env.step(action)[0]
    return 1000 * float(np.median(times))


def main(
    games: list[str],
    device: str = "auto",
    recipe: str | None = None,
    steps: Annotated[int, typer.Option(help="Steps of the train stage.")] = 120_000,
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
    peer: Annotated[bool, typer.Option(help="Also measure Stable-Baselines3.")] = True,
) -> None:
    for game in games:
        settings = [f"device={device}", f"steps={2 * steps}", "extract.share=0.5", *(overrides or [])]
        config = load_run_config(game, recipe, settings)
        with tempfile.TemporaryDirectory() as temporary_directory:
            output_directory, timer = Path(temporary_directory, "run"), TrainingTimer()
            runner.run_pipeline(config, output_directory, "pretrain")
            # The emulator is timed before and after, since a shared machine drifts.
            before = measure_emulator_speed(config, 4)
            directory = runner.run_pipeline(config, output_directory, "train", timer)
            emulator = (before + measure_emulator_speed(config, 4)) / 2
            result = {
                "game": config.env,
                "recipe": recipe,
                "device": str(devices.resolve_device(device)),
                "cores": devices.get_cpu_count(),
                "emulator": round(emulator),
                "training": round(timer.speed),
                "share_of_emulator": round(timer.speed / emulator, 2),
                **timer.cpu_microseconds,
                "decide_ms": round(measure_decision_milliseconds(directory), 3),
                "gb_after_a_tenth": timer.gigabytes[len(timer.gigabytes) // 10],
                "gb_at_the_end": timer.gigabytes[-1],
                "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
            }
        if peer and (speed := measure_baselines3_speed(config)):
            result |= {"baselines3": round(speed), "times_baselines3": round(timer.speed / speed, 1)}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    typer.run(main)
