"""Measures what a policy's score depends on, by interventions on paired episodes."""
