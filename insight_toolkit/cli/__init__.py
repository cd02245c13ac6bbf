"""The `insight` command. Its modules import the rest of the package only inside their functions."""

from insight_toolkit.cli.app import app, main

__all__ = ["app", "main"]
