"""Checks the data settings, and builds the dataset that they describe."""
