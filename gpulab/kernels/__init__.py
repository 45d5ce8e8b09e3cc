"""Users' CUDA kernels: their arguments and launches on any device, and the checker."""
