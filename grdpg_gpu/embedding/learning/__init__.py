"""Embeddings for machine learning: features, covariates, and the search for similar nodes."""
