"""Judges each layer of a forward pass alone, from the input that the port itself had."""
