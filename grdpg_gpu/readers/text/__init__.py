"""Delimited text, and the numbers and times in its cells."""
