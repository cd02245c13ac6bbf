"""The built-in language model providers."""
