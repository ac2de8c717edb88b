"""Whether the random numbers that a port drew could have come from the model's distributions."""
