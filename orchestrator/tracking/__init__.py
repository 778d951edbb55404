"""Mirrors the store in MLflow. The store is the truth, and the mirror can always be rebuilt from it."""
