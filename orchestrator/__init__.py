"""Plans, schedules, stores and reports sweeps."""
