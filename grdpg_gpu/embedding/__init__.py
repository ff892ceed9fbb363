"""From a graph to an ``Embedding``."""
