"""What the Numba kernels share: their options, vector types and sums."""
