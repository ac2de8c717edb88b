"""The data stage: whether the port's batches are the reference's, and if not, how they differ."""
