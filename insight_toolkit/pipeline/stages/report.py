"""Writes report.html: the whole run on one page."""

from insight_toolkit.agent import Agent
from insight_toolkit.explanation.report.document import write_report
from insight_toolkit.runs import RunDirectory


def run_stage(directory: RunDirectory) -> None:
    write_report(Agent(directory))
