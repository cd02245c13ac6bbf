"""The built-in symbolic learners."""
