"""Anomalous hosts in a log of events."""
