"""Tests every sentence of an opening on fresh episodes, and optionally times the commands.

python benchmarks/explanations.py                      # every shipped agent
python benchmarks/explanations.py zoo:mspacman --time
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from insight_toolkit.agent import Agent, load_agent
from insight_toolkit.explanation.analysis.episodes import record_episodes
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.text.strategy import describe_evidence, render_opening, write_opening
from insight_toolkit.pipeline.scoring import get_sticky_probability
from insight_toolkit.runs import zoo


def time_commands(agent: Agent) -> None:
    program = [sys.executable, "-c", "from insight_toolkit.cli import main; main()"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = shutil.copytree(
            agent.directory.path, Path(temporary_directory, "run"), ignore=shutil.ignore_patterns("*.npz")
        )
        for command in ("explain", "report"):
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            subprocess.run([*program, command, copy], check=True, capture_output=True)
            wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"insight {command}: {cpu:.1f} s of CPU ({wall:.1f} s elapsed)")
        print(f"report.html: {(copy / 'report.html').stat().st_size / 1e6:.1f} MB")


def verify_opening(agent: Agent, step_count: int, num_envs: int) -> list[bool]:
    """Return whether each sentence holds in new episodes, under the protocol of `insight evaluate`."""
    strategy = Explainer(agent).strategy
    episodes = record_episodes(
        agent, step_count, num_envs, "benchmark", get_sticky_probability(agent.directory.config)
    )
    sample, opening, results = Sample(agent, episodes, strategy.fit_sample), render_opening(strategy), []
    print(f"{opening} ({len(opening.split())} words)")
    for sentence in write_opening(strategy):
        measurements = {finding: finding.measure(sample) for finding in sentence.findings}
        failures = [finding for finding, value in measurements.items() if not finding.is_supported(value)]
        results.append(not failures)
        for finding in failures:
            print(f"  FAILED: {sentence.text} {describe_evidence(finding, measurements[finding], sample)}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="run directories or zoo:NAME, which are not modified")
    parser.add_argument("--steps", type=int, default=1000, help="fresh steps in each environment")
    parser.add_argument("--envs", type=int, default=8)
    parser.add_argument(
        "--time", action="store_true", help="only time `insight explain` and `insight report`"
    )
    arguments, results = parser.parse_args(), []
    for run in arguments.runs or [f"zoo:{name}" for name in zoo.list_agents()]:
        print(f"\n{run}")
        if arguments.time:
            time_commands(load_agent(run))
        else:
            results += verify_opening(load_agent(run), arguments.steps, arguments.envs)
    if results:
        print(f"\n{sum(results)} of {len(results)} sentences hold.")


if __name__ == "__main__":
    main()
