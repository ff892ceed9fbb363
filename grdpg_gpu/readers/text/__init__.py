"""Delimited text, and the numbers and times that are written in it."""
