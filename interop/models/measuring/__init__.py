"""The measured bound of a training step, for any framework that can rerun one with noise."""
