"""From a table of runs to summaries, statistics and the report."""
