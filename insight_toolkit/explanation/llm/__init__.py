"""Explanations that a language model writes, and their verification."""
