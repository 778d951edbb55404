"""Reads and writes the field's files."""
