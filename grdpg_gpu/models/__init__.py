"""Random graphs with known truth, drawn exactly."""
