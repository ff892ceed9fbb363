"""Node names and a sparse adjacency on one backend."""
