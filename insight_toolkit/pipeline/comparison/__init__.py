"""Compares policies and runs: paired scores, aggregates over games, and the tables that show them."""
