"""The CUDA backend. Importing any module here but ``probe`` imports CuPy."""
