"""The step loop, and what is built on it: rollout collection, evaluation and recording."""
