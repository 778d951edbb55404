"""Stacked models and their trainer. Needs only torch and numpy.

Tensor names end in their shape: R runs, B sentences, S source words, T target words, H hidden units,
V vocabulary, and M, K, N for the rows, inputs and outputs of a matrix product.

`config`, `cells` and `costs` do not import torch, so that a sweep can be planned without it.
"""
