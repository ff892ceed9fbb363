"""Lanczos, k-means and mixture EM. They know nothing of graphs or devices."""
