"""Benchmarks. Each compares the product with a baseline measured in the same run."""
