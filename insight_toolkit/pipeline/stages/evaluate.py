"""Scores policy.txt beside its baselines, and measures perception in its episodes."""

import logging
from dataclasses import replace
from importlib.metadata import version

from insight_toolkit.agent import Agent
from insight_toolkit.common.devices import resolve_device
from insight_toolkit.envs.factory import is_atari
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.perception.metrics import DetectionMetrics
from insight_toolkit.perception.online import ClipSampler
from insight_toolkit.perception.trainer import evaluate_detector, make_examples
from insight_toolkit.pipeline.loading import create_learner, load_labeler
from insight_toolkit.pipeline.scoring import ScoringProtocol, compare_with_teacher
from insight_toolkit.rollouts.evaluation import SingleEpisodeEnv
from insight_toolkit.rollouts.stepping import make_greedy_selector
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.runs.artifacts import Evaluation, Score

logger = logging.getLogger(__name__)

LABEL_INTERVAL_FRAMES = 16


def run_stage(directory: RunDirectory) -> None:
    config = directory.config
    agent = Agent(directory, resolve_device(config.device))
    protocol = ScoringProtocol.for_agent(agent)
    # A copy of a shipped agent has neither the labeler nor the neural actor.
    if directory.has_file(artifacts.LABELER_STATE) and not config.reads_objects:
        score, perception = _score_with_perception(protocol)
    else:
        previous = Evaluation.read(directory)
        score = protocol.score_policy()
        perception = previous.perception if previous and previous.is_of(agent.policy) else {}
    neural = None
    if config.train.actor == "neural" and directory.has_file(artifacts.ALGORITHM):
        algorithm = create_learner(directory, "algorithm", agent.encoder.task, artifacts.ALGORITHM)
        neural = protocol.score_baseline(make_greedy_selector(algorithm))
    on_atari = is_atari(config.env)
    evaluation = Evaluation(
        **dict(score),
        terms=agent.policy.terms,
        policy=agent.policy_text,
        sticky=score
        if on_atari
        else replace(protocol, sticky_probability=config.evaluate.sticky).score_policy(),
        deterministic=protocol.score_distinct_starts(),
        neural=neural,
        teacher=compare_with_teacher(agent, agent.policy),
        constant=protocol.score_best_constant_action(),
        random=protocol.score_random_policy(),
        perception=perception,
        observation=config.observation,
        max_episode_steps=protocol.max_episode_steps,
        ale_py_version=version("ale-py") if on_atari else None,
    )
    evaluation.write(directory)


def _score_with_perception(protocol: ScoringProtocol) -> tuple[Score, dict[str, float]]:
    agent = protocol.agent
    directory, backbone = agent.directory, agent.encoder.backbone
    labeler = load_labeler(directory)
    labeler.load_state_dict(directory.read_json(artifacts.LABELER_STATE))
    sampler = ClipSampler(labeler, LABEL_INTERVAL_FRAMES, directory.config.seed)
    read_classes = {
        name for each in agent.variables if each.name in agent.policy.inputs for name in each.sources
    }
    for name in agent.policy.collections:
        read_classes |= {agent.policy.records.collections[name].object_class, PLAYER}
    metrics = DetectionMetrics(agent.encoder.scene, read_classes)

    def measure_perception(env: SingleEpisodeEnv) -> None:
        sampler.add_frames(env.frames, env.active_mask)
        if sampler:
            evaluate_detector(backbone, make_examples(*sampler.pop_clips(), backbone), metrics)

    score = protocol.score_policy(on_step=measure_perception)
    logger.info("In the policy's own episodes, %s.", metrics)
    return score, metrics.compute_summary()
