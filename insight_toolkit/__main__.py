"""`python -m insight_toolkit` is `insight`."""

from insight_toolkit.cli import main

main()
