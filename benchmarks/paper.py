"""One update of the paper recipe beside a plain implementation of it, from the same weights and steps.

    python benchmarks/paper.py pong

The plain one has torch's default memory layout and optimiser. As in the authors' code, it runs the encoder
once each for the actor, the critic and the coordinates; "plain, one pass" shares a single run between them.
The losses are those of guidance and of the labels in the last epoch, which depend on every step before.
"""

import copy
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import torch.nn.functional as F
import typer
from insight_plugins.algorithms.gae import compute_advantages
from insight_plugins.algorithms.ppo import compute_clipped_loss
from torch import nn

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import resolve_device
from insight_toolkit.observations.encoder import EncoderInput, ObservationEncoder
from insight_toolkit.perception.trainer import DetectorTrainer, make_examples
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.loading import create_learner, load_labeled_clips, load_labeler
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.rollouts.collector import make_collector
from insight_toolkit.runs import artifacts
from insight_toolkit.training.end_to_end import MAX_GRADIENT_NORM, reencode_rollout

PROGRESS = 0.5


def compute_extra_loss(config, encoder, symbolic, trainer, log, states, logits):
    guidance = symbolic.loss(states[:, : len(encoder.task.variables)], logits, PROGRESS)
    labels = trainer.compute_loss(config.train.label_batch_size)
    log.append((round(guidance.item(), 4), round(labels.item(), 4)))
    return guidance + config.train.label_weight * labels


def update_with_toolkit(config, encoder, algorithm, symbolic, trainer, extra, rollout, inputs):
    with reencode_rollout(
        encoder, trainer, rollout, inputs, config.train.perception_learning_rate
    ) as reencoded:
        algorithm.trainer(symbolic).update(reencoded, PROGRESS, extra)


def update_plainly(config, encoder, algorithm, symbolic, trainer, extra, rollout, inputs, passes):
    options, backbone = algorithm.options, encoder.backbone

    def compute_hidden(frames):
        stacks = frames.unflatten(0, (-1, backbone.history)) / 255
        return backbone.encoder(backbone.convolutions(stacks).permute(0, 2, 3, 1).flatten(1))

    backbone._hidden = compute_hidden
    rate = options.learning_rate * (1 - options.decay * PROGRESS)
    actors = torch.optim.Adam([*algorithm.parameters(), *symbolic.parameters()], rate, eps=1e-5)
    perception = torch.optim.Adam(
        backbone.parameters(),
        config.train.perception_learning_rate,
        betas=(0.9, 0.99),
        weight_decay=config.pretrain.weight_decay,
    )
    all_inputs = EncoderInput(*map(torch.cat, zip(*inputs, strict=True)))
    actions = rollout.actions.view(-1, 1)
    with torch.no_grad():
        values = algorithm.critic(rollout.variables)[..., 0]
        final_values = algorithm.critic(rollout.final_variables)[:, 0]
        advantages = compute_advantages(
            rollout, values, final_values, options.gamma, options.gae_lambda
        ).flatten()
        returns, advantages = (
            advantages + values[:-1].flatten(),
            (advantages - advantages.mean()) / (advantages.std() + 1e-8),
        )
        old = algorithm(rollout.variables[:-1].flatten(0, 1)).log_softmax(1).gather(1, actions)[:, 0]
    for epoch in range(1, options.epochs + 1):
        for rows in torch.randperm(len(actions), device=actions.device).chunk(options.minibatches):
            states = [
                encoder.forward(EncoderInput(*(part[rows] for part in all_inputs))).state
                for _ in range(passes)
            ]
            policy = torch.distributions.Categorical(logits=algorithm(states[0]))
            ratios = (policy.log_prob(actions[rows, 0]) - old[rows]).exp()
            loss = (
                compute_clipped_loss(ratios, advantages[rows], options.clip)
                - options.entropy * policy.entropy().mean()
            )
            loss += options.value_weight * F.mse_loss(
                algorithm.critic(states[passes // 2])[:, 0], returns[rows]
            )
            if epoch == options.epochs:
                loss += extra(states[-1], policy.logits)
            actors.zero_grad()
            perception.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(algorithm.actor.parameters(), options.max_gradient_norm)
            nn.utils.clip_grad_norm_(backbone.parameters(), MAX_GRADIENT_NORM)
            actors.step()
            perception.step()


def main(game: str, overrides: Annotated[list[str] | None, typer.Option("--set")] = None) -> None:
    config = load_run_config(game, "paper", ["pretrain.batches=0", "record.clips=32", *(overrides or [])])
    with tempfile.TemporaryDirectory() as scratch:
        directory = runner.run_pipeline(config, Path(scratch, "run"), "label")
        env_info = artifacts.read_model(directory, artifacts.ENV_INFO, EnvInfo)
        initial_encoder = ObservationEncoder(
            config, env_info, load_labeler(directory).kinds, resolve_device(config.device)
        )
        examples = make_examples(*load_labeled_clips(directory), initial_encoder.backbone)
    task, inputs = initial_encoder.task, []
    actors = [create_learner(directory, kind, task) for kind in ("algorithm", "symbolic")]
    with make_collector(config, initial_encoder, "benchmark") as collector:
        act = partial(actors[0].trainer(actors[1]).act, progress=PROGRESS)
        rollout = collector.collect_rollout(act, encoder_inputs=inputs)
    updates = {
        "toolkit": update_with_toolkit,
        "plain, one pass": partial(update_plainly, passes=1),
        "plain": partial(update_plainly, passes=3),
    }
    for name, update in updates.items():
        encoder, algorithm, symbolic = copy.deepcopy((initial_encoder, *actors))
        torch.manual_seed(0)
        trainer = DetectorTrainer(encoder.backbone, encoder.scene, config.pretrain, examples, examples.size)
        losses = []
        extra = partial(compute_extra_loss, config, encoder, symbolic, trainer, losses)
        started = time.perf_counter()
        update(config, encoder, algorithm, symbolic, trainer, extra, rollout, inputs)
        speed = rollout.actions.numel() / (time.perf_counter() - started)
        print(json.dumps({"update": name, "steps_per_second": round(speed, 1), "losses": losses}), flush=True)


if __name__ == "__main__":
    typer.run(main)
