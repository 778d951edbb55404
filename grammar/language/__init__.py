"""Grammars and trees, and the sampling and parsing of their sentences."""
