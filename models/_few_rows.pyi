import numpy as np

def multiply(
    x_RBK: np.ndarray, weight_RKN: np.ndarray, out_RBN: np.ndarray, bias_R1N: np.ndarray | None, /
) -> np.ndarray:
    """Writes x · weight + bias into `out`, which must not overlap them, and returns it."""
