"""From an environment's frames to the variables that a policy reads."""
