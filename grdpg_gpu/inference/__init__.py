"""Interpreting an embedding."""
