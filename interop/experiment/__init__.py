"""What to train: the experiment, its files, and the weights and batches both sides share."""
