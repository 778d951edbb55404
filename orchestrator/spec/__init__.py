"""From a sweep file to a list of runs, each with its settings and id."""
