"""Threads, MPI and launchers."""
