"""Formats other than a plain table."""
