"""Measures what a policy does on recorded states."""
