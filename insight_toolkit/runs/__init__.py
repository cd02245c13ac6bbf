"""The run directory: every file name, schema, checkpoint and migration."""

from insight_toolkit.runs.directory import RunDirectory

__all__ = ["RunDirectory"]
