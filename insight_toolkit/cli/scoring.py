"""The commands that play episodes: `insight evaluate` and `insight compare`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import RunArgument, print_error, print_result, show_result_table
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.text import format_score

if TYPE_CHECKING:
    from insight_toolkit.agent import Agent

EpisodesOption = Annotated[
    int | None, typer.Option(metavar="N", help="The number of episodes [default: the run's, 30]")
]
SeedOption = Annotated[
    int | None, typer.Option(metavar="N", help="The seed that determines the episodes [default: the run's]")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def evaluate_run(
    run: RunArgument,
    episodes: EpisodesOption = None,
    seed: SeedOption = None,
    sticky: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="The probability that an action repeats [default: 0.25 on Atari, else 0]"
        ),
    ] = None,
    env_kwargs: Annotated[
        list[str] | None,
        typer.Option("--env-kwarg", metavar="KEY=VALUE", help="Change an argument of the environment."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score policy.txt. An edited policy is shown beside the original, on the same seeds."""
    from insight_toolkit.agent import load_agent
    from insight_toolkit.envs.factory import is_atari
    from insight_toolkit.pipeline.comparison import paired
    from insight_toolkit.pipeline.comparison.aggregation import describe_small_sample
    from insight_toolkit.pipeline.scoring import ScoringProtocol
    from insight_toolkit.runs.artifacts import POLICY

    agent = load_agent(run)
    if env_kwargs:
        _override_env_kwargs(agent, env_kwargs)
    protocol, original = ScoringProtocol.for_agent(agent, episodes, seed, sticky), paired.load_original(agent)
    with show_progress() as progress, protocol.score_distinct_starts_in_background() as wait_for_score:
        progress.start(POLICY)
        score = protocol.score_policy()
        result: dict[str, Any] = score.model_dump(exclude_none=True)
        result |= {"terms": agent.policy.terms, "sticky_chance": score.sticky_probability}
        lines = [f"Mean of {paired.describe_protocol(score)}, with a 95% bootstrap interval:"]
        lines.append(f"{POLICY}  {score}, {agent.policy.terms} terms")
        if original:
            progress.start("original")
            baseline, terms = protocol.score_policy(original.policy), original.policy.terms
            difference = paired.estimate_difference(score, baseline)
            result["original"] = baseline.model_dump(exclude_none=True) | {
                "terms": terms,
                "file": original.name,
            }
            result["difference"] = asdict(difference)
            lines.append(f"original    {baseline}, {terms} terms, kept in {original.name}")
            lines.append(f"difference  {difference}, paired by seed")
        if agent.directory.config.reads_objects:
            result["observation"] = "objects"
            lines.append("Not from pixels: the policy reads the object boxes that the environment gives.")
        notes = describe_small_sample(len(score.returns), "episode")
        if is_atari(agent.env_info.id):
            progress.start("distinct starts")
        if deterministic := wait_for_score():
            mean, returns = deterministic.mean, deterministic.returns
            result["deterministic"] = {"mean": mean, "returns": returns, "start_count": len(returns)}
            summary = f"{format_score(mean)} over {len(returns)} distinct start{'s' * (len(returns) > 1)}"
            lines.append(f"Without sticky actions, as in the paper: {summary}.")
            if not score.sticky_probability:
                notes.append("Without sticky actions, episodes repeat and the interval is too narrow.")
    print_result(json.dumps(result) if as_json else "\n".join(lines))
    for note in notes:
        print_error(note)


def _override_env_kwargs(agent: "Agent", settings: list[str]) -> None:
    from insight_toolkit.common.yaml_io import parse_yaml
    from insight_toolkit.envs.factory import resolve_env_id, strip_module
    from insight_toolkit.envs.generic import make_env

    values = dict(agent.directory.config.env_kwargs)
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UserError("--env-kwarg takes KEY=VALUE, such as g=12.")
        values[key] = parse_yaml(value, "--env-kwarg")
    config = agent.directory.config = agent.directory.config.replace_values(env_kwargs=values)
    if config.reads_state:
        agent.wrap(make_env(strip_module(resolve_env_id(config.env)), config.rules)).close()


def compare_runs(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN|FILE...", help="Two or more run directories, zoo agents or policy files."
        ),
    ],
    run: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="RUN", help="The run whose perception policy files use [default: their own]"
        ),
    ] = None,
    episodes: EpisodesOption = None,
    seed: SeedOption = None,
    as_json: JsonOption = False,
    as_latex: Annotated[bool, typer.Option("--latex", help="Print a LaTeX table.")] = False,
) -> None:
    """Score policies on shared seeds, with a paired interval for each difference from the first.

    Policies of different games are aggregated by the interquartile mean of their human-normalized scores.
    """
    if len(sources) < 2:
        raise UserError("Name two or more runs or policy files. `insight evaluate` scores a single run.")
    if as_json and as_latex:
        raise UserError("--json and --latex cannot be combined.")
    from insight_toolkit.pipeline.comparison.paired import compare_policies, load_policies

    policies = load_policies(sources, run)
    with show_progress():
        comparison = compare_policies(policies, episodes, seed)
    if as_json:
        print_result(json.dumps(comparison.to_json()))
    elif as_latex:
        print_result(comparison.build_table().format_latex().rstrip())
    else:
        show_result_table(comparison.build_table())
