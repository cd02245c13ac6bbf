"""`insight report`."""

from insight_toolkit.cli.explain import ForceOption
from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import RunArgument, print_result


def report(run: RunArgument, force: ForceOption = False) -> None:
    """Write one HTML page: replay, explanation, formula and charts."""
    from insight_toolkit.agent import load_agent
    from insight_toolkit.explanation.report.document import write_report

    with show_progress():
        path = write_report(load_agent(run), force)
    print_result(f"Open {path} in a browser.")
