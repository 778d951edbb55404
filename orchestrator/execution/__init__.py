"""Packs runs into cohorts and trains them, in this process or as Ray Tune trials."""
