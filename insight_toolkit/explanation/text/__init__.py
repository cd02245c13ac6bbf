"""Renders the analysis as Markdown."""
