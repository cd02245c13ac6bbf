"""The stages of a run, their runner, whole-config validation and sweeps."""
