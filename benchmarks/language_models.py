"""Measures the share of a model's claims that hold, with and without the computed facts in its prompt.

python benchmarks/language_models.py transformers:HuggingFaceTB/SmolLM2-1.7B-Instruct zoo:pong zoo:mspacman

Without the facts, the model has only the task and the formula, as in INSIGHT. The steps `lines` and `actions`
never get the facts, so they are asked once. The summary's counts include its one correction.
"""

import argparse
import tempfile
import time
from pathlib import Path

from insight_toolkit.agent import load_agent
from insight_toolkit.api import LlmError
from insight_toolkit.cli.explain import parse_llm
from insight_toolkit.common.files import FileStore
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.llm.explainer import LlmExplainer, render_statements
from insight_toolkit.explanation.llm.templates import load_prompts
from insight_toolkit.explanation.llm.verification import Statement, verify_statement


def summarize_statements(statements: list[Statement], sample: Sample) -> str:
    """Count each distinct claim and sentence once, because a small model repeats itself."""
    claims = {str(claim): claim for statement in statements for claim in statement.claims}
    probes = (Statement(text=".", claims=[claim]) for claim in claims.values())
    verified_count = sum(bool(verify_statement(x, sample.states, sample).verified_claims) for x in probes)
    shown = {x.text for x in statements if not verify_statement(x, sample.states, sample).errors}
    total = len({statement.text for statement in statements})
    return f"{verified_count} of {len(claims)} claims hold, {len(shown)} of {total} sentences pass"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="as for `insight explain --llm`")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--llm-option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--cache", type=Path, help="keeps the replies, so that an interrupted run can resume")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache = FileStore(arguments.cache or Path(temporary_directory))
        llm = LlmExplainer(parse_llm(arguments.model, arguments.llm_option), load_prompts(), cache)
        for run in arguments.runs:
            explainer = Explainer(load_agent(run))
            sample = explainer.test_sample
            for facts in ("", explainer.render_facts()):
                start = time.perf_counter()
                print(f"\n{run}, {'with' if facts else 'without'} the computed facts", flush=True)
                try:
                    steps = llm.request_interpretation(sample, explainer.metadata, facts)
                except LlmError as error:
                    print(f"  failed: {error}")
                    continue
                for step, statements in steps.items():
                    print(f"  {step}: {summarize_statements(statements, sample)}")
                print(f"  {time.perf_counter() - start:.0f} s\n")
                print(render_statements(llm.model_name, steps["interpretation"], sample.states, sample))


if __name__ == "__main__":
    main()
