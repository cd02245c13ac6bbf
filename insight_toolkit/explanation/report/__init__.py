"""Renders a run as one offline HTML page, and as a video."""
