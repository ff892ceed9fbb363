"""Clusters of nodes: spectral candidates, and the block model that refines and scores them."""
