"""Errors, options, devices, seeding, atomic files and YAML."""
