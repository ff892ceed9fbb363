"""Each format, opened as a ``Table`` or, if it is a matrix, as a ``Graph``."""
