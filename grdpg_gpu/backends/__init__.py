"""The array layer: one protocol, served by the CPU or by a CUDA GPU."""
