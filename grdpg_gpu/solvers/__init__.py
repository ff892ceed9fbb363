"""Eigensolvers, k-means, the mixture and regression. They know nothing of graphs or devices."""
