"""Training-time loops in numpy, with their gradients written by hand. They define nothing.

At batch 5 a torch operator costs more to call and to differentiate than to compute. So on a CPU the built-in
models train through these copies of their loops, each one node in autograd's graph. The definitions are in
`cells`, `attention`, `sequential` and `trees`, which serve evaluation, GPUs and all other cells. A test holds
the two equal. Where it was built, `models._native` takes over their costliest parts.
"""
