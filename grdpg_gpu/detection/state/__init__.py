"""What a detector remembers, how a batch joins it, and how it is saved."""
