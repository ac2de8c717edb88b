"""The code around a network: from a source to the model's inputs, and from outputs to answers."""
