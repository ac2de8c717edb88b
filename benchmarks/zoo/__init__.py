"""Scores the verdict on the training of Keras models of the kinds that people port."""
