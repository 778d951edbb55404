"""The parts of the `search` command."""
