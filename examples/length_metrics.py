"""Metrics of your own. Name this file under `metrics`; stored runs then get them without any training."""

import hiersweep


@hiersweep.metric("right_length")
def right_length(example, output):
    return len(output) == len(example.target)


@hiersweep.metric("exact_if_long")
def exact_if_long(example, output):
    """None leaves an example out."""
    return output == example.target if len(example.source) > 12 else None
