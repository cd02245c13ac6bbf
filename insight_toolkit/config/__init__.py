"""Config schemas, layers, recipes and game metadata. This package opens no environment."""

from insight_toolkit.config.schema import ComponentConfig, RunConfig

__all__ = ["ComponentConfig", "RunConfig"]
