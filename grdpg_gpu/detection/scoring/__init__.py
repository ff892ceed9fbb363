"""From what is remembered to a p-value for each host."""
