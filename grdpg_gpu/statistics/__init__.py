"""Inference from an embedding: uncertainty, memberships, model selection and tests."""
