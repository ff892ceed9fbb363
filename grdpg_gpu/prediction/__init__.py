"""Likely new links: their features, the search for the best, and its evaluation."""
