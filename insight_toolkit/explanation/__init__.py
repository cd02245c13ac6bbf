"""Explains a policy in claims that are verified against it."""
