"""Building blocks of the Numba kernels: compiler options, vector types, basic statistics and Viterbi's algorithm."""
