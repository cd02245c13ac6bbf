"""Learns a polynomial policy from a state vector, by direct search on episode returns."""
