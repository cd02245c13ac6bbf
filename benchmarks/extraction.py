"""Scores the policies that different extraction settings give from one trained teacher.

python benchmarks/extraction.py runs/pong                           # eql, adding one step at a time
python benchmarks/extraction.py runs/pong --only reward --set symbolic.options.step_size=0.05
python benchmarks/extraction.py runs/pong --only tree --only dsl --rounds 4
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import torch
import typer

from insight_toolkit.agent import Agent, load_encoder
from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline.loading import create_learner
from insight_toolkit.pipeline.scoring import ScoringProtocol
from insight_toolkit.pipeline.stages import extract
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory, artifacts

# The option that disables each step of eql. A variant includes its own step and all earlier ones.
ABLATIONS = {
    "pruning": None,
    "sampling": "focus=0",
    "regrowth": "exchanges=0",
    "restarts": "drafts=0",
    "reward": "step_size=0",
}
STEPS_PER_ROUND = 93_750


def get_overrides(variant: str, terms: int, rounds: int) -> list[str]:
    if variant not in ABLATIONS:
        return [f"symbolic={variant}", f"symbolic.options.repeats={rounds}"]
    disabled = list(ABLATIONS.values())[list(ABLATIONS).index(variant) + 1 :]
    return [f"symbolic.options.{option}" for option in (*disabled, f"rounds={{{terms}: {rounds}}}")]


def score_variant(trained: RunDirectory, config: RunConfig, episode_count: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as parent:
        ignore = shutil.ignore_patterns("*checkpoint*", "*.npz", artifacts.POLICY)
        directory = RunDirectory(shutil.copytree(trained.path, Path(parent, "run"), ignore=ignore), config)
        torch.manual_seed(config.seed)
        if config.symbolic.name != trained.config.symbolic.name:
            learner = create_learner(directory, "symbolic", load_encoder(directory, torch.device("cpu")).task)
            directory.write_tensors(artifacts.SYMBOLIC, learner.state_dict())
        extract.run_stage(directory)
        agent = Agent(directory)
        score = ScoringProtocol.for_agent(agent, episode_count).score_policy()
        return {"terms": agent.policy.terms, "mean": score.mean, "interval": score.interval}


def main(
    run: Path,
    terms: int = 50,
    rounds: int = 9,
    episodes: int = 10,
    only: Annotated[list[str] | None, typer.Option(help="Steps of eql, or `tree` or `dsl`.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    trained = RunDirectory.open(run)
    budget = [f"steps={2 * rounds * STEPS_PER_ROUND}", "extract.share=0.5", f"extract.sizes=[{terms}]"]
    for variant in only or ABLATIONS:
        settings = [*budget, *get_overrides(variant, terms, rounds), *(overrides or [])]
        config = load_run_config(trained.config.model_dump(mode="json"), None, settings)
        print(json.dumps({"variant": variant, **score_variant(trained, config, episodes)}), flush=True)


if __name__ == "__main__":
    typer.run(main)
